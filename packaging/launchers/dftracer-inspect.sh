#!/bin/sh
# A stand-in.
# It runs the dftracer-inspect that was installed with it, once setup-inspect has added the Python
# libraries. Until then it runs the user's own, if pip has given them one.

prefix=$(readlink -f "$0")
prefix=${prefix%/bin/*}
home=$prefix/lib/dftracer/inspect

if [ ! -e "$home/venv" ]; then
    problem='its Python libraries are not installed'
elif [ ! -x "$home/venv/bin/python" ]; then
    problem='the Python that its libraries were installed for is gone'
elif [ "$(cat "$home/requirements.txt")" != "$(cat "$home/venv/requirements.txt")" ]; then
    problem='this version needs other Python libraries than those that are installed'
else
    # Neither the job's PYTHONPATH nor the user's own packages may replace those libraries.
    exec "$home/venv/bin/python" -E -s "$home/run_inspect.py" "$@"
fi

# shellcheck source=packaging/launchers/find-other.sh
. "$home/find-other.sh"
other=$(find_other dftracer-inspect)
[ -z "$other" ] || exec "$other" "$@"
printf '%s\n' "dftracer-inspect: $problem; ask your administrator to run $prefix/libexec/dftracer/setup-inspect" >&2
exit 1
