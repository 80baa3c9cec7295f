/* Go's type descriptors, which a worker reads, and its goroutines, which the daemon does. */
#include <sys/mman.h>

#include "exporter/runtimes/go/go_heap.h"
#include "exporter/runtimes/go/go_process.h"
#include "exporter/runtimes/go/go_types.h"
#include "tests/fuzz/fuzz.h"

#define TYPES_ADDRESS 0x1000
#define TEXT_ADDRESS 0xf000
#define ROUTINE_BYTES 0x100
#define MEMORY_BYTES 0x20000
#define MAX_LOOKS 32

FUZZ(go_types)
{
	struct image image = {
		.n_segments = 1,
		.segments = { { .bytes = { input.bytes, input.size, .address = TYPES_ADDRESS } } }
	};
	uint16_t offset;
	const struct go_field fields[] = { { "runtime.g", "stack", &offset },
					   { "runtime.g", "goid", &offset } };

	for (int is_old = 0; is_old < 2; is_old++)
		go_types_find_fields(&(struct pclntab){ .types = TYPES_ADDRESS, .is_1_18 = is_old },
				     &image, fields, G_N_ELEMENTS(fields));
}

static GBytes *layout_new(void)
{
	struct goroutine_layout layout = {
		.text = { TEXT_ADDRESS, TEXT_ADDRESS + 0x1000 },
		.allgs = 0x10,
		.allp = 0x20,
		.semtable = 0x1000,
		.pause_ns = 0xa000,
		.g = { 0, 16, 24, 32, 40, 48, 56, 64, 72, 80, 96 },
		.p = { 0, 8, 0x810, 0x820 },
		.sudog = { 0, 8, 16, 24 },
		.net_fd = { 0, 8, 16 },
	};

	for (uint64_t i = 0; i < ROUTINES; i++)
		layout.routines[i] = (struct go_range){ TEXT_ADDRESS + i * ROUTINE_BYTES,
							TEXT_ADDRESS + (i + 1) * ROUTINE_BYTES };
	return g_bytes_new(&layout, sizeof(layout));
}

/* Gives each site the next verdict in turn, as its reader might. */
static void check_log(struct wait_log *log, int64_t elapsed_ns, unsigned int verdict)
{
	uint64_t n_lost;
	g_autoptr(GArray) reports = wait_log_take(log, 0, &n_lost);

	for (guint i = 0; i < reports->len; i++) {
		const struct site_report *report = &g_array_index(reports, struct site_report, i);
		const struct site_stack *stack = wait_site_stack(report->site);

		g_assert_true(stack->n_frames >= 1 && stack->n_frames <= SITE_MAX_FRAMES);
		g_assert_cmpuint(wait_site_n_waiting(report->site), <=, MEMORY_BYTES);
		g_assert_cmpint(report->longest.end_ns, >=, report->longest.start_ns);
		g_assert_cmpint(report->oldest.end_ns - report->oldest.start_ns, <=, elapsed_ns);
		g_assert_cmpuint(report->longest.n_suspects, <=, MAX_SUSPECTS);
		wait_site_set_verdict(report->site, (SITE_IS_ACTIVE + verdict + i) % 4);
	}
}

/* The input is pairs of 16-bit numbers: a word of memory and its new value, or else a look. */
FUZZ(goroutines)
{
	AUTO_CLOSE int fd = memfd_create("memory", MFD_CLOEXEC);
	g_autoptr(GBytes) layout = layout_new();
	gssize size_bytes = 0;
	int64_t now_ns = LOOK_INTERVAL_NS;
	struct wait_log *log = wait_log_new(now_ns, &size_bytes);
	unsigned int n_looks = 0;
	uint16_t step[2];

	g_assert_true(ftruncate(fd, MEMORY_BYTES) == 0);

	void *state = goroutines.attach(layout, "f000-10000 r-xp 00000000 00:00 1 /a\n", fd, log);

	g_assert_nonnull(state);
	for (size_t at = 0; at + sizeof(step) <= input.size && n_looks < MAX_LOOKS;
	     at += sizeof(step)) {
		memcpy(step, input.bytes + at, sizeof(step));
		if (step[0] < MEMORY_BYTES / sizeof(uint64_t)) {
			g_assert_true(pwrite(fd, &(uint64_t){ step[1] }, sizeof(uint64_t),
					     step[0] * sizeof(uint64_t)) > 0);
			continue;
		}

		struct look look = { now_ns += LOOK_INTERVAL_NS, step[1] & 1, !(step[1] & 2),
				     .spare_pages = step[1] >> 8 };

		n_looks++;
		g_assert_true(goroutines.look(state, &look));
		if (!look.is_follow_up)
			wait_log_advance(log, now_ns);
		if (step[1] & 4)
			check_log(log, now_ns, step[1] >> 3);
	}
	check_log(log, now_ns, 0);
	goroutines.detach(state);
	wait_log_free(log, NULL);
	g_assert_cmpint(size_bytes, ==, 0);
}

/* The input is an ELF file. */
FUZZ(go_layout)
{
	g_autofree char *image = g_memdup2(input.bytes, input.size);
	struct elf_file file = { .image = image, .size_bytes = input.size };
	g_autoptr(GBytes) layout = NULL;
	struct error err = {};

	elf_version(EV_CURRENT);
	file.elf = image ? elf_memory(image, input.size) : NULL;
	if (file.elf && !refused(goroutine_layout_describe(&file, &layout, &err), &err) && layout)
		g_assert_true(goroutine_layout_is_sound(g_bytes_get_data(layout, NULL)));
	if (file.elf)
		go_heap_layout_find(&file);
	elf_end(file.elf);
}

/* The input is a process's memory, in 16-bit words that each stand for a 64-bit one. */
FUZZ(go_heap)
{
	AUTO_CLOSE int fd = memfd_create("memory", MFD_CLOEXEC);
	struct go_heap heap = { { { 0x100, 0x200 }, 0x1000, .buckets = 8 }, .memory_fd = fd };
	g_autoptr(GArray) buckets = g_array_new(false, false, sizeof(struct go_bucket));
	g_autofree uint64_t *words = g_new0(uint64_t, input.size / 2 + 1);
	uint64_t offsets[GO_HEAP_MAX_FRAMES];

	for (size_t i = 0; i < input.size / 2; i++)
		words[i] = (int16_t)(input.bytes[2 * i] | input.bytes[2 * i + 1] << 8);
	g_assert_true(write(fd, words, input.size / 2 * sizeof(*words)) >= 0);
	if (go_heap_read(&heap, buckets) < 0)
		return;
	for (guint i = 0; i < buckets->len; i++) {
		const struct go_bucket *bucket = &g_array_index(buckets, struct go_bucket, i);

		g_assert_true(bucket->n_held <= bucket->n_allocated && bucket->scale >= 1);
		for (size_t n = go_heap_read_stack(&heap, bucket, offsets); n--;)
			g_assert_cmpuint(offsets[n] - heap.layout.text_offset, <, 0x100);
	}
}
