# shellcheck shell=sh
# Prints the first program of that name in PATH that does not merely stand in for it.
find_other() (
    set -f
    IFS=:
    for folder in $PATH; do
        program=$folder/$1 mark=''
        if [ "${folder#/}" != "$folder" ] && [ -f "$program" ] && [ -x "$program" ]; then
            { read -r mark && read -r mark; } 2>/dev/null <"$program"
            [ "$mark" = '# A stand-in.' ] || { printf '%s\n' "$program" && exit; }
        fi
    done
)
