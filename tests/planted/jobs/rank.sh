#!/bin/sh
# Launchers give each rank a session of its own, and with autogroups that undoes its nice value.
if [ "$(cut -d ' ' -f 6 /proc/$$/stat)" = $$ ] && [ -w /proc/$$/autogroup ]; then
    nice >/proc/$$/autogroup
fi
exec "$@"
