#include "exporter/runtimes/go/goroutine_stack.h"

#include <arpa/inet.h>

/* Values of g.atomicstatus and g.waitreason, which no release has changed. */
#define STATUS_IDLE 0
#define STATUS_WAITING 4
#define STATUS_DEAD 6
#define STATUS_SCAN_BIT 0x1000
#define WAIT_REASON_ASSIST 1

/* Above a frame pointer are the caller's, the return address, and the first argument's home. */
#define FRAME_RETURN 8
#define FRAME_ARGUMENT 16

/* Counted from the root, these are the frames that change from one request to the next. */
#define CALL_FRAMES 4

struct goroutine_view goroutine_view_parse(const struct go_process *process, uint64_t address,
					   const uint8_t *bytes)
{
	const struct goroutine_layout *layout = &process->layout;
	uint32_t status = go_word(bytes, layout->g.status) & ~STATUS_SCAN_BIT;
	struct goroutine_view view = {
		.mark = { go_word(bytes, layout->g.goid), .state = GOROUTINE_RUNNING,
			  .n_stops = bytes[layout->g.tracking_seq] },
		.address = address,
		.stack_bottom = go_word(bytes, layout->g.stack),
		.stack_top = go_word(bytes, layout->g.stack + sizeof(uint64_t)),
		.sp = go_word(bytes, layout->g.sp),
		.pc = go_word(bytes, layout->g.pc) - process->bias,
		.bp = go_word(bytes, layout->g.bp),
		.next_free = go_word(bytes, layout->g.schedlink),
		.parent_goid = layout->g.parent_goid ? go_word(bytes, layout->g.parent_goid) : 0,
		.kind = go_word(bytes, layout->g.startpc) - process->bias,
		.wait_reason = bytes[layout->g.waitreason],
	};

	if (status == STATUS_IDLE || status == STATUS_DEAD)
		view.mark.state = GOROUTINE_DEAD;
	/* The runtime also calls a goroutine waiting while it is preempted, or on a system stack.
	 */
	else if (status == STATUS_WAITING &&
		 go_range_has(layout->routines[ROUTINE_GOPARK], view.pc))
		view.mark.state = GOROUTINE_PARKED;
	else if (status == STATUS_WAITING && view.wait_reason == WAIT_REASON_ASSIST)
		view.mark.state = GOROUTINE_ASSISTING;
	if (goroutine_mark_waits(view.mark))
		view.mark.depth = view.stack_top - view.sp;
	return view;
}

bool goroutine_view_read(struct go_process *process, uint64_t address, struct goroutine_view *ret)
{
	uint8_t bytes[G_MAX_BYTES];

	if (!go_read(process, address, bytes, goroutine_view_bytes(process)))
		return false;
	*ret = goroutine_view_parse(process, address, bytes);
	return true;
}

struct stack_copy {
	uint64_t address;
	size_t size_bytes;
	uint8_t *bytes;
};

static bool copy_has(const struct stack_copy *copy, uint64_t address, size_t size_bytes)
{
	return address - copy->address < copy->size_bytes &&
	       address - copy->address + size_bytes <= copy->size_bytes;
}

static uint64_t copy_word(const struct stack_copy *copy, uint64_t address)
{
	return copy_has(copy, address, sizeof(uint64_t)) ?
		       go_word(copy->bytes, address - copy->address) :
		       0;
}

/* Never 0. A collision only makes two waits of one goroutine look like one. */
static uint32_t hash_from(const struct stack_copy *copy, uint64_t address)
{
	uint64_t hash = 0;

	for (; copy_has(copy, address, sizeof(uint64_t)); address += sizeof(uint64_t))
		hash = (hash ^ hash >> 32 ^ copy_word(copy, address)) * 0x9e3779b97f4a7c15;
	return hash >> 32 | 1;
}

/*
 * To be fair to its waiters, a mutex has each note the monotonic time when it first has to wait.
 * Any other time in that frame is left over from an earlier call, so we take the latest.
 */
static int64_t find_stamp(const struct stack_copy *copy, uint64_t from, uint64_t to)
{
	uint64_t now_ns = clock_monotonic_ns(), latest_ns = 0;

	for (; from < to; from += sizeof(uint64_t))
		if (copy_word(copy, from) <= now_ns)
			latest_ns = MAX(latest_ns, copy_word(copy, from));
	return latest_ns;
}

/* `pc` is in the function whose frame goes from `callee_bp` up to `bp`. */
static void note_frame(const struct go_process *process, const struct stack_copy *copy, uint64_t pc,
		       uint64_t callee_bp, uint64_t bp, struct sighting *sighting)
{
	const struct go_range *routines = process->layout.routines;

	/* Both still need their first argument after the wait, so it is in its home. */
	if (go_range_has(routines[ROUTINE_SEMACQUIRE], pc)) {
		sighting->semaphore = copy_word(copy, bp + FRAME_ARGUMENT);
	} else if (go_range_has(routines[ROUTINE_READ_SOCKET], pc)) {
		sighting->socket = copy_word(copy, bp + FRAME_ARGUMENT);
	} else if (go_range_has(routines[ROUTINE_LOCK_MUTEX], pc)) {
		sighting->is_at_mutex = true;
		sighting->stamp_ns = find_stamp(copy, callee_bp + FRAME_ARGUMENT, bp);
	}
}

