# shellcheck shell=sh
# Runs on each node: finds or receives the binary, and becomes a short-lived agent.
# All that varies comes on standard input. The lines are joined into one and put in single quotes,
# for any login shell to pass on, so each ends in its own separator and none holds a quote
# or a bang.
exec 2>&1;
# srun stops feeding all nodes when one stops reading, so a node that gives up reads on.
give_up() { echo "netcheck-launch ${SLURMD_NODENAME:--} failed: $1"; timeout 300 cat >/dev/null; exit 1; };
read -r path && read -r version || exit 1;
found=;
for program in "$path" netcheck; do
    if [ "$("$program" --version 2>/dev/null </dev/null)" = "$version" ]; then found=$program; break; fi;
done;
echo "netcheck-launch ${SLURMD_NODENAME:--} ${found:+has-}binary";
read -r size || exit 1;
if [ -n "$found" ]; then head -c "$size" >/dev/null; exec "$found" agent --launched; fi;
umask 077;
# The copy loses its name before it is filled, so nothing stays behind however this ends.
for folder in "${TMPDIR:-/tmp}" /dev/shm /var/tmp "$HOME"; do
    file=$(mktemp "$folder/netcheck.XXXXXX" 2>/dev/null) || continue;
    # shellcheck disable=SC2094
    if chmod u+x "$file" && [ -x "$file" ]; then exec 3>"$file" 4<"$file"; found=$file; fi;
    rm -f "$file";
    [ -z "$found" ] || break;
done;
[ -n "$found" ] || give_up "found no folder where a program can be written and run";
head -c "$size" >&3;
exec 3>&-;
[ "$(wc -c </proc/self/fd/4)" -eq "$size" ] || give_up "the copy of netcheck in $folder was cut short; is it full?";
exec /proc/self/fd/4 agent --launched
