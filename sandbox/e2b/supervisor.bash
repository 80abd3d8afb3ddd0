# Runs a command for package e2b. E2B's daemon gives a command no process group, knows
# nothing of its descendants, and reports its end only when they have all closed its output.
#
# Arguments: the mark, the tree's number, "pty" or "", the folder, the number of variables,
# the variables, and the command. A note is the mark, a letter, a text and a semicolon.
mark=$1 tree=$2 pty=$3 folder=$4 variables=("${@:6:$5}")
shift $((5 + $5))
note() { printf '%s%s;' "$mark" "$1"; }
refuse() { note "$1"; exit 1; }

# Linux ignores this limit, every descendant inherits it, and /proc shows it.
ulimit -x "$tree" || exit
if ! cd -P -- "$folder" 2>/dev/null; then
	[[ -e $folder ]] || refuse "Dno such file or directory"
	[[ -d $folder ]] || refuse "Dnot a directory"
	refuse "Dpermission denied"
fi

search=$PATH: reason="no such file or directory"
for variable in "${variables[@]}"; do [[ $variable != PATH=* ]] || search=${variable#PATH=}:; done
while [[ $search && $reason ]]; do
	file=${search%%:*} search=${search#*:}
	if [[ $1 == */* ]]; then file=$1 search=; else file=${file:-.}/$1; fi
	if [[ -f $file && -x $file ]]; then reason=; elif [[ -e $file ]]; then reason="permission denied"; fi
done
[[ -z $reason ]] || refuse "X$reason"

[[ $1 != *=* ]] || set -- "$(type -P nice)" -n 0 -- "$@" # or env would take it for a variable
set -- env -u OLDPWD -u SHLVL -u _ -- "${variables[@]}" "$@"
[[ $pty ]] || set -- setsid "$@"

# This shell outlasts the signals that are meant for the command, and keeps its remarks to itself.
trap : {1..8} {10..16} {20..31} {34..64}
exec 3>&2 2>/dev/null
(note "P$BASHPID"; exec "$@" 2>&3 3>&-)
status=$?
note "E$status"
[[ $pty ]] || note "E$status" >&3
