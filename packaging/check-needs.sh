#!/bin/sh
# check-needs.sh NEED...: fails, with the packages to install, if the build lacks any NEED.
# A NEED is `cc`, `clang`, a header, or a library as pkg-config names it. It uses no other programs.

# Debian's package, and then that of Fedora and RHEL.
packages_of() {
    case $1 in
    cc) echo gcc gcc ;;
    stdio.h) echo libc6-dev glibc-devel ;;
    clang) echo clang clang ;;
    pkg-config) echo pkg-config pkgconf-pkg-config ;;
    libelf) echo libelf-dev elfutils-libelf-devel ;;
    libdw) echo libdw-dev elfutils-devel ;;
    yaml-0.1) echo libyaml-dev libyaml-devel ;;
    libsystemd) echo libsystemd-dev systemd-devel ;;
    jansson) echo libjansson-dev jansson-devel ;;
    libisal) echo libisal-dev isa-l-devel ;;
    zlib) echo zlib1g-dev zlib-devel ;;
    xxhash.h) echo libxxhash-dev xxhash-devel ;;
    *) echo "${1%.h}-dev ${1%.h}-devel" ;;
    esac
}

# shellcheck disable=SC2086 # a compiler may come with arguments
has() {
    case $1 in
    cc) ${CC:-cc} --version ;;
    clang) ${CLANG:-clang} --version ;;
    pkg-config) pkg-config --version ;;
    *.h) echo "#include <$1>" | ${CC:-cc} $CPPFLAGS -E -x c - ;;
    *) pkg-config --exists "$1" ;;
    esac >/dev/null 2>&1
}

lacking='' debs='' rpms=''
for need; do
    has "$need" && continue
    pair=$(packages_of "$need")
    case $need in
    cc) need=${CC:-cc} ;;
    clang) need=${CLANG:-clang} ;;
    esac
    lacking="$lacking, $need" debs="$debs ${pair% *}" rpms="$rpms ${pair#* }"
done
[ -n "$lacking" ] || exit 0

if [ -e /etc/debian_version ]; then cure="apt install$debs"; else cure="dnf install$rpms"; fi
echo "dftracerd's build lacks ${lacking#, }. As root, run: $cure" >&2
exit 1
