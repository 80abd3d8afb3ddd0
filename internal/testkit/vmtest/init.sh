# The machine's first process: sets it up as systemd would, and runs the commands.
set -e
/vm/bin/busybox --install /vm/bin
PATH=/vm/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
mount --make-rshared /

printf '#!/vm/bin/busybox sh\nexec chroot /vm /bin/busybox modprobe "$@"\n' >/vm/modprobe
chmod +x /vm/modprobe
echo /vm/modprobe >/proc/sys/kernel/modprobe
/vm/modprobe -a 9pnet_virtio 9p overlay loop
[ -e /usr/bin ] || mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 usr /usr
mount -t 9p -o trans=virtio,msize=512000 results /vm/results
ip link set lo up
chown -R 0:0 /etc
chown 0:0 /
chown 1000:1000 /home/user
chmod 1777 /tmp /var/tmp

mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mkdir /sys/fs/cgroup/test.slice
for group in . test.slice; do echo +memory +pids +cpu >/sys/fs/cgroup/$group/cgroup.subtree_control; done

# run NUMBER UID CGROUP_OWNER [NAME=VALUE]... PROGRAM [ARGUMENT]...
run() {
  local number=$1 uid=$2 owner=$3 scope=/sys/fs/cgroup/test.slice/run-$1.scope status=0
  shift 3
  mkdir $scope
  chown $owner $scope $scope/cgroup.procs $scope/cgroup.threads $scope/cgroup.subtree_control
  (
    echo 0 >$scope/cgroup.procs
    cd /tmp
    exec /usr/bin/setpriv --reuid $uid --regid $uid --clear-groups /usr/bin/env -i "$@"
  ) </dev/null >/vm/results/$number.output 2>&1 || status=$?
  echo $status >/vm/results/$number.status
}
. /vm/commands.sh
reboot -f
