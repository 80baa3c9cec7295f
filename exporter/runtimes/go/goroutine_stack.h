/* Reads one goroutine, and walks its stack if it waits. Go on x86-64 always has frame pointers. */
#pragma once

#include "exporter/runtimes/go/go_process.h"

/* How much of a runtime.g the next function needs. */
static inline size_t goroutine_view_bytes(const struct go_process *process)
{
	return process->layout.g.startpc + sizeof(uint64_t);
}

struct goroutine_view goroutine_view_parse(const struct go_process *process, uint64_t address,
					   const uint8_t *bytes);
bool goroutine_view_read(struct go_process *process, uint64_t address, struct goroutine_view *ret);

/* The result has no site if the goroutine has woken meanwhile. */
struct sighting goroutine_stack_read(struct go_process *process, const struct goroutine_view *view);

/* Writes the address of the other end of a net.netFD, or leaves `ret` alone. */
void goroutine_socket_peer(struct go_process *process, uint64_t socket, char ret[PEER_BYTES]);
