complete -c netcheck -s w -l nodes -x -a '(netcheck complete nodes 2>/dev/null)'
complete -c netcheck -s x -l exclude -x -a '(netcheck complete nodes 2>/dev/null)'
complete -c netcheck -s p -l partition -x -a '(netcheck complete partitions 2>/dev/null)'
