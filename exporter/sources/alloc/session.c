#include "exporter/sources/alloc/session.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "exporter/metrics/host.h"
#include "exporter/probes/iterator_reading.h"
#include "exporter/probes/map_reading.h"
#include "exporter/sources/alloc/holdings.h"
#include "exporter/sources/alloc/prober.h"
#include "exporter/sources/alloc/warden.h"
#include "exporter/sources/pod_labels.h"

#include "bpf/alloc/alloc.skel.h"

#define WHAT "the probes for allocations"

/* On each CPU, and for type=inuse in each class of sizes. A leak can be a hundredth of the calls.
 */
#define ALLOC_HZ 100
#define INUSE_HZ 2000
#define BUDGET_PER_HZ 3 /* see bpf/shared/weighted_sampler.bpf.h */

/* By default, what was allocated in the last tenth of the time may still be work in flight. */
#define YOUNG_SHARE 10

struct session {
	struct session_options options;
	struct request_terms terms;
	struct selection selection;
	struct alloc_bpf *skeleton;
	struct uprobes uprobes;
	struct warden *warden;
	struct prober *prober;
};

/* A process that passes the filters. */
struct target {
	uint32_t incarnation;
	struct labels *labels;
};

static void choose_programs(struct alloc_bpf *skeleton, bool follows_frees)
{
	bpf_program__set_autoload(skeleton->progs.sample_allocation, !follows_frees);
	bpf_program__set_autoload(skeleton->progs.follow_call, follows_frees);
	bpf_program__set_autoload(skeleton->progs.follow_return, follows_frees);
	bpf_map__set_autocreate(skeleton->maps.held_blocks, follows_frees);
	bpf_map__set_autocreate(skeleton->maps.held_sites, follows_frees);
	bpf_map__set_autocreate(skeleton->maps.region_changes, follows_frees);
}

static int load(struct session *session, struct error *err)
{
	const struct session_options *options = &session->options;
	struct alloc_bpf *skeleton = session->skeleton = alloc_bpf__open();

	if (!skeleton)
		return probes_explain(err, -errno, WHAT);
	if (uprobes_init(&session->uprobes, skeleton->obj,
			 collector_flag(options->host, "path.sysfs")) < 0)
		return error_set(err, -EOPNOTSUPP,
				 "cannot attach uprobes: the kernel needs CONFIG_UPROBE_EVENTS");

	int r = probes_share(options->probes, skeleton->obj, &skeleton->rodata->settings, err);

	if (r < 0)
		return r;
	/*
	 * This is safe even where access_kernel_problem() reports one, since a uprobe runs with no
	 * lock held.
	 */
	skeleton->rodata->settings.reads_user_memory = true;
	skeleton->rodata->type_id = options->type_id;
	skeleton->rodata->budget =
		(uint64_t)BUDGET_PER_HZ * (session->terms.hz		  ?:
						   options->follows_frees ? INUSE_HZ :
									    ALLOC_HZ);
	choose_programs(skeleton, options->follows_frees);
	r = alloc_bpf__load(skeleton) ?: alloc_bpf__attach(skeleton);
	return r < 0 ? probes_explain(err, r, WHAT) : 0;
}

static int start_warden(struct session *session, struct error *err)
{
	struct alloc_bpf *skeleton = session->skeleton;
	struct trap_cost *cost = session->options.trap_cost;

	if (!cost->stepped_ns &&
	    trap_cost_measure(&session->uprobes, bpf_program__fd(skeleton->progs.time_trap), cost,
			      err) < 0)
		return -EOPNOTSUPP;
	skeleton->bss->trap_ns[false] = cost->emulated_ns;
	skeleton->bss->trap_ns[true] = cost->stepped_ns;
	session->warden = warden_new(&(struct warden_options){
		&session->uprobes,
		bpf_map__fd(skeleton->maps.overheads),
		session->options.follows_frees ? bpf_map__fd(skeleton->maps.region_changes) : -1,
		&skeleton->bss->ended,
		session->terms.max_overhead_percent,
		session->terms.duration_ns,
	});
	return session->warden ? 0 : probes_explain(err, -errno, WHAT);
}

