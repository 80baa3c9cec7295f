#!/bin/bash
# php_layouts.sh INCLUDE_DIRECTORY... >php_layouts.h
# Prints where each of these versions of PHP keeps what bpf/runtimes/php.h reads, and fails if one
# differs in what that file takes to be constant. Nothing that is compiled here is run.
set -euo pipefail
shopt -s inherit_errexit

root=$(dirname "$0")/../../..

fields() {
	cat <<'END'
#include "main/php.h"
#include "Zend/zend_generators.h"
#include "bpf/runtimes/php.h"

#define VALUE(name, value) __asm__ volatile("\n=> " #name " %c0" : : "i"(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #ours)
#define CALL(ours, theirs) SAME(offsetof(struct php_call, ours), offsetof(zend_execute_data, theirs))
#define FUNCTION(ours, theirs) \
	SAME(offsetof(struct php_function, ours), offsetof(zend_function, common.theirs))

SAME(PHP_INTERNAL_FUNCTION, ZEND_INTERNAL_FUNCTION);
SAME(PHP_USER_FUNCTION, ZEND_USER_FUNCTION);
SAME(PHP_EVAL_CODE, ZEND_EVAL_CODE);
SAME(PHP_CALL_TOP, ZEND_CALL_TOP);
SAME(PHP_STRING_TEXT, offsetof(zend_string, val));
SAME(PHP_CLASS_NAME, offsetof(zend_class_entry, name));
SAME(PHP_OP_BYTES, sizeof(zend_op));
SAME(PHP_OP_LINE, offsetof(zend_op, lineno));
CALL(op, opline);
CALL(function, func);
CALL(object, This.value.obj);
CALL(flags, This.u1.type_info);
CALL(previous, prev_execute_data);
FUNCTION(type, type);
FUNCTION(name, function_name);
FUNCTION(scope, scope);

void fields(void)
{
	VALUE(api, ZEND_MODULE_API_NO);
	FIELD(globals_call, zend_executor_globals, current_execute_data);
	FIELD(code_n_ops, zend_op_array, last);
	FIELD(code_ops, zend_op_array, opcodes);
	FIELD(code_file, zend_op_array, filename);
	FIELD(code_first_line, zend_op_array, line_start);
	FIELD(generator_call, zend_generator, execute_data);
	FIELD(generator_delegate, zend_generator, node.parent);
	FIELD(generator_placeholder, zend_generator, execute_fake);
}
END
}

layouts() {
	local compiler=$1-linux-gnu-gcc
	shift
	for headers; do
		printf '\t{\n'
		sed -n 's|^#define PHP_VERSION "\([0-9]*\.[0-9]*\).*|\t\t/* \1 */|p' "$headers/main/php_version.h"
		fields | "$compiler" -D_GNU_SOURCE -O1 -S -o - -I "$root" -I "$headers" \
			-I "$headers/main" -I "$headers/Zend" -I "$headers/TSRM" -x c - |
			sed -n 's/^=> \([a-z_]*\) \([0-9]*\)$/\t\t.\1 = \2,/p'
		printf '\t},\n'
	done
}

table=$(layouts x86_64 "$@")
if [[ $table != "$(layouts aarch64 "$@")" ]]; then
	echo "the layouts differ between x86-64 and arm64, so each needs a table of its own" >&2
	exit 1
fi

cat <<END
/* Written by php_layouts.sh, from PHP's headers. It holds on x86-64 and on arm64. */
#pragma once

#include "bpf/runtimes/php.h"

static const struct php_layout php_layouts[] = {
$table
};
END
