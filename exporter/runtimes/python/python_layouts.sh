#!/bin/bash
# python_layouts.sh INCLUDE_DIRECTORY... >python_layouts.h
# Prints where each of these versions of CPython keeps what bpf/runtimes/python.h reads. From 3.13 a
# build states most of that itself, so this prints where its _Py_DebugOffsets has each offset.
# The compilers work it all out from the version's own headers, and nothing that they compile is run.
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
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define PRINT(name, value) __asm__ volatile("\n=> " name " %c0" : : "i"(value))
#define VALUE(name, value) PRINT("layout." #name, value)
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define PLACE(name, member) PRINT("places." #name, offsetof(_Py_DebugOffsets, member))
#define TEXT_STATE(...)                                             \
	({                                                          \
		PyASCIIObject text = { .state = __VA_ARGS__ };      \
		unsigned char *bytes = (unsigned char *)&text.state; \
		bytes[0] | bytes[1] << 8;                           \
	})

void fields(void)
{
	VALUE(minor, PY_MINOR_VERSION);
	VALUE(text_wide_data, sizeof(PyCompactUnicodeObject));
	VALUE(state_width_shift, __builtin_ctz(TEXT_STATE({ .kind = 1 })));
	VALUE(state_compact, TEXT_STATE({ .compact = 1 }));
	VALUE(state_ascii, TEXT_STATE({ .ascii = 1 }));
#if PY_MINOR_VERSION >= 14
	VALUE(entry_value, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
	VALUE(entry_value, FRAME_OWNED_BY_CSTACK);
#elif PY_MINOR_VERSION == 11
	VALUE(entry_value, true);
#endif
#if PY_MINOR_VERSION >= 15
	PLACE(thread_base_frame, thread_state.base_frame);
#endif

#if PY_MINOR_VERSION >= 13
#ifdef Py_GIL_DISABLED
	PRINT("is_free_threaded", 1);
#if PY_MINOR_VERSION >= 14
	FIELD(copies_entries, _PyCodeArray, entries);
	PLACE(frame_copy, interpreter_frame.tlbc_index);
	PLACE(code_copies, code_object.co_tlbc);
#endif
#endif
	PLACE(runtime_interpreters, runtime_state.interpreters_head);
	PLACE(interpreter_next, interpreter_state.next);
	PLACE(interpreter_threads, interpreter_state.threads_head);
	PLACE(thread_next, thread_state.next);
	PLACE(thread_id, thread_state.thread_id);
	PLACE(thread_frame, thread_state.current_frame);
	PLACE(frame_previous, interpreter_frame.previous);
	PLACE(frame_code, interpreter_frame.executable);
	PLACE(frame_instruction, interpreter_frame.instr_ptr);
	PLACE(frame_entry, interpreter_frame.owner);
	PLACE(code_name, code_object.qualname);
	PLACE(code_file, code_object.filename);
	PLACE(code_first_line, code_object.firstlineno);
	PLACE(code_lines, code_object.linetable);
	PLACE(code_instructions, code_object.co_code_adaptive);
	PLACE(object_type, pyobject.ob_type);
	PLACE(bytes_size, bytes_object.ob_size);
	PLACE(bytes_data, bytes_object.ob_sval);
	PLACE(text_length, unicode_object.length);
	PLACE(text_state, unicode_object.state);
	PLACE(text_ascii_data, unicode_object.asciiobject_size);
#else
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
	FIELD(thread_frame, PyThreadState, cframe);
	FIELD(cframe_frame, _PyCFrame, current_frame);
	FIELD(frame_previous, _PyInterpreterFrame, previous);
	FIELD(frame_code, _PyInterpreterFrame, f_code);
	FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
	FIELD(code_name, PyCodeObject, co_qualname);
	FIELD(code_instructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 11
	FIELD(frame_entry, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION == 12
	FIELD(frame_entry, _PyInterpreterFrame, owner);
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
#endif
}
END
}

# version COMPILER [FLAG...]
version() {
	printf '\t{\n'
	fields | "$@" -O2 -S -o - -x c - | sed -n 's/^=> \([a-z_.]*\) \([0-9]*\)$/\t\t.\1 = \2,/p'
	printf '\t},\n'
}

layouts() {
	local compiler=$1-linux-gnu-gcc
	shift
	for headers; do
		version "$compiler" -I "$headers"
		if grep -q Py_GIL_DISABLED "$headers/pyconfig.h"; then
			version "$compiler" -I "$headers" -I "$headers/internal/mimalloc" -DPy_GIL_DISABLED
		fi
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

#include "exporter/runtimes/python/python_version.h"

static const struct python_version python_versions[] = {
$table
};
END
