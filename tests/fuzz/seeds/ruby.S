/* What marks a file as a stripped Ruby 3.4 for x86-64, whose other parts are found from its code. */
	.globl ruby_api_version, ruby_patchlevel, rb_iseq_eval, rb_id2str

	.text
rb_iseq_eval:
	.cfi_startproc
	jmp entry
	.cfi_endproc
	.size rb_iseq_eval, . - rb_iseq_eval

entry:
	.cfi_startproc
	call loop
	ret
	.cfi_endproc

loop:
	.cfi_startproc
	.rept 50
	jmp *%rax
	.endr
	.cfi_endproc

rb_id2str:
	.cfi_startproc
	lea context@tlsld(%rip), %rdi
	mov symbols(%rip), %eax
	ret
	.cfi_endproc
	.size rb_id2str, . - rb_id2str

	.data
	.balign 8
symbols:
	.quad 246, 0, 0
ruby_api_version:
	.long 3, 4
ruby_patchlevel:
	.long 0

	.section .tbss, "awT", @nobits
context:
	.zero 8
