#!/bin/bash
# node_bytecodes.sh LIBNODE... >node_bytecodes.h
# Prints the size of each bytecode in these builds of V8, from their own table. That is a symbol only
# in a build that is not stripped. Nothing in them is run.
set -euo pipefail
shopt -s inherit_errexit

# symbol FILE NAME TYPE: prints its content as unsigned numbers of that type. The file's segments
# may lie at other offsets than their addresses, so this lets objdump find the bytes.
symbol() {
	local address size
	read -r address size _ < <(nm -S "$1" | awk -v name="_ZN2v88internal$2" '$4 == name')
	objdump -s --start-address="0x$address" --stop-address=$((0x$address + 0x$size)) "$1" |
		sed -nE 's/^ [0-9a-f]+ (.{35}).*/\1/p' | tr -d ' \n' | tr a-f A-F |
		basenc -d --base16 | od -An -v -t "$3" | xargs
}

cat <<'END'
/* Written by node_bytecodes.sh. To add a version, see `make node-bytecodes`. */
#pragma once

#include "bpf/runtimes/node_layout.h"

/* clang-format off */
END
for file; do
	printf 'static const __u8 v8_%s_%s_bytecodes[NODE_BYTECODES] = {\n' \
		"$(symbol "$file" 7Version6major_E u4)" "$(symbol "$file" 7Version6minor_E u4)"
	# The table has three rows: for operands of one, two and four bytes.
	symbol "$file" 11interpreter9Bytecodes14kBytecodeSizesE u1 | awk '{
		n = NF / 3
		for (i = 1; i <= n; i++) {
			wide = $(n + i) - $i
			if ($i > 15 || $(2 * n + i) != $i + 3 * wide)
				exit 1
			printf "%s0x%x%x,%s", (i - 1) % 14 ? " " : "\t", wide, $i, i % 14 && i < n ? "" : "\n"
		}
	}'
	echo '};'
done
echo '/* clang-format on */'
