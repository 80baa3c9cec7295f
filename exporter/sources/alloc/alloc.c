/*
 * Allocation profiles, from uprobes on the allocators of one request's processes. Nothing is loaded
 * until a request asks for it, and all is removed when that request ends.
 */
#include <bpf/bpf.h>
#include <errno.h>

#include "exporter/metrics/host.h"
#include "exporter/probes/iterator_reading.h"
#include "exporter/sources/alloc/prober.h"
#include "exporter/sources/pod_labels.h"
#include "exporter/sources/source.h"
#include "exporter/sources/types.h"

#include "bpf/alloc/alloc.skel.h"

#define WHAT "the probes for allocations"

#define USUAL_HZ 100
#define BUDGET_PER_HZ 3 /* see bpf/shared/weighted_sampler.bpf.h */

/* A session that is blocked on a process lingers with two threads, so their number is limited. */
#define MAX_SESSIONS 16
#define CLOSE_TIMEOUT_US (2 * G_TIME_SPAN_SECOND)

/* Tools know allocations by the names in Go's profiles. */
static const struct profile_type alloc_type = {
	.name = "alloc",
	.unit = UNIT_BYTES,
	.is_on_request = true,
	.value_name = "alloc_space",
	.objects_name = "alloc_objects",
};

/* The source's state. It lets one request at a time have probes. */
struct alloc_gate {
	const struct collector_host *host;
	struct probes *probes;
	unsigned int type_id;

	GMutex lock;
	GCond session_freed;
	bool taken;
	unsigned int n_sessions; /* with those that have ended, and are not yet freed */
};

struct alloc_session {
	struct alloc_gate *gate;
	struct selection selection;
	struct alloc_bpf *skeleton;
	struct uprobes uprobes;
	struct prober *prober;
};

static int alloc_open(struct source_context *context, void **ret_state, struct error *err)
{
	/* It has no flag of its own: --collector.profiler turns it on and off. */
	if (!source_is_recorded(context, &cpu_type))
		return error_set(err, -EOPNOTSUPP, "the profiler is off");

	struct alloc_gate *gate = g_new0(struct alloc_gate, 1);

	gate->host = source_host(context);
	gate->probes = stacks_probes(source_stacks(context));
	gate->type_id = source_add_type(context, &alloc_type);
	g_mutex_init(&gate->lock);
	g_cond_init(&gate->session_freed);
	*ret_state = gate;
	return 0;
}

static bool await_no_sessions(struct alloc_gate *gate)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&gate->lock);
	int64_t deadline_us = g_get_monotonic_time() + CLOSE_TIMEOUT_US;

	while (gate->n_sessions &&
	       g_cond_wait_until(&gate->session_freed, &gate->lock, deadline_us))
		;
	return !gate->n_sessions;
}

static void alloc_close(void *state)
{
	struct alloc_gate *gate = state;

	/* A blocked session may wake at any time, and must still find its gate. */
	if (!await_no_sessions(gate))
		return;
	g_cond_clear(&gate->session_freed);
	g_mutex_clear(&gate->lock);
	g_free(gate);
}

static int gate_take(struct alloc_gate *gate, struct error *err)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&gate->lock);

	if (gate->taken)
		return error_set(
			err, -EBUSY,
			"another request for type=alloc is running, and one is the limit: try again");
	if (gate->n_sessions == MAX_SESSIONS)
		return error_set(
			err, -EBUSY,
			"%d earlier requests for type=alloc still wait for their processes, which is the limit: end those whose file systems do not answer",
			MAX_SESSIONS);
	gate->taken = true;
	gate->n_sessions++;
	return 0;
}

