/* What marks a file as CPython 3.11. Its loop is x86-64's jumps into a cold part. */
	.globl _PyEval_EvalFrameDefault, _PyRuntime, PyCode_Type, Py_Version

	.text
_PyEval_EvalFrameDefault:
	.cfi_startproc
	.rept 8
	.byte 0x0f, 0x84
	.long cold - . - 4
	.endr
	.cfi_endproc
	.size _PyEval_EvalFrameDefault, . - _PyEval_EvalFrameDefault

	.cfi_startproc
	nop
cold:
	ret
	.cfi_endproc

	.data
_PyRuntime:
PyCode_Type:
Py_Version:
	.long 0x030b0000
