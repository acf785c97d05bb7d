_netcheck_with_names() {
    local names
    case $3 in
    -w | --nodes | -x | --exclude | --explain) names=nodes ;;
    -p | --partition) names=partitions ;;
    *) _netcheck "$@"; return ;;
    esac
    local before=${2%"${2##*,}"}
    mapfile -t COMPREPLY < <(compgen -P "$before" -W "$("$1" complete $names 2>/dev/null)" -- "${2##*,}")
}
complete -F _netcheck_with_names -o bashdefault -o default netcheck
