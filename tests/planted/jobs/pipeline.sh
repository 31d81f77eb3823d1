#!/usr/bin/env bash
# Packs files from data/. What it loses is what that takes beyond the same from local/.
set -euo pipefail

pack() {
    cat "$1"/samples/0/* | gzip -1 | sha256sum >/dev/null
}

# Times are in microseconds.
lap() {
    local now=${EPOCHREALTIME/./}
    echo "${since}e-6 ${now}e-6 ${1}e-6" >>"$LAPS"
    since=$now
}

since=${EPOCHREALTIME/./}
for _ in 1 2 3; do pack local; done
needed=$(((${EPOCHREALTIME/./} - since) / 3))

since=${EPOCHREALTIME/./}
deadline=$((since + JOB_SECONDS * 1000000))
lap 0
while ((since < deadline)); do
    pack data
    lap $((${EPOCHREALTIME/./} - since - needed))
done
