/* The functions of libcoreclr.so that are known by their messages. */
	.text
	.cfi_startproc
	lea stop_message(%rip), %rcx
	.skip 32, 0x90
	.cfi_endproc

begin:
	.cfi_startproc
	lea begin_message(%rip), %rcx
	.cfi_endproc

	.cfi_startproc
	call begin
	.skip 32, 0x90
	.cfi_endproc

stop_message:
	.string "RareDisablePreemptiveGC: entering."
begin_message:
	.string "{ =========== BEGINGC"
