#!/bin/bash
# install-dependencies.sh GROUP...
# Installs whichever packages of those groups in dependencies.txt are missing.
set -euo pipefail

list=$(dirname "$0")/dependencies.txt
mapfile -t wanted < <(awk -v groups=" $* " '
	/^\[/ { on = index(groups, " " substr($0, 2, length($0) - 2) " "); next }
	on && /^[a-z0-9]/ { print }' "$list")

if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian: going on as if the equals of these were installed: ${wanted[*]}" >&2
	exit 0
fi

is_installed() {
	[[ $(dpkg-query -W -f ' ${db:Status-Status}' "$@" 2>/dev/null || true) = *" installed"* ]]
}

first_available() {
	while [ $# -gt 1 ] && ! apt-cache show "$1" &>/dev/null; do
		shift
	done
	echo "$1"
}

missing=()
for package in "${wanted[@]}"; do
	# A Node.js from elsewhere brings its own npm, and its package conflicts with Debian's.
	if [ "$package" = npm ] && command -v npm >/dev/null; then
		continue
	fi
	read -ra choices <<<"${package//|/}"
	is_installed "${choices[@]}" || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if [ "$(id -u)" != 0 ]; then
	echo "Missing packages: ${missing[*]}. Run this as root to install them." >&2
	exit 1
fi

# The tests start servers of their own, so installing one must not start it for the whole host.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
	trap 'rm -f $policy' EXIT
	printf '#!/bin/sh\nexit 101\n' >$policy
	chmod +x $policy
fi

apt-get update -qq || echo "Some package lists could not be updated; trying with the rest." >&2
chosen=()
for package in "${missing[@]}"; do
	read -ra choices <<<"${package//|/}"
	chosen+=("$(first_available "${choices[@]}")")
done
echo "Installing ${chosen[*]}"
# A new machine is often still busy with its own upgrades.
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
	-o DPkg::Lock::Timeout=600 "${chosen[@]}"
