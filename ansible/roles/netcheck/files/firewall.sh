#!/bin/sh
# Opens or closes ports in firewalld or ufw, and prints a line for each change.
# It prints `unmanaged` if neither runs but other rules may drop what comes in.
# Arguments: present|absent, apply|check, the ports, the firewalld zones, the sources.
set -eu
export PATH="$PATH:/usr/sbin:/sbin" LC_ALL=C
wanted=$1 mode=$2 ports=$3 zones=$4 named=$5

change() {
    echo "change: $*"
    [ "$mode" = check ] || "$@" >/dev/null
}

# The networks that this host has routes to. Other racks may lie behind its default route, so a
# private subnet on that interface stands for its whole private range.
own_networks() {
    { ip -4 route && ip -6 route; } | awk '
        { for (i = 1; i < NF; i++) if ($i == "dev") device = $(i + 1) }
        $1 == "default" { outward[device] = 1; next }
        $1 ~ /^[0-9a-f]+[.:]/ && $1 !~ /^(fe80|169\.254)/ && device !~ /^(docker|virbr|lo$)/ { on[$1] = device }
        END {
            for (net in on) {
                if (!outward[on[net]]) print net
                else if (net ~ /^10\./) print "10.0.0.0/8"
                else if (net ~ /^172\.(1[6-9]|2[0-9]|3[01])\./) print "172.16.0.0/12"
                else if (net ~ /^192\.168\./) print "192.168.0.0/16"
                else print net
            }
        }' | sort -u
}

# Prints those of the sources on standard input that are to lose their rule. A network that is
# merely down has no route, so while the sources are found and not named, every rule stays.
stale() {
    [ "$wanted" = absent ] || [ -n "$named" ] || return 0
    while read -r open; do
        for source in $sources; do
            [ "$wanted" = absent ] || [ "${source%/32}" != "${open%/32}" ] || continue 2
        done
        echo "$open"
    done
}

# Usage: rich_rule SOURCE PORT
rich_rule() {
    case $1 in *:*) family=ipv6 ;; *) family=ipv4 ;; esac
    echo "rule family=$family source address=$1 port port=${2%/*} protocol=${2#*/} accept"
}

in_firewalld() {
    for port in $ports; do
        case " $(firewall-cmd "$@" --list-ports) " in
        *" $port "*) change firewall-cmd "$@" "--remove-port=$port" ;;
        esac
        opened="s|^rule family=ipv. source address=\([^ ]*\) port port=${port%/*} protocol=${port#*/} accept$|\1|p"
        for source in $(firewall-cmd "$@" --list-rich-rules | tr -d '"' | sed -n "$opened" | stale); do
            change firewall-cmd "$@" "--remove-rich-rule=$(rich_rule "$source" "$port")"
        done
        [ "$wanted" = present ] || continue
        for source in $sources; do
            rule=$(rich_rule "$source" "$port")
            firewall-cmd "$@" "--query-rich-rule=$rule" >/dev/null || change firewall-cmd "$@" "--add-rich-rule=$rule"
        done
    done
}

in_ufw() {
    for port in $ports; do
        if echo "$rules" | grep -qE "^$port +ALLOW +Anywhere"; then change ufw delete allow "$port"; fi
        opened=$(echo "$rules" | sed -nE "s|^$port( \(v6\))? +ALLOW +([0-9a-f.:/]+)( .*)?$|\2|p")
        for source in $(echo "$opened" | stale); do
            change ufw delete allow from "$source" to any port "${port%/*}" proto "${port#*/}"
        done
        [ "$wanted" = present ] || continue
        for source in $sources; do
            echo "$opened" | grep -qxF "${source%/32}" ||
                change ufw allow from "$source" to any port "${port%/*}" proto "${port#*/}"
        done
    done
}

sources=${named:-$(own_networks)}
if firewall-cmd --state >/dev/null 2>&1; then
    for zone in ${zones:-$(firewall-cmd --get-default-zone)}; do
        # Both are changed, since a reload would drop the site's own runtime rules.
        in_firewalld --zone="$zone"
        in_firewalld --permanent --zone="$zone"
    done
elif rules=$(ufw status 2>/dev/null) && echo "$rules" | grep -qx 'Status: active'; then
    in_ufw
elif [ "$wanted" = present ]; then
    rules=$(nft list ruleset 2>/dev/null) || exit 0
    case $rules in
    *"${ports%%/*}"*) ;;
    *"hook input"*drop* | *"hook input"*reject*) echo unmanaged ;;
    esac
fi
