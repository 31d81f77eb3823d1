#!/usr/bin/env bash
# Builds FOLDER/root.img: Debian 12 with systemd, Slurm and MPI, and no kernel.
set -euo pipefail

folder=$(realpath -m "${1:?usage: build-guest.sh FOLDER}")
here=$(dirname "$(realpath "$0")")
root=$folder/root

rm -rf "$root" "$folder/root.img"
mkdir -p "$folder"

# The libraries are the package's dependencies, since the guest has no network.
packages=systemd-sysv,kmod,procps,strace,python3-pytest,python3-pytest-timeout
packages+=,libbpf1,libdw1,libisal2,libjansson4,libyaml-0-2
packages+=,slurmctld,slurmd,slurm-client,munge,dbus,mpich

mmdebstrap --quiet --variant=essential --include="$packages" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook="'$here/furnish-guest.sh' \"\$1\"" \
    bookworm "$root" "deb ${DEBIAN_MIRROR:-http://deb.debian.org/debian} bookworm main"

# In a partition, whose id is all that a kernel with no initramfs can find its root by.
truncate --size 2049M "$folder/root.img"
printf 'label-id: 0xdf000000\n2048,,L\n' | sfdisk --quiet "$folder/root.img"
mke2fs -Fq -t ext4 -O ^has_journal -E offset=$((1 << 20)) -d "$root" "$folder/root.img" 2G >/dev/null
rm -rf "$root"
