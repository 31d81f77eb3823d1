#!/busybox sh
# shellcheck shell=dash
# The guest's first process. Debian's kernels for arm64 need modules to reach their root.
set -e

for module in /early/*.ko; do
    /busybox insmod "$module"
done
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs none /dev
until [ -e /dev/vda ]; do
    /busybox sleep 0.1
done
/busybox mount -t ext4 /dev/vda /root
/busybox mount --move /dev /root/dev
/busybox cp /init.sh /shell.sh /root
exec /busybox switch_root /root /init.sh