static struct labels *labels_of(const struct session *session, const struct origin *process,
				bool *has_fresh_names)
{
	g_autofree char *cgroup = cgroup_path_read(session->options.probes, process->cgroup_id);
	struct label_number pid = label_number(process->pid);
	AUTO(labels_unref)
	struct labels *labels = LABELS_NEW({ LABEL_CGROUP, cgroup }, { LABEL_COMM, process->comm },
					   { LABEL_PID, pid.text });

	return pod_labels_add(host_cgroup_names(session->options.host), labels, has_fresh_names);
}

static void target_free(gpointer target)
{
	labels_unref(((struct target *)target)->labels);
	g_free(target);
}

static GHashTable *targets_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, target_free);
}

/* Adds them by pid. The kernel lists the targets, so they are the same as for every other type. */
static int list_targets(const struct session *session, GHashTable *targets, GArray *pids)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(session->skeleton->links.list_targets));
	struct iterator_reading reading = { .fd = fd };
	bool has_fresh_names = false;
	struct alloc_target process;
	int r;

	while ((r = iterator_read(&reading, &process, sizeof(process))) > 0) {
		struct target target = { process.incarnation,
					 labels_of(session, &process.origin, &has_fresh_names) };

		if (!selection_has_process(&session->selection, target.labels)) {
			labels_unref(target.labels);
			continue;
		}
		g_hash_table_insert(targets, GUINT_TO_POINTER(process.origin.pid),
				    g_memdup2(&target, sizeof(target)));
		g_array_append_val(pids, process.origin.pid);
	}
	return r;
}

static int list_pids(void *session, GArray *pids)
{
	g_autoptr(GHashTable) targets = targets_new();

	return list_targets(session, targets, pids);
}

int session_new(const struct session_options *options, struct session **ret, struct error *err)
{
	struct session *session = *ret = g_new0(struct session, 1);

	session->options = *options;
	session->terms = *options->terms;
	session->selection = *options->terms->selection;
	if (!session->terms.max_overhead_percent)
		session->terms.max_overhead_percent = ALLOWANCE_DEFAULT_PERCENT;
	if (load(session, err) < 0 || start_warden(session, err) < 0)
		return -EOPNOTSUPP;

	const struct alloc_bpf *skeleton = session->skeleton;
	struct probing probing = { collector_flag(options->host, "path.procfs"), &session->uprobes,
				   bpf_program__fd(skeleton->progs.sample_allocation), -1 };

	if (options->follows_frees) {
		probing.call_fd = bpf_program__fd(skeleton->progs.follow_call);
		probing.return_fd = bpf_program__fd(skeleton->progs.follow_return);
	}
	session->prober = prober_new(&probing, list_pids, session);
	return 0;
}

void session_free(struct session *session)
{
	/* Detach first, so that a process which blocks the prober leaves no probes on the others.
	 */
	warden_free(session->warden);
	uprobes_close(&session->uprobes);
	prober_free(session->prober);
	alloc_bpf__destroy(session->skeleton);
	g_free(session);
}

int session_await(struct session *session, struct error *err)
{
	return prober_await(session->prober, err);
}

bool session_has_stopped(struct session *session)
{
	return warden_has_stopped(session->warden);
}

struct census {
	GHashTable *targets;
	GHashTable *unmapped; /* the set of the pids whose mappings do not count */
	struct holdings *holdings;
};

/* A process that has exited, or runs another program, holds nothing. */
static void count_block(void *context, const void *key, const void *block)
{
	const struct census *census = context;
	const struct place *place = key;
	const struct target *target =
		g_hash_table_lookup(census->targets, GUINT_TO_POINTER(place->pid));

	if (target && target->incarnation == place->incarnation)
		holdings_add(census->holdings, block);
}

static void count_region(void *census, const struct place *place, const struct held_block *block)
{
	if (!g_hash_table_contains(((struct census *)census)->unmapped,
				   GUINT_TO_POINTER(place->pid)))
		count_block(census, place, block);
}

