/*
 * An id is 96 bits in URL-safe base 64. Prometheus servers keep them, so the layouts below never
 * change: a new one takes a new kind. The fields, from the highest bit:
 *
 *	a window  kind:3  its middle, in 10 ms:39  type and reason:14  CPU or cgroup hash:32 check:8
 *	a stall   kind:3  its end, in us:52        tid:22              duration, modulo:11 check:8
 *	a cause   the same of its stall, but the last 11 bits are duration, modulo:8 and its index:3
 *
 * The check tells a mistyped id from one whose window holds no sample for it.
 */
#include "exporter/model/id.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/model/event_facts.h"
#include "exporter/model/reason.h"

enum kind {
	KIND_HOST = 1,
	KIND_CPU,
	KIND_SUBTREE,
	KIND_CGROUP,
	KIND_STALL,
	KIND_CAUSE
};

#define KIND_BITS 3
#define TICK_BITS 39
#define TYPE_BITS 14
#define SUBJECT_BITS 32
#define END_BITS 52
#define TID_BITS 22
#define DURATION_BITS 11
#define CAUSE_BITS 3
#define CHECK_BITS 8
#define DIGIT_BITS 6
#define DIGITS 16

G_STATIC_ASSERT(EVENT_MAX_SHOWN_CAUSES == 1 << CAUSE_BITS);

#define TICK_NS (10 * NS_PER_MS)

/*
 * The check bits make the id a multiple of this prime, so a change to any one character is
 * detected.
 */
#define CHECK_PRIME 251

/* A type code below this is 16 * (an index into fixed_types) + (0, or 1 + the reason). */
#define FIRST_HASHED_CODE 256
#define REASON_CODES 16
G_STATIC_ASSERT(REASON_COUNT < REASON_CODES);

static const char *const fixed_types[] = { "cpu", "offcpu", "lock", "wall" };
#define DEFAULT_TYPE (fixed_types[0])
#define STALL_TYPE (fixed_types[1])

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

typedef unsigned __int128 bits_t;

static void push(bits_t *bits, unsigned int width, uint64_t value)
{
	*bits = *bits << width | (value & ((UINT64_C(1) << width) - 1));
}

static uint64_t pop(bits_t *bits, unsigned int width)
{
	uint64_t value = *bits & ((UINT64_C(1) << width) - 1);

	*bits >>= width;
	return value;
}

static struct profile_id encode(bits_t bits)
{
	struct profile_id id = {};

	push(&bits, CHECK_BITS, CHECK_PRIME - (bits << CHECK_BITS) % CHECK_PRIME);
	for (int i = DIGITS - 1; i >= 0; i--)
		id.text[i] = digits[pop(&bits, DIGIT_BITS)];
	return id;
}

static int decode(const char *text, bits_t *ret)
{
	if (strlen(text) != DIGITS || strspn(text, digits) != DIGITS)
		return -EINVAL;
	*ret = 0;
	for (int i = 0; i < DIGITS; i++)
		push(ret, DIGIT_BITS, strchr(digits, text[i]) - digits);
	if (*ret % CHECK_PRIME != 0)
		return -EINVAL;
	pop(ret, CHECK_BITS);
	return 0;
}

uint32_t profile_id_type_code(const char *type)
{
	for (size_t i = 0; i < G_N_ELEMENTS(fixed_types); i++)
		if (g_str_equal(type, fixed_types[i]))
			return i * REASON_CODES;
	return FIRST_HASHED_CODE + text_hash(type) % ((1 << TYPE_BITS) - FIRST_HASHED_CODE);
}

uint32_t profile_id_cgroup_hash(const char *path)
{
	/* Samples hold the path as valid UTF-8, and a link may not. */
	g_autofree char *valid = g_utf8_make_valid(path, -1);
	uint64_t hash = text_hash(valid);

	return hash ^ hash >> 32;
}

