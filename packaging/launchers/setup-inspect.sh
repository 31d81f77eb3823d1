#!/bin/sh
# Gives every user of this installation dftracer-inspect, and with it `dftracer-ctl why`.
set -eu

prefix=$(readlink -f "$0")
home=${prefix%/libexec/*}/lib/dftracer/inspect
new=$home/venv.new

fail() {
    printf '%s\n' "setup-inspect: $*" >&2
    exit 1
}

suits() {
    "$1" -I -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null
}

# Every user will run it, and root too, so it is not whichever Python the caller's PATH has first.
system_python() {
    for python in /usr/bin/python3 /usr/bin/python3.[1-9][0-9] /usr/bin/python3.9 /usr/local/bin/python3; do
        ! suits "$python" || { echo "$python" && return; }
    done
}

# Users cannot write here, so without this each of their commands would compile the source anew.
# Two packages may give a changed file the same time, so what looks current is compiled too.
compile() {
    "$1/bin/python" -I -m compileall -f -q "$home/dftracer_inspect"
}

umask 022
case ${1:-} in
-h | --help)
    cat <<END
usage: [PYTHON=PROGRAM] setup-inspect [OPTIONS OF pip install]
       setup-inspect --remove | --refresh

Installs the Python libraries of dftracer-inspect, for every user, in
$home/venv.
With no network, give --no-index --find-links FOLDER.
--remove takes them away. --refresh compiles dftracer-inspect again after an upgrade.
END
    exit
    ;;
--remove)
    [ ! -d "$home" ] || find "$home" \( -name 'venv*' -o -name __pycache__ \) -prune -exec rm -rf {} +
    exit
    ;;
--refresh)
    [ ! -x "$home/venv/bin/python" ] || compile "$home/venv"
    exit
    ;;
esac

[ -w "$home" ] || fail "cannot write in $home; run this as root"
python=${PYTHON:-$(system_python)}
suits "$python" ||
    fail "this needs Python 3.9 or later with its venv module${PYTHON:+, and $PYTHON is not one};" \
        "install python3-venv (on RHEL 8, python3.11), or name one in PYTHON"

# What worked before goes on working until the new libraries are complete.
trap 'rm -rf "$new"' EXIT
"$python" -I -m venv --clear "$new"
# Only wheels, since a source package would run its own code as root.
"$new/bin/python" -I -m pip install --quiet --disable-pip-version-check --only-binary :all: \
    --requirement "$home/requirements.txt" "$@" ||
    fail "pip could not install the libraries; with no network, give --no-index --find-links FOLDER"
cp "$home/requirements.txt" "$new"
compile "$new"
rm -rf "$home/venv"
mv "$new" "$home/venv"
echo "Every user can now run dftracer-inspect and \`dftracer-ctl why\`."
