#!/usr/bin/env bash
# Runs COMMAND in ROOT's /src, on this kernel, with a login's environment and this machine's proxy
# and pip settings. The mounts are in a namespace that ends with the command.
set -euo pipefail

enter() {
    mount --bind "$1" "$1"
    cd "$1"
    shift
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
}

: "${2:?usage: in-root.sh ROOT COMMAND...}"
root=$(realpath -e "$1")
exec unshare --mount --propagation private \
    bash -euc "$(declare -f enter); enter \"\$@\"" "$0" "$root" "${@:2}"