struct profile_id profile_id_of_window(const struct window *window, const struct profile_link *link)
{
	int64_t middle_ns = window->start_ns + (window->end_ns - window->start_ns) / 2;
	uint32_t code = profile_id_type_code(link->type ?: DEFAULT_TYPE);
	uint32_t subject = 0;
	bits_t bits = KIND_HOST;

	if (link->one_cpu) {
		bits = KIND_CPU;
		subject = link->cpu;
	} else if (link->cgroup) {
		bits = link->own_tasks ? KIND_CGROUP : KIND_SUBTREE;
		subject = profile_id_cgroup_hash(link->cgroup);
	}
	if (link->reason && code < FIRST_HASHED_CODE)
		code += MAX(reason_parse(link->reason) + 1, 0);

	push(&bits, TICK_BITS, middle_ns / TICK_NS);
	push(&bits, TYPE_BITS, code);
	push(&bits, SUBJECT_BITS, subject);
	return encode(bits);
}

struct profile_id profile_id_of_stall(const struct event *stall)
{
	bits_t bits = KIND_STALL;

	push(&bits, END_BITS, stall->end_ns / NS_PER_US);
	push(&bits, TID_BITS, stall->tid);
	push(&bits, DURATION_BITS, stall->duration_ns);
	return encode(bits);
}

struct profile_id profile_id_of_cause(const struct event *stall, unsigned int index)
{
	bits_t bits = KIND_CAUSE;

	push(&bits, END_BITS, stall->end_ns / NS_PER_US);
	push(&bits, TID_BITS, stall->tid);
	push(&bits, DURATION_BITS - CAUSE_BITS, stall->duration_ns);
	push(&bits, CAUSE_BITS, index);
	return encode(bits);
}

static int parse_type(uint32_t code, struct profile_id_meaning *ret)
{
	uint32_t type = code / REASON_CODES, reason = code % REASON_CODES;

	ret->hashes.type_code = code;
	if (code >= FIRST_HASHED_CODE)
		return 0;
	if (type >= G_N_ELEMENTS(fixed_types) || reason > REASON_COUNT)
		return -EINVAL;
	ret->type = fixed_types[type];
	ret->reason = reason ? reason_name(reason - 1) : NULL;
	return 0;
}

static int parse_window(bits_t bits, struct profile_id_meaning *ret)
{
	uint32_t subject = pop(&bits, SUBJECT_BITS);
	uint32_t code = pop(&bits, TYPE_BITS);
	int64_t time_ns = pop(&bits, TICK_BITS) * TICK_NS;
	enum kind kind = pop(&bits, KIND_BITS);

	ret->span = (struct span){ time_ns, time_ns + 1 };
	if (kind == KIND_CPU) {
		ret->has_cpu = true;
		ret->cpu = subject;
	} else if (kind == KIND_SUBTREE || kind == KIND_CGROUP) {
		ret->hashes.scope = kind == KIND_SUBTREE ? HASHED_SUBTREE : HASHED_CGROUP;
		ret->hashes.cgroup_hash = subject;
	} else if (kind != KIND_HOST) {
		return -EINVAL;
	}
	return parse_type(code, ret);
}

int profile_id_parse(const char *text, struct profile_id_meaning *ret)
{
	bits_t bits;

	*ret = (struct profile_id_meaning){};
	if (decode(text, &bits) < 0)
		return -EINVAL;

	enum kind kind = bits >> (END_BITS + TID_BITS + DURATION_BITS);

	if (kind != KIND_STALL && kind != KIND_CAUSE)
		return parse_window(bits, ret);

	ret->is_cause = kind == KIND_CAUSE;
	ret->cause = pop(&bits, CAUSE_BITS);
	pop(&bits, DURATION_BITS - CAUSE_BITS);
	ret->tid = pop(&bits, TID_BITS);
	ret->is_stall = true;
	ret->span.from_ns = pop(&bits, END_BITS) * NS_PER_US;
	ret->span.to_ns = ret->span.from_ns + NS_PER_US;
	ret->type = STALL_TYPE;
	return 0;
}
