/* Reads `MINOR FIRST_LINE xTABLE_IN_HEX N`, and prints the line of each of N instructions. */
#include <glib.h>
#include <stdio.h>

#include "exporter/runtimes/python/python_lines.h"

int main(void)
{
	static struct python_code code;
	static char table[2 * PYTHON_LINES_BYTES + 2];
	int n_instructions;

	while (scanf("%hu %d %16385s %d", &code.minor, &code.first_line, table, &n_instructions) ==
	       4) {
		code.size_bytes[PYTHON_LINES] = strlen(table) / 2;
		for (size_t i = 0; i < code.size_bytes[PYTHON_LINES]; i++)
			code.bytes[i] = g_ascii_xdigit_value(table[2 * i + 1]) << 4 |
					g_ascii_xdigit_value(table[2 * i + 2]);
		for (int64_t i = 0; i < n_instructions; i++)
			printf("%u ", python_line(&code, code.minor == 10 ? i : 2 * i));
		putchar('\n');
	}
	return 0;
}
