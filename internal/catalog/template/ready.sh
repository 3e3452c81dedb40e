# shellcheck shell=sh
# Goes before a ready command. Most registries' images lack the programs that waitForPort
# and waitForProcess run, so these stand in for as much of them as those two use.

if ! command -v ss >/dev/null; then
	# Lists the ports that listen, or only the one that the last argument gives as :PORT.
	ss() (
		for wanted; do :; done
		for table in tcp tcp6 udp udp6; do
			[ -r "/proc/net/$table" ] || continue
			while read -r _ address _ state _; do
				case $table:$state in tcp*:0A | udp*:07) port=:$((0x${address##*:})) ;; *) continue ;; esac
				case $wanted in "$port" | [!:]*) echo "$table *$port" ;; esac
			done <"/proc/net/$table"
		done
	)
fi

if ! command -v pgrep >/dev/null; then
	# Succeeds if the name of a process matches the last argument.
	pgrep() (
		for wanted; do :; done
		cat /proc/[0-9]*/comm 2>/dev/null | grep -E -- "$wanted"
	)
fi
