#!/usr/bin/env bash
# mmdebstrap's hook: adds the users and the tests' way in to the guest at ROOT.
set -euo pipefail

root=${1:?usage: furnish-guest.sh ROOT}

mkdir -p "$root/usr/lib/modules"
install -m 755 "$(dirname "$0")/init.sh" "$root/usr/local/sbin/test-init"
echo guest >"$root/etc/hostname"
echo 'LANG=C.UTF-8' >"$root/etc/default/locale"
for n in 1 2; do
    id=$((999 + n))
    echo "user$n:*:$id:$id::/home/user$n:/bin/bash" >>"$root/etc/passwd"
    echo "user$n:*:$id:" >>"$root/etc/group"
    install -d -m 700 -o "$id" -g "$id" "$root/home/user$n"
done

install -m 755 "$(dirname "$0")/shell.sh" "$root/usr/local/sbin/test-shell"
cat >"$root/etc/systemd/system/test-shell.service" <<'UNIT'
[Service]
ExecStart=/usr/local/sbin/test-shell
IgnoreSIGPIPE=no
StandardError=journal+console

[Install]
WantedBy=multi-user.target
UNIT
chroot "$root" systemctl --quiet enable test-shell
# These wait for devices, and there is no udev; or they only take time.
chroot "$root" systemctl --quiet mask getty.target serial-getty@ttyS0.service systemd-logind \
    modprobe@.service sys-kernel-debug.mount dev-{hugepages,mqueue}.mount \
    ldconfig systemd-journal-catalog-update systemd-firstboot
# Only the Slurm tests start these.
chroot "$root" systemctl --quiet disable slurmctld slurmd munge
