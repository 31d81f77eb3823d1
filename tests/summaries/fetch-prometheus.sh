#!/usr/bin/env bash
# Unpacks Debian's Prometheus, promtool and node_exporter into FOLDER. Installing them would start
# services that listen on every address.
set -euo pipefail

folder=${1:?usage: fetch-prometheus.sh FOLDER}
rm -rf "$folder"
mkdir -p "$folder"
cd "$folder"

is_known() {
    [[ $(apt-cache policy "$1") == *'Candidate: '[0-9]* ]]
}

is_known prometheus || apt-get -qq update
packages=(prometheus prometheus-node-exporter)
! is_known promtool || packages+=(promtool) # apart since Debian 13
apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${packages[@]}"
for deb in ./*.deb; do
    dpkg-deb --extract "$deb" .
    rm "$deb"
done