static int load(struct alloc_session *session, unsigned int hz, struct error *err)
{
	const struct collector_host *host = session->gate->host;
	struct alloc_bpf *skeleton = session->skeleton = alloc_bpf__open();

	if (!skeleton)
		return probes_explain(err, -errno, WHAT);
	if (uprobes_init(&session->uprobes, skeleton->progs.sample_allocation,
			 collector_flag(host, "path.sysfs")) < 0)
		return error_set(err, -EOPNOTSUPP,
				 "cannot attach uprobes: the kernel needs CONFIG_UPROBE_EVENTS");

	int r = probes_share(session->gate->probes, skeleton->obj, &skeleton->rodata->settings,
			     err);

	if (r < 0)
		return r;
	/*
	 * This is safe even where access_kernel_problem() reports one, since a uprobe runs with no
	 * lock held.
	 */
	skeleton->rodata->settings.reads_user_memory = true;
	skeleton->rodata->type_id = session->gate->type_id;
	skeleton->rodata->budget = (uint64_t)BUDGET_PER_HZ * (hz ?: USUAL_HZ);
	r = alloc_bpf__load(skeleton) ?: alloc_bpf__attach(skeleton);
	if (r < 0)
		return probes_explain(err, r, WHAT);
	session->uprobes.program_fd = bpf_program__fd(skeleton->progs.sample_allocation);
	return 0;
}

static bool is_selected(const struct alloc_session *session, const struct origin *process,
			bool *has_fresh_names)
{
	g_autofree char *cgroup = cgroup_path_read(session->gate->probes, process->cgroup_id);
	struct label_number pid = label_number(process->pid);
	AUTO(labels_unref)
	struct labels *labels = LABELS_NEW({ LABEL_CGROUP, cgroup }, { LABEL_COMM, process->comm },
					   { LABEL_PID, pid.text });
	AUTO(labels_unref)
	struct labels *named =
		pod_labels_add(host_cgroup_names(session->gate->host), labels, has_fresh_names);

	return selection_has_process(&session->selection, named);
}

/* The kernel lists the targets, so they are the same as for every other type. */
static int list_selected(void *context, GArray *pids)
{
	const struct alloc_session *session = context;
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(session->skeleton->links.list_targets));
	struct iterator_reading reading = { .fd = fd };
	bool has_fresh_names = false;
	struct origin process;
	int r;

	while ((r = iterator_read(&reading, &process, sizeof(process))) > 0)
		if (is_selected(session, &process, &has_fresh_names))
			g_array_append_val(pids, process.pid);
	return r;
}

static gpointer session_free(gpointer data)
{
	struct alloc_session *session = data;
	struct alloc_gate *gate = session->gate;

	/*
	 * Detach first, so that a process which blocks the prober leaves no probes on the others.
	 */
	uprobes_close(&session->uprobes);
	prober_free(session->prober);
	alloc_bpf__destroy(session->skeleton);
	g_free(session);

	g_mutex_lock(&gate->lock);
	gate->n_sessions--;
	g_cond_signal(&gate->session_freed);
	g_mutex_unlock(&gate->lock);
	return NULL;
}

/*
 * This frees on a new thread: older kernels take seconds to detach, and a process can block that
 * for ever.
 */
static void release(struct alloc_session *session)
{
	struct alloc_gate *gate = session->gate;

	g_mutex_lock(&gate->lock);
	gate->taken = false;
	g_mutex_unlock(&gate->lock);
	g_thread_unref(g_thread_new("detach", session_free, session));
}

/* Processes and libraries that appear later are probed too. Fails with -EBUSY or -EOPNOTSUPP. */
static int alloc_begin(void *state, const struct selection *selection, unsigned int hz,
		       void **ret_session, struct error *err)
{
	struct alloc_gate *gate = state;
	int r = gate_take(gate, err);

	if (r < 0)
		return r;

	struct alloc_session *session = g_new0(struct alloc_session, 1);

	session->gate = gate;
	session->selection = *selection;
	if (load(session, hz, err) < 0) {
		release(session);
		return -EOPNOTSUPP;
	}
	session->prober = prober_new(collector_flag(gate->host, "path.procfs"), &session->uprobes,
				     list_selected, session);
	*ret_session = session;
	return 0;
}

static int alloc_await(void *data, struct error *err)
{
	struct alloc_session *session = data;

	return prober_await(session->prober, err);
}

static char *alloc_end(void *data)
{
	struct alloc_session *session = data;
	char *remark = prober_describe(session->prober);

	prober_cancel(session->prober);
	session->skeleton->bss->ended = true;
	release(session);
	return remark;
}

const struct source alloc_source = {
	.types = (const struct profile_type *const[]){ &alloc_type, NULL },
	.open = alloc_open,
	.close = alloc_close,
	.request = { .begin = alloc_begin, .await = alloc_await, .end = alloc_end },
};
