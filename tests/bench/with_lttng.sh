#!/bin/sh
# Runs a command while LTTng records its events, with a session daemon that nothing else can see.
# Usage: unshare --mount --pid --fork --mount-proc with_lttng.sh FOLDER COMMAND...
set -eu
export LTTNG_HOME="$1"
shift
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
lttng-sessiond --daemonize --no-kernel
{
    lttng create bench --output "$LTTNG_HOME/lttng"
    lttng enable-channel --userspace --subbuf-size 4M --num-subbuf 4 regions
    lttng enable-event --userspace --channel regions 'bench:*'
    lttng start
} >/dev/null
"$@"
lttng stop >/dev/null
lttng list bench | grep -q 'Discarded events: 0$'
test "$(du -sk "$LTTNG_HOME/lttng" | cut -f1)" -gt 1000
rm -r "$LTTNG_HOME/lttng"
