#!/usr/bin/env bash
# Makes ROOT: Debian 12 for arm64, as the cross compiler's sysroot and as the guest's files. The
# packages are only unpacked, so this machine never has to run an Arm program. init.sh does the rest.
set -euo pipefail

root=$(realpath -m "${1:?usage: extract-root.sh ROOT}")

packages=base-files,base-passwd,bash,dash,coreutils,findutils,grep,sed,tar,gzip,mawk,libc-bin
packages+=,util-linux,mount,procps,strace,binutils,busybox-static,python3-pytest,python3-pytest-timeout
packages+=,libstdc++6,libgfortran5,libasan8,libubsan1,libtsan2,libc6-dev,libpython3-dev,libfuse3-dev
packages+=,libbpf-dev,libdw-dev,libisal-dev,libyaml-dev,libsystemd-dev,libjansson-dev,libxxhash-dev
packages+=,uthash-dev,liburing-dev,fio

rm -rf "$root"
mmdebstrap --quiet --variant=extract --architectures=arm64 --include="$packages" \
    bookworm "$root" "deb ${DEBIAN_MIRROR:-http://deb.debian.org/debian} bookworm main"

# The linker would follow these out of the root.
find "$root/usr/lib" -type l -lname '/*' -printf '%l %p\n' | while read -r target link; do
    ln -sfnr "$root$target" "$link"
done
# Under emulation, compiling the modules that pytest imports takes minutes.
"${PYTHON:-python3}" -m compileall -qq -s "$root" -p / -x '/tests?/' "$root"/usr/lib/python3*
