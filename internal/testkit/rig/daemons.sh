# What docker.sh and kubernetes.sh begin with.
set -eu
declare -A daemons

# start NAME COMMAND... runs a daemon until the rig ends.
start() {
  "${@:2}" >"$PADDOCK_RIG/log/$1" 2>&1 &
  daemons[$1]=$!
}

# await COMMAND... repeats a command until it succeeds, or a daemon has ended.
await() {
  local deadline=$((SECONDS + 180)) name output
  until output=$("$@" 2>&1); do
    for name in "${!daemons[@]}"; do
      kill -0 "${daemons[$name]}" 2>/dev/null || { echo "$name has ended:"; tail -n 20 "$PADDOCK_RIG/log/$name"; exit 1; }
    done
    [ $SECONDS -lt $deadline ] || { echo "waited in vain for $*: $output"; tail -n 10 "$PADDOCK_RIG"/log/*; exit 1; }
    sleep 0.2
  done
}

