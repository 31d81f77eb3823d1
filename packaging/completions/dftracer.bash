# Bash completion for dftracer-ctl, dftracerd and dftracer-inspect. Each tells its own commands and flags.

_dftracer_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

# A trailing slash for folders, and quoting for odd names.
_dftracer_offer_paths() {
    compopt -o filenames 2>/dev/null
    _dftracer_offer "$@"
}

_dftracer_offer_pids() {
    local folder pids=()

    for folder in /proc/[0-9]*; do
        [[ $EUID != 0 && ! -O $folder ]] || pids+=("${folder#/proc/}")
    done
    _dftracer_offer -W "${pids[*]}"
}

_dftracer_offer_recordings() {
    _dftracer_offer -W "$("$program" status --json 2>/dev/null | grep -oE '"id": ?[0-9]+' |
        grep -oE '[0-9]+')"
}

# The last word of a list with commas.
_dftracer_offer_list() {
    local last=${current##*,}
    local before=${current%"$last"}

    current=$last _dftracer_offer -P "$before" -W "$1"
}

# Completes the command that `run` or `why` is given, if the cursor has reached it.
_dftracer_complete_command() {
    local i

    for ((i = 2; i <= COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        --) ((i == COMP_CWORD)) || { ((i++)) && break; } ;;
        -*)
            [[ ${takes[${COMP_WORDS[i]}]-switch} != switch ]] || continue
            [[ ${COMP_WORDS[i + 1]} != = ]] || ((i++))
            ((i++))
            ;;
        *) break ;;
        esac
    done
    ((i <= COMP_CWORD)) || return 1
    _command_offset "$i"
    return 0
}

_dftracer() {
    local program=${1/#\~/$HOME} command=${COMP_WORDS[1]} current=$2 previous=$3 flag offer flags=
    local -A takes=()

    # dftracer-inspect takes paths where the others take a command or an id.
    local takes_paths='' version=--version
    [[ ${program##*/} != dftracer-inspect ]] || takes_paths=1 version=

    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _dftracer_offer -W "$("$program" --completions 2>/dev/null) --help $version"
        return
    fi
    while read -r flag offer; do
        takes[$flag]=$offer
        [[ $flag != --* || $flag == --help ]] || flags+=" $flag"
    done < <("$program" --completions "$command" 2>/dev/null)
    [[ ! $takes_paths && $command =~ ^(run|why)$ ]] && _dftracer_complete_command && return

    # Bash makes three words of --option=value.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    offer=${takes[${previous:--}]-switch}
    case $offer in
    path) _dftracer_offer_paths -f ;;
    folder) _dftracer_offer_paths -d ;;
    cgroup) current=${current:-/sys/fs/cgroup/} _dftracer_offer_paths -d ;;
    pid) _dftracer_offer_pids ;;
    list\ *) _dftracer_offer_list "${offer#list }" ;;
    choice\ *) _dftracer_offer -W "${offer#choice }" ;;
    user) _dftracer_offer -u ;;
    switch)
        if [[ $takes_paths && $current != -* ]]; then
            _dftracer_offer_paths -f
            return
        fi
        case $command:$current in
        *:-*) _dftracer_offer -W "$flags --help" ;;
        stop:* | dump:* | top:*) _dftracer_offer_recordings ;;
        attach:*) _dftracer_offer_pids ;;
        *) _dftracer_offer -W "$flags" ;;
        esac
        ;;
    esac
}

complete -F _dftracer dftracer-ctl dftracerd dftracer-inspect
