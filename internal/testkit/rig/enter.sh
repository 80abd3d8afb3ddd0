# enter.sh COMMAND...: furnishes the new namespaces, so that daemons change nothing outside them.
set -eu
dir=$PADDOCK_RIG
ip link set lo up
echo rig >/proc/sys/kernel/hostname
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
ip link add cni0 type bridge
ip address add 198.18.0.1/24 dev cni0
ip address add 2001:db8::1/64 dev cni0 nodad
ip link set cni0 up

mkdir "$dir/sys"
mount -t sysfs -o ro sysfs "$dir/sys"
umount -l /sys
mount --move "$dir/sys" /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  at=/sys/fs/cgroup/${controllers#name=}
  case $controllers in
  '') mkdir "$at/unified" && mount -t cgroup2 cgroup2 "$at/unified" ;;
  name=*) mkdir "$at" && mount -t cgroup -o "none,$controllers" cgroup "$at" ;;
  *) mkdir "$at" && mount -t cgroup -o "$controllers" cgroup "$at" ;;
  esac
done </proc/self/cgroup

mount -t tmpfs -o mode=755 tmpfs /run
# A user namespace, such as a local sandbox's, can mount /proc only if one is in full view.
mkdir -p /run/whole/proc
chmod 700 /run/whole
mount -t proc proc /run/whole/proc
# The settings are read-only, but for the network's, which belong to these namespaces,
# and those that a local sandbox sets for its own user namespace.
mount --bind /proc/sys /proc/sys
for part in net user; do mount --bind /proc/sys/$part /proc/sys/$part; done
mount -o remount,bind,ro /proc/sys

for folder in /etc /opt /var/lib /var/log; do
  layer=$dir/layers$folder
  mkdir -p "$layer"/{upper,work}
  mount -t overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" overlay "$folder"
done
rm -rf /etc/{hosts,resolv.conf,docker,containerd,cni}
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo '127.0.0.1 localhost rig' >/etc/hosts
mount --make-rshared / # among themselves: unshare has cut them off from the host's

mkdir -m 1777 "$dir/tmp"
mkdir "$dir/log"
unset "${!DOCKER_@}" "${!KUBERNETES_@}" "${!HELM_@}" {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY
export TMPDIR=$dir/tmp GOPROXY=off DOCKER_HOST=unix://$dir/docker0/socket DOCKER_CONFIG=$dir/client \
  KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/client HELM_{CACHE,CONFIG,DATA}_HOME=$dir/client
exec tini -- "$@"
