#!/bin/bash
# build-deb.sh VERSION REVISION
# Builds the package in build/deb, from a copy of the sources that has packaging/debian at its top.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=$1 revision=$2
source=build/deb/source

# The copy keeps its files' times and its own build/, so a second run compiles only what changed.
mkdir -p $source
rm -f build/deb/cpulens*
find $source -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
cp -a Makefile README.md bpf collectors dashboards docs exporter packaging tests packaging/debian \
	$source

depends=$(sed -n '/^\[build\]/,/^$/{/^[a-z]/p}' packaging/dependencies.txt | paste -sd,)
date=$(git log -1 --format=%cD 2>/dev/null || date -R)
sed -i -e "s/@BUILD_DEPENDS@/$depends/" -e "s/@VERSION@/$version/" -e "s/@DATE@/$date/" \
	$source/debian/{control,changelog}
sed -n '/^Permission is/,/SOFTWARE\.$/{s/^$/./; s/^/ /p}' docs/license.md >>$source/debian/copyright

# The package is built with Debian's flags, whatever an outer make was given.
cd $source
env -u MAKEFLAGS REVISION="$revision" dpkg-buildpackage --build=binary --no-pre-clean --no-sign
