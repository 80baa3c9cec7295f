/* The least assembly that has a plain method, N.A.f, and a generic one in a nested type, N.A.B.g. */
#define SPAN(name) .long name - start, name##_end - name

start:
	.org 0x3c
	.long pe - start
pe:	.short 0x4550, 0, 0x8664 ^ 0x7b79, 1
	.org pe + 20
	.short sections - pe - 24
	.org pe + 248
	SPAN(cli)
sections:
	.long 0, 0, 0, 0, end - start, 0, 0, 0, 0, 0

cli:	.org cli + 8
	SPAN(metadata)
	.org cli + 64
	SPAN(header)
cli_end:

header:	.long 0x525452, 9, 0, 3
	.long 102; SPAN(pieces)
	.long 103; SPAN(plain)
	.long 109; SPAN(generic)
header_end:

	/* The second is a handler of the first. */
pieces:	.long code - start, code + 16 - start, 0
	.long code + 16 - start, code + 32 - start, 0
	.long code + 32 - start, end - start, 0
pieces_end:

	/* Two methods in one block, of which the first has code. */
plain:	.byte 2 * 4 * 2, 1, 1 * 2, 0, 0
plain_end:

	/* One bucket. The method is the second of B<int[,], void (*)(__Canon)>, with <string>. */
generic:
	.byte 0, 2, 4, 0, 1 * 2
	.byte 0x44, 0x15, 0x12, 2 * 4, 2, 0x14, 0x08, 2, 0, 0, 0x1b, 0, 1, 0x01, 0x3e
	.byte 2, 1, 0x0e, 2 * 2 * 2
generic_end:

metadata:
	.long 0x424a5342, 0, 0, 0
	.short 0, 2
	.long tables - metadata, strings - tables
	.ascii "#~\0\0"
	.long strings - metadata, metadata_end - strings
	.ascii "#Strings\0\0\0\0"
tables:	.quad 0, 1 << 2 | 1 << 6 | 1 << 0x29, 0
	.long 2, 2, 1
	.short 0, 0, 3, 1, 0, 1, 1
	.short 0, 0, 5, 0, 0, 1, 2
	.short 0, 0, 0, 0, 7, 0, 1
	.short 0, 0, 0, 0, 9, 0, 1
	.short 2, 1
strings:
	.ascii "\0N\0A\0B\0f\0g\0"
metadata_end:

	.balign 16
code:	.skip 48
end:
