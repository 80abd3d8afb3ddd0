# Kills the processes that have a tree's number as their limit on file locks, and ends when
# none is left. It forks nothing, so that it can follow the pids as Linux hands them out.
tree=$1
strike() {
	local limits= state=
	read -r -d '' limits <"/proc/$1/limits"
	[[ $limits == *"Max file locks "*" $tree "*locks* ]] || return
	kill -KILL "$1"
	read -r -d '' state <"/proc/$1/status"
	[[ $state == *$'\nState:\tZ'*$'\nThreads:\t1\n'* ]] || clean=-1
} 2>/dev/null

for ((clean = 0; clean < 2; clean++)); do
	read -r _ _ _ _ seen </proc/loadavg || exit
	for entry in /proc/[0-9]*; do strike "${entry#/proc/}"; done
	# A process that keeps forking and exiting is in no listing. Its pids come in order.
	while read -r _ _ _ _ last </proc/loadavg && ((last > seen)); do
		while ((seen < last)); do
			((seen++))
			[[ ! -e /proc/$seen ]] || strike $seen
		done
	done
	((last == seen)) || clean=-1
done
exit 0
