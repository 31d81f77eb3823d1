#!/usr/bin/env bash
# Installs the missing Debian or Ubuntu packages of one group: deps/GROUP*.apt, a name per line.
# "a|b" means a, or b where the distribution has no a.
set -euo pipefail

group=${1:?usage: install-deps.sh GROUP}
mapfile -t wanted < <(sed 's/#.*//' "$(dirname "$0")/deps/$group"*.apt | xargs -n1 | sort -u)

if ! command -v dpkg-query >/dev/null; then
    echo "Not Debian or Ubuntu: install the equivalents of these yourself: ${wanted[*]}" >&2
    exit 0
fi

# What one release ships apart, another's package may provide.
provided=$(dpkg-query -W -f='${db:Status-Status} ${Provides}\n' | sed -n 's/^installed //p' | tr -s ', ' '\n')

missing=()
for entry in "${wanted[@]}"; do
    IFS='|' read -ra choices <<<"$entry"
    states=$(dpkg-query -W -f='${db:Status-Status}\n' "${choices[@]}" 2>/dev/null || true)
    grep -qx installed <<<"$states" || grep -qxF "$entry" <<<"$provided" || missing+=("$entry")
done
((${#missing[@]})) || exit 0

if ((EUID != 0)); then
    echo "Missing packages: ${missing[*]}. Run this again with sudo to install them." >&2
    exit 1
fi

apt-get -qq update
packages=()
for entry in "${missing[@]}"; do
    IFS='|' read -ra choices <<<"$entry"
    for choice in "${choices[@]}"; do
        [[ $(apt-cache policy "$choice") != *'Candidate: '[0-9]* ]] || break
    done
    packages+=("$choice")
done
echo "Installing ${packages[*]}" >&2
DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install \
    --no-install-recommends "${packages[@]}" >/dev/null
