#!/bin/bash
# fetch_debian.sh trixie|unthreaded-perl
# Puts builds that neither this Debian nor conda-forge has into build/debian/, unless they are there:
# Debian 13's PHP and Perl with their libraries, or this Debian's Perl compiled without threads.
set -euo pipefail
cd "$(dirname "$0")/../.."

out=$PWD/build/debian/$1
work=$out.new
[[ ! -d $out ]] || exit 0

apt=(-qq -oAPT::Sandbox::User="$(id -un)" -oDebug::NoLocking=1 -oAcquire::Languages=none
-oDir::Etc::SourceList="$work/sources.list" -oDir::Etc::SourceParts=-
-oDir::State::Lists="$work/lists" -oDir::State::status="$work/status"
-oDir::Cache="$work" -oDir::Cache::archives="$work/archives")

# use_source deb|deb-src SUITE. The empty status file makes apt download all dependencies.
use_source() {
	local mirror

	# shellcheck disable=SC2016 # This is apt's own syntax.
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >sources.list
	touch status
	apt-get "${apt[@]}" update
}

rm -rf "$work"
mkdir -p "$work"/{lists,archives}/partial "$work/root"
cd "$work"

case $1 in
trixie)
	use_source deb trixie
	apt-get "${apt[@]}" install -y --download-only --no-install-recommends php8.4-cli perl
	apt-get "${apt[@]}" download php8.4-dev
	for deb in ./*.deb archives/*.deb; do
		dpkg -x "$deb" root
	done
	;;
unthreaded-perl)
	use_source deb-src "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)"
	apt-get "${apt[@]}" source --download-only perl
	tar -xf perl_*.orig.tar.* -C root --strip-components=1
	(cd root && sh Configure -des -Doptimize=-O1 -Donlyextensions=lib && make perl) >"$out.log" 2>&1
	;;
*)
	echo "usage: $0 trixie|unthreaded-perl" >&2
	exit 2
	;;
esac

mv root "$out"
rm -rf "$work"
