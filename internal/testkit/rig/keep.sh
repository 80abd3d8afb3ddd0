# keep.sh SCRIPT COMMAND...: runs enter.sh's text in new namespaces and child cgroups.
# Ends and removes all of it when the command exits or standard input closes.
set -eu
PADDOCK_RIG=$(mktemp -d /tmp/paddock-rig-XXXXXX)
export PADDOCK_RIG
groups=() jobs=()

clean() {
  set +e
  trap '' PIPE TERM INT HUP
  kill -KILL "${jobs[@]}" 2>/dev/null
  for _ in $(seq 600); do
    left=()
    for group in "${groups[@]}"; do
      # A frozen process cannot die.
      find "$group" -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \; 2>/dev/null
      find "$group" -depth -type d -delete 2>/dev/null
      [ ! -d "$group" ] || left+=("$group")
    done
    groups=("${left[@]}")
    [ ${#groups[@]} -gt 0 ] || break
    sleep 0.1
  done
  [ ${#groups[@]} = 0 ] || echo "rig: could not remove ${groups[*]}" >&2
  rm -rf --one-file-system "$PADDOCK_RIG"
}
trap clean EXIT
trap 'exit 143' TERM INT HUP

chmod 755 "$PADDOCK_RIG"
while IFS=: read -r _ controllers path; do
  controllers=${controllers#name=}
  parent=/sys/fs/cgroup/${controllers:-unified}${path%/}
  [ -d "$parent" ] || continue
  group=$parent/${PADDOCK_RIG##*/}
  mkdir "$group"
  groups+=("$group")
  if [ "$controllers" = cpuset ]; then
    for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$group/$file"; done
  fi
done </proc/self/cgroup

(
  for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
  exec unshare --mount --net --pid --uts --ipc --cgroup --fork --kill-child --mount-proc bash -c "$1" enter.sh "${@:2}"
) </dev/null &
jobs+=($!)
(read -r _ || exit 143) <&0 &
jobs+=($!)
status=0
wait -n "${jobs[@]}" || status=$?
# Of the two, only the one that is left may be signalled.
mapfile -t jobs < <(jobs -pr)
disown -a
exit $status