static enum unwind_status walk(const struct go_process *process, const struct goroutine_view *view,
			       const struct stack_copy *copy, struct site_stack *stack,
			       struct sighting *sighting)
{
	const struct goroutine_layout *layout = &process->layout;
	/* An assist runs on its thread's stack, and the goroutine's own ends at the call of it. */
	uint64_t pc = view->mark.state == GOROUTINE_PARKED ? view->pc - 1 :
							     layout->routines[ROUTINE_ASSIST].start;
	uint64_t frame_pointers[SITE_MAX_FRAMES], bp = view->bp, callee_bp = bp;

	while (stack->n_frames < SITE_MAX_FRAMES) {
		if (!go_range_has(layout->text, pc))
			return UNWIND_BROKEN;
		frame_pointers[stack->n_frames] = callee_bp;
		stack->offsets[stack->n_frames++] = go_code_offset(process, pc);
		if (go_range_has(layout->routines[ROUTINE_GOEXIT], pc)) {
			sighting->call_hash = hash_from(
				copy,
				frame_pointers[MAX(stack->n_frames, CALL_FRAMES) - CALL_FRAMES]);
			return UNWIND_COMPLETE;
		}
		if (bp < callee_bp || bp >= view->stack_top)
			return UNWIND_BROKEN;
		if (!copy_has(copy, bp, FRAME_ARGUMENT))
			break;
		note_frame(process, copy, pc, callee_bp, bp, sighting);
		pc = copy_word(copy, bp + FRAME_RETURN) - process->bias - 1;
		callee_bp = bp;
		bp = copy_word(copy, bp);
	}
	return UNWIND_TRUNCATED;
}

/* Only a socket that the program has dialed counts as connected. */
static enum socket_side read_side(struct go_process *process, uint64_t socket)
{
	const struct goroutine_layout *layout = &process->layout;
	uint8_t bytes[NET_FD_MAX_BYTES] = {};

	if (!socket || !go_read(process, socket, bytes, layout->net_fd.is_connected + 1))
		return SOCKET_NONE;

	uint64_t family = go_word(bytes, layout->net_fd.family);

	if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
		return SOCKET_NONE;
	return bytes[layout->net_fd.is_connected] ? SOCKET_DIALED : SOCKET_ACCEPTED;
}

struct sighting goroutine_stack_read(struct go_process *process, const struct goroutine_view *view)
{
	struct stack_copy copy;
	struct site_stack stack;
	struct sighting sighting = { .is_own = true };
	struct goroutine_view again;

	copy.address = MIN(view->sp, view->bp);
	copy.size_bytes = MIN(view->stack_top - copy.address, MAX_STACK_BYTES);
	/* An array of the largest size would have all its pages probed at each call. */
	copy.bytes = g_alloca(copy.size_bytes + 1);
	if (copy.address < view->stack_bottom || copy.address >= view->stack_top ||
	    !go_read(process, copy.address, copy.bytes, copy.size_bytes) ||
	    !goroutine_view_read(process, view->address, &again) ||
	    !goroutine_mark_equal(again.mark, view->mark) || again.stack_top != view->stack_top)
		return (struct sighting){};

	stack.kind = view->kind;
	stack.n_frames = 0;
	stack.status = walk(process, view, &copy, &stack, &sighting);
	stack.side = read_side(process, sighting.socket);
	sighting.hash = hash_from(&copy, copy.address);
	sighting.site = stack.n_frames ? wait_log_site(process->log, &stack) : NULL;
	return sighting;
}

void goroutine_socket_peer(struct go_process *process, uint64_t socket, char ret[PEER_BYTES])
{
	const struct goroutine_layout *layout = &process->layout;
	uint8_t bytes[NET_FD_MAX_BYTES] = {};
	struct {
		uint64_t ip, length, capacity, port;
	} address; /* net.TCPAddr and net.UDPAddr both begin like this */
	struct in6_addr ip = {};
	char text[INET6_ADDRSTRLEN];

	if (!go_read(process, socket, bytes, layout->net_fd.raddr + 2 * sizeof(uint64_t)) ||
	    go_word(bytes, layout->net_fd.family) == AF_UNIX ||
	    !go_read(process, go_word(bytes, layout->net_fd.raddr + sizeof(uint64_t)), &address,
		     sizeof(address)) ||
	    (address.length != sizeof(struct in_addr) && address.length != sizeof(ip)) ||
	    address.port > UINT16_MAX ||
	    !go_read(process, address.ip, ip.s6_addr + sizeof(ip) - address.length, address.length))
		return;
	if (address.length != sizeof(ip) || IN6_IS_ADDR_V4MAPPED(&ip))
		g_snprintf(ret, PEER_BYTES, "%s:%u",
			   inet_ntop(AF_INET, &ip.s6_addr[12], text, sizeof(text)),
			   (unsigned int)address.port);
	else
		g_snprintf(ret, PEER_BYTES, "[%s]:%u", inet_ntop(AF_INET6, &ip, text, sizeof(text)),
			   (unsigned int)address.port);
}
