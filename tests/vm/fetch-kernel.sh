#!/usr/bin/env bash
# Makes FOLDER/vmlinuz and FOLDER/modules.img from the cloud kernel of a Debian release, which has
# NVMe and ext4 built in and so needs no initramfs. The machine's own apt lists stay as they are.
set -euo pipefail

release=${1:?usage: fetch-kernel.sh RELEASE FOLDER}
folder=$(realpath -m "${2:?usage: fetch-kernel.sh RELEASE FOLDER}")
work=$folder/work

rm -rf "$folder"
mkdir -p "$work"/{lists/partial,root/usr/lib}
cd "$work"
echo "deb ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $release main" >sources.list
apt=(-qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work"
    -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")

apt-get "${apt[@]}" --error-on=any update
depends() {
    apt-cache "${apt[@]}" depends "$1" | awk -v names="$2" '$1 == "Depends:" && $2 ~ names { print $2 }'
}
package=$(depends linux-image-cloud-amd64 ^linux-image)
# Since Linux 7 the image, its modules and its configuration are packages of their own.
mapfile -t parts < <(depends "$package" '^linux-(base|binary|modules)-[0-9]')
apt-get "${apt[@]}" download "$package" "${parts[@]}"

ln -s usr/lib root/lib
for deb in ./*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar --extract --keep-directory-symlink -C root
done
depmod --basedir root "${package#linux-image-}"
mke2fs -q -t ext4 -O ^has_journal -d root/lib/modules "$folder/modules.img" 512M >/dev/null
find root -type f -name 'vmlinuz*' -exec cp {} "$folder/vmlinuz" \;
rm -rf "$work"
