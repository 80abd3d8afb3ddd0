# docker.sh FOLDER FLAG...: starts an engine, and returns when it answers.
dir=$1
mkdir -p "$dir"
name=${dir##*/}
# An engine without a bridge deletes one that is named docker0.
if [ "$2" = --bridge=rig0 ]; then
  ip link add rig0 type bridge
  ip address add 198.18.2.1/24 dev rig0
  ip link set rig0 up
fi
# Without iptables, the engine leaves the traffic of a cluster beside it alone.
start "$name" dockerd --host "unix://$dir/socket" --data-root "$dir/data" --exec-root "/run/$name" --pidfile "/run/$name.pid" \
  --storage-driver overlay2 --iptables=false --init-path "$(command -v tini-static)" "${@:2}"
await test -S "$dir/socket"
await docker --host "unix://$dir/socket" version
