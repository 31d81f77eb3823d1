#!/usr/bin/env bash
# Makes ARCHIVE, a Debian release with its required packages and make: no compiler, no Python and
# no package lists. It reaches packages as this machine does.
set -euo pipefail

release=${1:?usage: make-root.sh RELEASE ARCHIVE}
archive=$(realpath -m "${2:?usage: make-root.sh RELEASE ARCHIVE}")
root=${archive%.tar}.new

rm -rf "$root"
trap 'rm -rf --one-file-system "$root" "$root.conf"' EXIT
apt-config dump --no-empty Acquire::{http,https,Retries,Check-Date,Check-Valid-Until} >"$root.conf"
unshare --mount mmdebstrap --quiet --variant=minbase --include=make --dpkgopt=force-unsafe-io \
    --aptopt="$root.conf" "$release" "$root" \
    "deb ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $release main"

for path in /etc/hosts /etc/pip.conf /etc/ssl/certs/ca-certificates.crt \
    /usr/local/share/ca-certificates "${PIP_CERT:-}" "${PIP_CONFIG_FILE:-}"; do
    [[ ! -e $path ]] || cp --recursive --dereference --parents "$path" "$root"
done
[[ ! -e ~/.config/pip/pip.conf ]] || install -D ~/.config/pip/pip.conf "$root/root/.config/pip/pip.conf"

# The root shares this machine's processes and network, so no package may start a service.
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"

tar --create --numeric-owner --file "$archive" --directory "$root" .
