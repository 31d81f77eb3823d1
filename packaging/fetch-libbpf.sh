#!/usr/bin/env bash
# Makes ARCHIVE, the release of libbpf from which a Debian release builds its package. The machine's
# own apt lists stay as they are.
set -euo pipefail

release=${1:?usage: fetch-libbpf.sh RELEASE ARCHIVE}
archive=$(realpath -m "${2:?usage: fetch-libbpf.sh RELEASE ARCHIVE}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cd "$work"
mkdir -p lists/partial
echo "deb-src ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $release main" >sources.list
apt=(-qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work"
    -o APT::Sandbox::User="$(id -un)")
apt-get "${apt[@]}" --error-on=any update
apt-get "${apt[@]}" source --download-only libbpf
mv libbpf_*.orig.tar.gz "$archive"
