#!/bin/bash
# vm.sh ARCH-SERIES 'shell command'
# Runs the command as root in an emulated guest, in a read-only view of the project, and exits with
# its status, or 125 if it did not finish within TIMEOUT seconds. /mnt/io in the guest is writable,
# and is the directory IO if that is set. An x86-64 guest sees the host's programs, read-only.
# With STEADY, its clock counts its instructions, so that a busy host cannot upset its timeouts.
# In ARCH-SERIES-systemd, the host's systemd is the first process, with no units but the command's.
# If SYSTEM names a root file system, it boots that instead, and its systemd runs the command.
set -euo pipefail
cd "$(dirname "$0")/../.."

guest=${1%-systemd} command=$2
tests/guest/fetch.sh "$guest"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
io=${IO:-$scratch}
printf '%s\n' "$command" >"$io/command"

# The second CPU stays offline until a test asks for it, since CPUs that share one thread are slow to
# answer each other. The options after that only spare the emulator some work.
boot=(quiet panic=-1 maxcpus=1 cryptomgr.notests mitigations=off init_on_alloc=0 nokaslr)
[ "$guest" = "$1" ] || boot+=(bare_systemd=1)

case $guest in
amd64-*)
	# On a busy host the kernel's checks of its timers fail.
	root=/ console=ttyS0
	boot+=(no_timer_check tsc=reliable)
	qemu=(qemu-system-x86_64 -M q35 -cpu Nehalem)
	if [ -n "${STEADY:-}" ]; then
		qemu+=(-icount shift=2)
	else
		# So does its measuring of the TSC, which is the host's: its clock then runs too fast.
		boot+=("tsc_early_khz=$(awk '/^bogomips/ { print int($3 * 500); exit }' /proc/cpuinfo)")
	fi
	;;
arm64-*)
	# The PMU counts instructions only under -icount, where all CPUs would share one count. Each
	# instruction takes 2 ns, which is 2 cycles, and time leaps ahead while the guest is idle.
	root=$PWD/build/guests/arm64-root console=ttyAMA0
	qemu=(qemu-system-aarch64 -M virt -cpu cortex-a57 -icount "shift=1,sleep=off")
	;;
esac

root_share=readonly=on,path=$root
if [ -n "${SYSTEM:-}" ]; then
	root_share=path=$SYSTEM
	boot+=(with_systemd=1 'systemd.run="/bin/sh /mnt/io/command"')
	# Emulation is slow, so spare it what no test needs.
	boot+=(systemd.mask={getty.target,ldconfig.service})
	boot+=(systemd.mask=systemd-{journal-catalog-update,journal-flush,logind,random-seed}.service)
	boot+=(systemd.mask=modprobe@.service)
fi

mkdir -p "$scratch"/initrd/{bin,root}
cp -r "build/guests/$guest/modules" "$scratch/initrd/"
cp "$root/bin/busybox" "$scratch/initrd/bin/"
cp tests/guest/init.sh "$scratch/initrd/init"
(cd "$scratch/initrd" && find . | cpio -o -H newc --quiet) >"$scratch/initrd.cpio"

# With a thread for each CPU, QEMU 7.2 can crash or hang a kernel that is patching its own text.
share=local,security_model=none,multidevs=remap
timeout --foreground -k 5 "${TIMEOUT:-600}" "${qemu[@]}" -accel tcg,thread=single -smp 2 -m 1536 \
	-nodefaults -nic none -display none -serial stdio -no-reboot \
	-kernel "build/guests/$guest/kernel" -initrd "$scratch/initrd.cpio" \
	-append "console=$console ${boot[*]}" \
	-virtfs "$share,mount_tag=root,$root_share" \
	-virtfs "$share,mount_tag=project,readonly=on,path=${PWD//,/,,}" \
	-virtfs "$share,mount_tag=io,path=$io" </dev/null | stdbuf -oL tr -d '\r' || true
exit "$(cat "$io/status" 2>/dev/null || echo 125)"
