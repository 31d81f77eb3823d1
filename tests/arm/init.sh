#!/bin/bash
# Does in the guest what the packages' own scripts and systemd would have, and then serves the tests.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 HOME=/root

mkdir -p /dev/pts /dev/shm /mnt
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t tracefs none /sys/kernel/tracing
mount -t devpts none /dev/pts
mount -t tmpfs none /dev/shm
mount -t 9p -o ro,trans=virtio,msize=512000 payload /mnt
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
ln -s mawk /usr/bin/awk
cp --symbolic-link --no-clobber /bin/* /usr/bin || true
ldconfig
busybox hostname guest
busybox ip link set lo up

ln -s true /usr/bin/modprobe # the modules are loaded by now

# As the first process, this shell also reaps the orphans.
/shell.sh &
wait
