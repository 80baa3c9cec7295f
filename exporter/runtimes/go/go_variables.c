#include "exporter/runtimes/go/go_variables.h"

#include "exporter/unwind/instruction.h"

#define MAX_ROUTINE_BYTES 16384

GArray *go_list_variables(const struct go_program *program, struct go_range routine, uint8_t opcode)
{
	struct go_range all = { program->table.variables_start, program->table.variables_end };
	struct reader rest = image_at(&program->image, routine.start);
	struct reader code =
		reader_take(&rest, MIN(routine.end - routine.start, MAX_ROUTINE_BYTES));
	GArray *addresses = g_array_new(false, false, sizeof(uint64_t));

	while (code.left) {
		struct reader bytes = code;
		/* REX.W, the opcode, and a ModRM that is relative to the next instruction. */
		bool matches = (reader_byte(&bytes) & 0xf8) == 0x48 &&
			       reader_byte(&bytes) == opcode && (reader_byte(&bytes) & 0xc7) == 5;
		uint64_t address = reader_signed(&bytes, 4);

		instruction_read(&program->image.machine, &code);
		address += code.address;
		if (matches && go_range_has(all, address))
			g_array_append_val(addresses, address);
	}
	return addresses;
}

bool go_find_text(const struct go_program *program, struct go_range *ret, uint64_t *ret_offset)
{
	const struct pclntab *table = &program->table;

	*ret = (struct go_range){ pclntab_function_start(table, 0),
				  pclntab_function_start(table, table->n_functions) };
	for (size_t i = 0; i < program->image.n_segments; i++) {
		const struct segment *segment = &program->image.segments[i];

		if (ret->start - segment->bytes.address < segment->bytes.left) {
			*ret_offset = segment->offset + ret->start - segment->bytes.address;
			return true;
		}
	}
	return false;
}
