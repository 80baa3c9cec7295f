#!/bin/bash
# fetch.sh ARCH-SERIES   (amd64-6.1, amd64-6.12, arm64-6.1)
# Unpacks Debian's newest kernel of that series into build/guests/ARCH-SERIES and, for arm64, a root
# file system into build/guests/arm64-root. Keeps what is there, and installs nothing on the host.
set -euo pipefail
cd "$(dirname "$0")/../.."

guest=$1 arch=${1%%-*} series=${1#*-}
cache=$PWD/build/guests
state=$cache/apt-$arch
apt=(-qq -oAPT::Architecture="$arch" -oAPT::Architectures="$arch" -oAPT::Sandbox::User="$(id -un)"
-oDir::State::Lists="$state/lists" -oDir::State::status="$state/status"
-oDir::Cache="$state" -oDir::Cache::archives="$state/archives" -oDebug::NoLocking=1)

# Guests of one architecture share apt's state, and are fetched at the same time.
mkdir -p "$cache"
exec {lock}>"$state.lock"
flock "$lock"

# In load order. Those that a kernel has built in, or lacks, are skipped.
modules=(virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci
	netfs fscache 9pnet 9pnet_virtio 9p overlay)

# The empty status file makes apt download whole dependency closures.
update_lists() {
	[ ! -d "$state" ] || return 0
	mkdir -p "$state"/{lists,archives}/partial
	touch "$state/status"
	apt-get "${apt[@]}" update
}

# The libraries to build against, and what the tests run on.
root_packages() {
	sed -n '/^\[build\]/,/^$/{/-dev$/p}' packaging/dependencies.txt
	printf '%s\n' busybox-static dash openjdk-17-jre-headless python3-pytest
}

fetch_root() {
	local root=$1.new deb link

	update_lists
	root_packages | xargs apt-get "${apt[@]}" install -y --download-only --no-install-recommends
	rm -rf "$1" "$root"
	for deb in "$state"/archives/*.deb; do
		dpkg -x "$deb" "$root"
	done
	mkdir -p "$root"/{proc,sys,dev,tmp,mnt,run}
	# The cross compiler follows these links from outside.
	find "$root" -type l -lname '/*' | while read -r link; do
		ln -sfnr "$root$(readlink "$link")" "$link"
	done
	# Left to the guest, this would take most of its time at every boot.
	/usr/bin/python3 -m compileall -qq -j0 -s "$root" -p / "$root"/usr/lib/python3*/ || true
	root_packages >"$root/packages"
	mv "$root" "$1"
}

# Emulation is slow at decompressing, so take the ELF file out of the bzImage.
unpack_bzimage() {
	local image=$1 config=$2 start size

	word() { od -An -tu"$1" -j"$2" -N"$1" "$image"; }
	start=$((($(word 1 497) + 1) * 512 + $(word 4 584))) size=$(($(word 4 588) - 4))
	dd if="$image" iflag=skip_bytes,count_bytes bs=1M skip=$start count=$size status=none |
		if grep -q ^CONFIG_KERNEL_XZ=y "$config"; then xz -dc; else zstd -dc; fi
}

fetch_kernel() {
	local out=$1.new metapackage=linux-image-$series-$arch package order=10 module file

	update_lists
	[ "$series" != 6.1 ] || metapackage=linux-image-$arch
	package=$(apt-cache "${apt[@]}" show --no-all-versions "$metapackage" |
		awk '/^Depends:/ { print $2 }')
	rm -rf "$out"
	mkdir -p "$out"/{package,modules}
	(cd "$out/package" && apt-get "${apt[@]}" download "$package")
	dpkg --fsys-tarfile "$out"/package/*.deb |
		tar -xC "$out/package" --wildcards './boot/*' '*/virtio/*' '*/9p/*' '*/kernel/fs/*'
	if [ "$arch" = amd64 ]; then
		unpack_bzimage "$out"/package/boot/vmlinuz-* "$out"/package/boot/config-* >"$out/kernel"
	else
		cp "$out"/package/boot/vmlinuz-* "$out/kernel"
	fi
	for module in "${modules[@]}"; do
		order=$((order + 1)) file=$(find "$out/package" -name "$module.ko*")
		[ -z "$file" ] || xz -dcf "$file" >"$out/modules/$order-$module.ko"
	done
	echo "${modules[*]}" >"$out/wanted"
	rm -rf "$out/package" "$1"
	mv "$out" "$1"
}

trap 'rm -rf "$state"' EXIT
if [ "$arch" = arm64 ] && ! root_packages | cmp -s - "$cache/arm64-root/packages"; then
	fetch_root "$cache/arm64-root"
fi
echo "${modules[*]}" | cmp -s - "$cache/$guest/wanted" || fetch_kernel "$cache/$guest"
