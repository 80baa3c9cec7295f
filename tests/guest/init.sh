#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process: mounts the shares, runs /mnt/io/command, stores its status, powers off.
/bin/busybox --install -s /bin
trap 'poweroff -f' EXIT
set -e

for module in /modules/*.ko; do
	insmod "$module"
done
share=trans=virtio,version=9p2000.L,msize=512000
if [ -n "${with_systemd:-}" ]; then
	mount -t 9p -o $share,cache=loose root /root
	mkdir -p /root/mnt/io
	mount -t 9p -o $share io /root/mnt/io
	exec switch_root /root /lib/systemd/systemd
fi
mount -t 9p -o $share,ro,cache=loose root /root
cd /root
mount -t proc proc proc
mount -t sysfs sys sys
mount -t devtmpfs dev dev
mount -t cgroup2 none sys/fs/cgroup
mount -t tracefs none sys/kernel/tracing
mount -t bpf none sys/fs/bpf
for directory in tmp mnt run; do
	mount -t tmpfs none $directory
done
mkdir mnt/project mnt/io mnt/bin
mount -t 9p -o $share,ro,cache=loose project mnt/project
mount -t 9p -o $share io mnt/io
chroot . /bin/busybox --install -s /mnt/bin
ip link set lo up

# Moved, and not merely entered, so that paths in /proc read as they do on a real host.
mount -o move . /
cat >mnt/job <<'END'
/mnt/bin/env -i HOME=/tmp PATH=/usr/sbin:/usr/bin:/sbin:/bin:/mnt/bin \
	/bin/sh -c 'cd /mnt/project && . /mnt/io/command'
echo $? >/mnt/io/status
/mnt/bin/poweroff -f
END
[ -n "${bare_systemd:-}" ] || exec /bin/chroot . /bin/sh /mnt/job

mount -t tmpfs none var
mkdir -p var/lib var/tmp run/units
for target in sysinit basic; do
	printf '[Unit]\nDefaultDependencies=no\n' >run/units/$target.target
done
printf '[Service]\nExecStart=/bin/sh /mnt/job\nStandardOutput=tty\n' >run/units/job.service
exec env SYSTEMD_UNIT_PATH=/run/units:/run/systemd/transient SYSTEMD_GENERATOR_PATH=/run/none \
	/bin/chroot . /lib/systemd/systemd --unit=job.service --show-status=no
