/* The assembly of shapes.c. None of it has call frame information. */
#pragma once

/* Counts down with the frame pointer's register, then calls `then` on a realigned stack. */
void spin_without_cfi(long turns, void (*then)(void));

/*
 * Code to copy, as a JIT compiler would write it, with a frame pointer. It takes the arguments
 * above, and goes on for as long as the flag that its third argument points to is set.
 */
extern const char generated_code[], generated_code_end[];

/* The same without a frame pointer, which it leaves as its caller had it. It runs once. */
extern const char stub_code[], stub_code_end[];

#ifdef __aarch64__

#define CALLEE_SAVED "x19", "x28"

__asm__(".pushsection .text\n"
	".balign 16\n"
	".globl spin_without_cfi\n"
	".type spin_without_cfi, %function\n"
	"spin_without_cfi:\n"
	"	stp x19, x30, [sp, #-32]!\n"
	"	str x29, [sp, #16]\n"
	"	sub sp, sp, #208\n"
	"	mov x29, x0\n"
	"1:	subs x29, x29, #1\n"
	"	b.ne 1b\n"
	"	mov x19, sp\n"
	"	and sp, x19, #-64\n"
	"	blr x1\n"
	"	mov sp, x19\n"
	"	add sp, sp, #208\n"
	"	ldr x29, [sp, #16]\n"
	"	ldp x19, x30, [sp], #32\n"
	"	ret\n"
	".size spin_without_cfi, . - spin_without_cfi\n"
	".section .rodata\n"
	".balign 4\n"
	".globl generated_code, generated_code_end\n"
	"generated_code:\n"
	"	stp x29, x30, [sp, #-48]!\n"
	"	mov x29, sp\n"
	"	stp x0, x1, [sp, #16]\n"
	"	str x2, [sp, #32]\n"
	"1:	ldp x0, x1, [sp, #16]\n"
	"2:	subs x0, x0, #1\n"
	"	b.ne 2b\n"
	"	blr x1\n"
	"	ldr x2, [sp, #32]\n"
	"	ldrb w2, [x2]\n"
	"	cbnz w2, 1b\n"
	"	ldp x29, x30, [sp], #48\n"
	"	ret\n"
	"generated_code_end:\n"
	".globl stub_code, stub_code_end\n"
	"stub_code:\n"
	"	sub sp, sp, #48\n"
	"	stp x19, x30, [sp, #16]\n"
	"	mov x19, x0\n"
	"1:	cbz x19, 2f\n"
	"	sub x19, x19, #1\n"
	"	b 1b\n"
	"2:	blr x1\n"
	"	ldp x19, x30, [sp, #16]\n"
	"	add sp, sp, #48\n"
	"	ret\n"
	"stub_code_end:\n"
	".popsection\n");

#else

#define CALLEE_SAVED "rbx", "rbp"

__asm__(".pushsection .text\n"
	".balign 16\n"
	".globl spin_without_cfi\n"
	".type spin_without_cfi, @function\n"
	"spin_without_cfi:\n"
	"	push %rbx\n"
	"	push %rbp\n"
	"	sub $200, %rsp\n"
	"	mov %rdi, %rbp\n"
	"1:	dec %rbp\n"
	"	jnz 1b\n"
	"	mov %rsp, %rbx\n"
	"	and $-64, %rsp\n"
	"	call *%rsi\n"
	"	lea 200(%rbx), %rsp\n"
	"	pop %rbp\n"
	"	pop %rbx\n"
	"	ret\n"
	".size spin_without_cfi, . - spin_without_cfi\n"
	".section .rodata\n"
	".globl generated_code, generated_code_end\n"
	"generated_code:\n"
	"	push %rbp\n"
	"	mov %rsp, %rbp\n"
	"	push %rdi\n"
	"	push %rsi\n"
	"	push %rdx\n"
	"	push %rdx\n"
	"1:	mov -8(%rbp), %rax\n"
	"2:	dec %rax\n"
	"	jnz 2b\n"
	"	call *-16(%rbp)\n"
	"	mov -24(%rbp), %rax\n"
	"	cmpb $0, (%rax)\n"
	"	jne 1b\n"
	"	leave\n"
	"	ret\n"
	"generated_code_end:\n"
	".globl stub_code, stub_code_end\n"
	"stub_code:\n"
	"	push %rbx\n"
	"	sub $400, %rsp\n"
	"	mov %rdi, %rbx\n"
	"1:	test %rbx, %rbx\n"
	"	jz 2f\n"
	"	dec %rbx\n"
	"	jmp 1b\n"
	"2:	call *%rsi\n"
	"	add $400, %rsp\n"
	"	pop %rbx\n"
	"	ret\n"
	"stub_code_end:\n"
	".popsection\n");

#endif
