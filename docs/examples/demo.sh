#!/usr/bin/env bash
# Asks why slow_job.py is slow. `make demo` runs this. Usage: demo.sh [BUILD [TRACE_FOLDER]]
set -euo pipefail

build=${1:-build}
traces=${2:-$build/demo}
data=$(mktemp -d "${TMPDIR:-/tmp}/demo.XXXX")
trap 'rm -rf "$data"' EXIT
for shard in 0 1 2 3; do
    head -c 8M /dev/urandom >"$data/shard-$shard.bin"
done
rm -f "$traces"/trace-*

command=("$build/bin/dftracer-ctl" why -o "$traces/trace" -- python3 "$(dirname "$0")/slow_job.py" "$data")
printf '\nAsking why a small job is slow:\n  %s\n\n' "${command[*]}" >&2
"${command[@]}"
printf '\nTo see more of this trace, run:\n  %s\nThen follow docs/tutorial.md.\n' \
    "$build/bin/dftracer-inspect summary $traces" >&2
