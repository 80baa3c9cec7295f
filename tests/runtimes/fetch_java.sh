#!/bin/bash
# fetch_java.sh VERSION
# Installs that version of OpenJDK from conda-forge in build/javas/VERSION, unless it is there. A JVM
# that draws nothing needs none of its package's dependencies.
set -euo pipefail
cd "$(dirname "$0")/../.."

prefix=$PWD/build/javas/$1
[[ -e $prefix/fetched ]] && exit
rm -rf "$prefix"
micromamba create --quiet --yes --no-deps --root-prefix "$PWD/build/javas/cache" \
	--prefix "$prefix" --override-channels --channel conda-forge "openjdk=$1" >&2
touch "$prefix/fetched"
