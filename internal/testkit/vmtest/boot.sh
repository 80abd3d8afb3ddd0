#!/bin/busybox sh
# The initramfs: mounts the disk and leaves for it, since pivot_root refuses to
# move an initramfs.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mkdir -p /dev /disk
mount -t devtmpfs dev /dev
mount -t ext4 -o nobarrier /dev/vda /disk
mount --move /dev /disk/dev
exec switch_root /disk /vm/bin/busybox sh /vm/init.sh
