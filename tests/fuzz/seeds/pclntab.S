/*
 * The tables of a Go program, laid out as its linker does. The smallest real one is over 1 MB, in
 * which a fuzzer would seldom hit what matters. MAGIC chooses the layout of Go 1.18 or of 1.20.
 */
#define FUNCTIONS goexit, systemstack, morestack, clone, sigreturn, sigpanic, cgocallback, main
#define IS_1_18 (MAGIC == 0xfffffff0)

	.text
text:
	.irp name, FUNCTIONS
code_\name:
#ifdef __aarch64__
	ldr x6, [x4, 192]
	str x3, [x28, 96]
	mov sp, x3
	svc 0
	mov sp, x0
#else
	cmp 192(%rbx), %rax
	mov %rbx, %rsp
	syscall
	mov 56(%rax), %rsp
#endif
	ret
	.balign 32
	.endr
text_end:

	.section .go.buildinfo, "a"
	.byte 0

	.section .noptrdata, "aw"
	.balign 8
	.quad header, names
	.fill 20, 8
	.quad text
	.fill 15, 8
	.quad inline_tree, 0, inline_tree

	.section .gopclntab, "a"
header:
	.long MAGIC
	.byte 0, 0, 1, 8
	.quad 8, 1, 0
	.quad names - header, units - header, files - header, values - header, index - header
names:
	.irp name, FUNCTIONS
name_\name:
	.asciz "runtime.\name"
	.endr
units:
	.long 0
files:
	.asciz "main.go"

/* Pairs of a value's change, in zigzag form, and the bytes of code for which it holds. */
values:
	.byte 0
frame_sizes:
	.byte 2, 4, 48, 20, 47, 8, 0
zeros:
	.byte 2, 32, 0
inline_indexes:
	.byte 0, 8, 2, 8, 1, 16, 0

index:
	.irp name, FUNCTIONS
	.long code_\name - text, record_\name - index
	.endr
	.long text_end - text, 0
	.irp name, FUNCTIONS
record_\name:
	.long code_\name - text, name_\name - names, 0, 0
	.long frame_sizes - values, zeros - values, frame_sizes - values, 3, 0
#if !IS_1_18
	.long 0
#endif
	.byte 0, 2, 0, 4
	.long 0, 0, inline_indexes - values
	.long 0, 0, 0, 0
	.endr

inline_tree:
#if IS_1_18
	.long 0, 0
#endif
	.long 0, name_main - names, 4, 0
