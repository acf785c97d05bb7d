#!/bin/sh
# Opens or closes ports in firewalld or ufw, and prints a line for each change.
# It prints `unmanaged` if neither runs but other rules may drop what comes in.
# Arguments: present|absent, apply|check, the ports, the firewalld zones, the sources.
set -eu
export PATH="$PATH:/usr/sbin:/sbin" LC_ALL=C
wanted=$1 mode=$2 ports=$3 zones=$4 sources=$5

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

# Usage: due WANTED STATE ADD REMOVE. Prints the verb that is due, and fails if neither is.
due() {
    [ "$1" != "$2" ] || return 1
    if [ "$1" = present ]; then echo "$3"; else echo "$4"; fi
}

in_firewalld() {
    for port in $ports; do
        case " $(firewall-cmd "$@" --list-ports) " in
        *" $port "*) change firewall-cmd "$@" "--remove-port=$port" ;;
        esac
        for source in $sources; do
            case $source in *:*) family=ipv6 ;; *) family=ipv4 ;; esac
            rule="rule family=$family source address=$source port port=${port%/*} protocol=${port#*/} accept"
            state=absent
            if firewall-cmd "$@" "--query-rich-rule=$rule" >/dev/null; then state=present; fi
            if verb=$(due "$wanted" $state add remove); then change firewall-cmd "$@" "--$verb-rich-rule=$rule"; fi
        done
    done
}

in_ufw() {
    for port in $ports; do
        if echo "$rules" | grep -qE "^$port +ALLOW +Anywhere"; then change ufw delete allow "$port"; fi
        for source in $sources; do
            state=absent
            if echo "$rules" | grep -qE "^$port( \(v6\))? +ALLOW +${source%/32}( |$)"; then state=present; fi
            if verb=$(due "$wanted" $state "" delete); then
                change ufw ${verb:+"$verb"} allow from "$source" to any port "${port%/*}" proto "${port#*/}"
            fi
        done
    done
}

sources=${sources:-$(own_networks)}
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
