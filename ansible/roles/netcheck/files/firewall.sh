#!/bin/sh
# Opens or closes ports in firewalld or ufw, and prints a line for each change.
# It prints `unmanaged` if neither runs but other rules may drop what comes in.
# Arguments: present|absent, apply|check, the ports, the firewalld zones.
set -eu
export PATH="$PATH:/usr/sbin:/sbin" LC_ALL=C
wanted=$1 mode=$2 ports=$3 zones=$4

change() {
    echo "change: $*"
    [ "$mode" = check ] || "$@" >/dev/null
}

if firewall-cmd --state >/dev/null 2>&1; then
    verb=add
    [ "$wanted" = present ] || verb=remove
    for zone in ${zones:-$(firewall-cmd --get-default-zone)}; do
        # Both are changed, since a reload would drop the site's own runtime rules.
        for scope in "" --permanent; do
            open=$(firewall-cmd ${scope:+"$scope"} --zone="$zone" --list-ports)
            for port in $ports; do
                case " $open " in *" $port "*) state=present ;; *) state=absent ;; esac
                [ $state = "$wanted" ] ||
                    change firewall-cmd ${scope:+"$scope"} --zone="$zone" "--$verb-port=$port"
            done
        done
    done
elif rules=$(ufw status 2>/dev/null) && echo "$rules" | grep -qx 'Status: active'; then
    for port in $ports; do
        if echo "$rules" | grep -qE "^$port +ALLOW +Anywhere"; then
            [ "$wanted" = present ] || change ufw delete allow "$port"
        else
            [ "$wanted" = absent ] || change ufw allow "$port"
        fi
    done
elif [ "$wanted" = present ]; then
    rules=$(nft list ruleset 2>/dev/null) || exit 0
    case $rules in
    *"${ports%%/*}"*) ;;
    *"hook input"*drop* | *"hook input"*reject*) echo unmanaged ;;
    esac
fi
