#!/usr/bin/env bash
# Runs COMMAND in ROOT's /src, on this kernel, with a login's environment and this machine's proxy
# and pip settings. The mounts are in a namespace that ends with the command.
set -euo pipefail

if [[ ${1:-} != --unshared ]]; then
    : "${2:?usage: in-root.sh ROOT COMMAND...}"
    exec unshare --mount --propagation private "$0" --unshared "$@"
fi
root=$(realpath -e "$2")
shift 2

mount --bind "$root" "$root"
cd "$root"
mount --rbind /proc proc
mount --rbind /sys sys

# A copy, since packages change the modes of devices.
mount -t tmpfs -o mode=755 dev dev
cp --archive --one-file-system /dev/. dev
mount -t devpts -o ptmxmode=666 devpts dev/pts
mount -t tmpfs shm dev/shm

mapfile -t settings < <(env | grep -E '^(PIP_[A-Z_]+|(https?|no)_proxy|(HTTPS?|NO)_PROXY)=')
read -ra wheels <<<"${PIP_FIND_LINKS:-}"
for folder in "${wheels[@]}"; do
    [[ ! -d $folder ]] || mount --bind -o ro,X-mount.mkdir "$folder" "./$folder"
done

# Not chroot, under which the kernel refuses to make a user namespace.
pivot_root . .
/bin/umount --lazy --no-mtab .
exec /usr/bin/env --ignore-environment --chdir=/src HOME=/root USER=root LANG=C.UTF-8 \
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "${settings[@]}" "$@"