static void count_held(struct session *session, const struct warden_report *report,
		       struct census census, struct window *window, GString *remark)
{
	int64_t to_monotonic_ns = clock_monotonic_ns() - clock_wall_ns();
	struct span span = { window->start_ns + to_monotonic_ns, window->end_ns + to_monotonic_ns };
	AUTO(holdings_free)
	struct holdings *holdings = census.holdings = holdings_new(
		window, span, report->end_ns,
		session->terms.min_age_ns >= 0 ? session->terms.min_age_ns :
						 (span.to_ns - span.from_ns) / YOUNG_SHARE);
	int r = map_read(&(struct map_reading){ bpf_map__fd(session->skeleton->maps.held_blocks),
						sizeof(struct place), sizeof(struct held_block),
						.take = count_block, .context = &census });

	if (r < 0)
		g_string_append_printf(remark, " Not all blocks could be read: %s.",
				       g_strerror(-r));
	regions_visit(report->regions, count_region, &census);
	holdings_fill(holdings, window);
	holdings_describe(holdings, remark);
	g_array_index(window->types, struct window_type, 0).lost += report->n_lost_regions;
}

static void add_heaps(const GArray *heaps, GHashTable *targets, struct window *window)
{
	for (guint i = 0; i < heaps->len; i++) {
		struct sample sample = g_array_index(heaps, struct sample, i);
		const struct target *target = g_hash_table_lookup(
			targets, GUINT_TO_POINTER(labels_get_number(sample.labels, LABEL_PID)));
		AUTO(labels_unref)
		struct labels *labels = target ? labels_with(target->labels, sample.labels->items,
							     sample.labels->count) :
						 NULL;

		sample.type = g_array_index(window->types, struct window_type, 0).name;
		sample.labels = labels;
		if (labels)
			samples_append(window->samples, &sample);
	}
}

/* With cgo, the runtime maps its heap through the C library, and that would count twice. */
static GHashTable *pids_of(const GArray *heaps)
{
	GHashTable *pids = g_hash_table_new(NULL, NULL);

	for (guint i = 0; heaps && i < heaps->len; i++)
		g_hash_table_add(
			pids, GUINT_TO_POINTER(labels_get_number(
				      g_array_index(heaps, struct sample, i).labels, LABEL_PID)));
	return pids;
}

static void describe_overhead(const struct session *session, const struct warden_report *report,
			      const struct window *window, GString *out)
{
	if (report->has_stopped_early)
		g_string_append_printf(
			out,
			"Stopped early, after %.3g of %.3g s, before the probes took over %u%% of a CPU from the processes; max_overhead= allows more. ",
			(double)(window->end_ns - window->start_ns) / NS_PER_SECOND,
			(double)session->terms.duration_ns / NS_PER_SECOND,
			session->terms.max_overhead_percent);
	if (report->overhead_ns)
		g_string_append_printf(out, "The probes cost %.3g s of CPU time in %.3g s. ",
				       (double)report->overhead_ns / NS_PER_SECOND,
				       (double)report->elapsed_ns / NS_PER_SECOND);
}

static char *finish(struct session *session, const struct warden_report *report,
		    struct window *window)
{
	g_autoptr(GHashTable) targets = targets_new();
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
	int r = list_targets(session, targets, pids);
	g_autoptr(GArray) heaps = prober_sample_heaps(session->prober);
	g_autoptr(GHashTable) go_pids = pids_of(heaps);
	g_autofree char *probed = prober_describe(session->prober);
	int64_t end_ns = report->end_ns + clock_wall_ns() - clock_monotonic_ns();
	GString *remark = g_string_new(NULL);

	window->end_ns = CLAMP(end_ns, window->start_ns + 1, window->end_ns);
	describe_overhead(session, report, window, remark);
	g_string_append(remark, probed);
	if (r < 0)
		g_string_append_printf(remark, " Not all processes could be listed: %s.",
				       g_strerror(-r));
	if (session->options.follows_frees)
		count_held(session, report, (struct census){ targets, go_pids, NULL }, window,
			   remark);
	if (heaps)
		add_heaps(heaps, targets, window);
	else
		g_string_append(remark, " Go's heaps were not read in time, and are left out.");
	return g_string_free(remark, false);
}

char *session_end(struct session *session, struct window *window)
{
	struct warden_report report = warden_end(session->warden);
	char *remark = window ? finish(session, &report, window) : NULL;

	prober_cancel(session->prober);
	return remark;
}
