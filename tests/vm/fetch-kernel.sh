#!/usr/bin/env bash
# Makes FOLDER/vmlinuz and FOLDER/modules.img from a kernel of a Debian release. The default flavour
# has NVMe and ext4 built in, and so needs no initramfs. With MODULES, it makes FOLDER/early instead
# of the image: those, and all that they need, numbered in the order of loading.
# The machine's own apt lists stay as they are.
set -euo pipefail

usage='usage: fetch-kernel.sh RELEASE FOLDER [FLAVOUR [MODULES...]]'
release=${1:?$usage}
folder=$(realpath -m "${2:?$usage}")
flavour=${3:-cloud-amd64}
architecture=$(grep -oE 'a[mr][dm]64' <<<"$flavour")
work=$folder/work

rm -rf "$folder"
mkdir -p "$work"/{lists/partial,root/usr/lib}
cd "$work"
echo "deb ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $release main" >sources.list
apt=(-qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work"
    -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
    -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")

apt-get "${apt[@]}" --error-on=any update
depends() {
    apt-cache "${apt[@]}" depends "$1" | awk -v names="$2" '$1 == "Depends:" && $2 ~ names { print $2 }'
}
package=$(depends "linux-image-$flavour" ^linux-image)
# Since Linux 7 the image, its modules and its configuration are packages of their own.
mapfile -t parts < <(depends "$package" '^linux-(base|binary|modules)-[0-9]')
apt-get "${apt[@]}" download "$package" "${parts[@]}"

ln -s usr/lib root/lib
for deb in ./*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar --extract --keep-directory-symlink -C root
done
depmod --basedir root "${package#linux-image-}"
if (($# > 3)); then
    mkdir "$folder/early"
    modprobe --config /dev/null --dirname root --set-version "${package#linux-image-}" \
        --show-depends --all "${@:4}" | awk '$1 == "insmod" && !seen[$2]++ { print 100 + NR, $2 }' |
        while read -r number module; do
            xz --decompress --stdout --force "$module" >"$folder/early/$number.ko"
        done
else
    mke2fs -q -t ext4 -O ^has_journal -d root/lib/modules "$folder/modules.img" 512M >/dev/null
fi
find root -type f -name 'vmlinuz*' -exec cp {} "$folder/vmlinuz" \;
rm -rf "$work"
