#!/usr/bin/env bash
# Makes FOLDER, a conda environment with the compiler and the libraries of the portable wheel.
set -euo pipefail

tools=${1:?usage: make-tools.sh FOLDER}
if ! command -v micromamba >/dev/null; then
    echo "The portable wheel needs micromamba, to fetch a compiler for glibc 2.28 from conda-forge." \
        "\`make wheel\` builds one for machines like this without it." >&2
    exit 1
fi

arch=$(uname -m)
mapfile -t packages < <(sed "/^#/d; s/ARCH/${arch#x86_}/" "$(dirname "$0")/../deps/portable.conda")
micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge "${packages[@]}"

# conda-forge has neither uthash nor libsystemd's headers. Both suit any glibc.
cp --recursive /usr/include/ut{array,hash,list}.h /usr/include/systemd "$tools/include"
printf '%s\n' 'Name: libsystemd' 'Description: systemd' "Version: $(pkg-config --modversion libsystemd)" \
    "Libs: $tools/lib/libsystemd.so.0" >"$tools/lib/pkgconfig/libsystemd.pc"
