#!/usr/bin/env bash
# Builds IMAGE: Debian 12 with systemd, Slurm and MPI, and no kernel. It may have more of Debian's
# PACKAGES, and Python's WHEELS.
set -euo pipefail

image=$(realpath -m "${1:?usage: build-guest.sh IMAGE [PACKAGES [WHEELS...]]}")
here=$(dirname "$(realpath "$0")")
root=${image%.img}

rm -rf "$root" "$image"
mkdir -p "$(dirname "$image")"

# The libraries are the package's dependencies, since the guest has no network.
packages=systemd-sysv,kmod,procps,strace,python3-pytest,python3-pytest-timeout
packages+=,libbpf1,libdw1,libisal2,libjansson4,libyaml-0-2
packages+=,slurmctld,slurmd,slurm-client,munge,dbus,mpich${2:+,$2}

mmdebstrap --quiet --variant=essential --include="$packages" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook="'$here/furnish-guest.sh' \"\$1\"" \
    bookworm "$root" "deb ${DEBIAN_MIRROR:-http://deb.debian.org/debian} bookworm main"

if (($# > 2)); then
    "${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --no-compile \
        --python-version 3.11 --only-binary :all: --target "$root/opt/wheels" "${@:3}"
    chroot "$root" python3 -m compileall -qq /opt/wheels
fi

# In a partition, whose id is all that a kernel with no initramfs can find its root by.
truncate --size 2049M "$image"
printf 'label-id: 0xdf000000\n2048,,L\n' | sfdisk --quiet "$image"
mke2fs -Fq -t ext4 -O ^has_journal -E offset=$((1 << 20)) -d "$root" "$image" 2G >/dev/null
rm -rf "$root"
