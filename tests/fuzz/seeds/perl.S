/* What marks a file as Perl 5.36 with threads. */
	.globl Perl_runops_standard, Perl_cxinc, PL_curinterp, PL_thr_key, PL_version
	.globl PL_bincompat_options

	.text
Perl_runops_standard:
Perl_cxinc:
#ifdef __aarch64__
	ldr x19, [x0, 224]
#else
	mov 224(%rdi), %r14
#endif
	ret
	.size Perl_runops_standard, . - Perl_runops_standard

	.data
PL_curinterp:
PL_thr_key:
PL_version:
PL_bincompat_options:
	.quad 36
	.size PL_version, 1
	.size PL_bincompat_options, 8
