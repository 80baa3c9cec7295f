/* What marks a file as a free-threaded CPython 3.14, with the offsets that are checked. */
#define OFFSET(place, value) .org _PyRuntime + place; .quad value

	.globl _PyEval_EvalFrameDefault, _PyRuntime, PyCode_Type

	.text
_PyEval_EvalFrameDefault:
	ret
	.size _PyEval_EvalFrameDefault, . - _PyEval_EvalFrameDefault

	.data
_PyRuntime:
	.ascii "xdebugpy"
	.quad 0x030e00f0, 1
	OFFSET(288, 78)
	OFFSET(384, 232)
	OFFSET(392, 224)
	OFFSET(600, 32)
	OFFSET(624, 48)
	OFFSET(632, 32)
	OFFSET(640, 56)
PyCode_Type:
	.skip 48
	.quad 232
