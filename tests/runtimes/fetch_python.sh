#!/bin/bash
# fetch_python.sh VERSION...
# Installs each version of CPython from conda-forge in build/pythons/VERSION, unless it is there.
# The interpreter needs none of its package's dependencies.
set -euo pipefail
cd "$(dirname "$0")/../.."

for version; do
	prefix=$PWD/build/pythons/$version
	[[ -e $prefix/fetched && -e $prefix/bin/python-unstripped ]] && continue
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not installed" >&2
		exit 1
	fi
	rm -rf "$prefix"
	micromamba create --quiet --yes --no-deps --no-pyc --root-prefix "$PWD/build/pythons/cache" \
		--prefix "$prefix" --override-channels --channel conda-forge \
		"python=$version" >&2
	# As distributions ship it, and its DWARF would take the tests seconds to read.
	cp "$prefix/bin/python$version" "$prefix/bin/python-unstripped"
	strip "$prefix/bin/python$version"
	touch "$prefix/fetched"
done
