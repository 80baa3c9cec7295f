#!/bin/bash
# python_layouts.sh INCLUDE_DIRECTORY... >python_layouts.h
# Prints where each of these versions of CPython keeps what bpf/runtimes/python.h reads. The compilers work
# the offsets out from the version's own headers, and nothing that they compile is run.
set -euo pipefail
shopt -s inherit_errexit

fields() {
	cat <<'END'
#define Py_BUILD_CORE
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define VALUE(name, value) __asm__ volatile("\n=> " #name " %c0" : : "i"(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define TEXT_STATE(...)                                        \
	({                                                     \
		PyASCIIObject text = { .state = __VA_ARGS__ }; \
		*(unsigned char *)&text.state;                 \
	})

void fields(void)
{
	VALUE(minor, PY_MINOR_VERSION);
	FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
	FIELD(interpreter_next, PyInterpreterState, next);
	FIELD(thread_next, PyThreadState, next);
	FIELD(thread_id, PyThreadState, thread_id);
#if PY_MINOR_VERSION <= 10
	FIELD(interpreter_threads, PyInterpreterState, tstate_head);
	FIELD(thread_frame, PyThreadState, frame);
	FIELD(frame_previous, PyFrameObject, f_back);
	FIELD(frame_code, PyFrameObject, f_code);
	FIELD(frame_instruction, PyFrameObject, f_lasti);
	FIELD(code_name, PyCodeObject, co_name);
#else
	FIELD(interpreter_threads, PyInterpreterState, threads.head);
	FIELD(frame_previous, _PyInterpreterFrame, previous);
	FIELD(code_name, PyCodeObject, co_qualname);
	FIELD(code_instructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
	FIELD(thread_frame, PyThreadState, cframe);
	FIELD(cframe_frame, _PyCFrame, current_frame);
	FIELD(frame_code, _PyInterpreterFrame, f_code);
	FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
	FIELD(thread_frame, PyThreadState, current_frame);
	FIELD(frame_code, _PyInterpreterFrame, f_executable);
	FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 11
	FIELD(frame_entry, _PyInterpreterFrame, is_entry);
	VALUE(entry_value, true);
#elif PY_MINOR_VERSION >= 12
	FIELD(frame_entry, _PyInterpreterFrame, owner);
	VALUE(entry_value, FRAME_OWNED_BY_CSTACK);
#endif
	FIELD(code_file, PyCodeObject, co_filename);
	FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 9
	FIELD(code_lines, PyCodeObject, co_lnotab);
#else
	FIELD(code_lines, PyCodeObject, co_linetable);
#endif
	FIELD(object_type, PyObject, ob_type);
	FIELD(bytes_size, PyVarObject, ob_size);
	FIELD(bytes_data, PyBytesObject, ob_sval);
	FIELD(text_length, PyASCIIObject, length);
	FIELD(text_state, PyASCIIObject, state);
	VALUE(text_ascii_data, sizeof(PyASCIIObject));
	VALUE(text_wide_data, sizeof(PyCompactUnicodeObject));
	VALUE(state_width_shift, __builtin_ctz(TEXT_STATE({ .kind = 1 })));
	VALUE(state_compact, TEXT_STATE({ .compact = 1 }));
	VALUE(state_ascii, TEXT_STATE({ .ascii = 1 }));
}
END
}

layouts() {
	local compiler=$1-linux-gnu-gcc
	shift
	for headers; do
		printf '\t{\n'
		fields | "$compiler" -O2 -S -o - -I "$headers" -x c - |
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
/* Written by python_layouts.sh, from CPython's headers. It holds on x86-64 and on arm64. */
#pragma once

#include "bpf/runtimes/python.h"

static const struct python_layout python_layouts[] = {
$table
};
END
