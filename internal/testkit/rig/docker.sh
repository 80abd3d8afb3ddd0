# docker.sh FOLDER FLAG...: starts an engine, and returns when it answers.
dir=$1
mkdir -p "$dir"
name=${dir##*/}
# Without iptables, the engine leaves the traffic of a cluster beside it alone.
start "$name" dockerd --host "unix://$dir/socket" --data-root "$dir/data" --exec-root "/run/$name" --pidfile "/run/$name.pid" \
  --storage-driver overlay2 --iptables=false --init-path "$(command -v tini-static)" "${@:2}"
await test -S "$dir/socket"
await docker --host "unix://$dir/socket" version
