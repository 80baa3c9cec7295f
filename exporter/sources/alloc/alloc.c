#include "exporter/sources/alloc/alloc.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "exporter/probes/access.h"
#include "exporter/probes/cgroup_paths.h"
#include "exporter/probes/iterator_reading.h"
#include "exporter/sources/alloc/prober.h"

#include "bpf/alloc/alloc.skel.h"

#define WHAT "the probes for allocations"

#define USUAL_HZ 100
#define BUDGET_PER_HZ 3 /* see bpf/shared/weighted_sampler.bpf.h */

/* Sessions that a process holds up stay behind, each with two threads. */
#define MAX_SESSIONS 16
#define CLOSE_PATIENCE_US (2 * G_TIME_SPAN_SECOND)

struct alloc_gate {
	const struct collector_host *host;
	struct probes *probes;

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

struct alloc_gate *alloc_gate_new(const struct collector_host *host, struct probes *probes)
{
	struct alloc_gate *gate = g_new0(struct alloc_gate, 1);

	gate->host = host;
	gate->probes = probes;
	g_mutex_init(&gate->lock);
	g_cond_init(&gate->session_freed);
	return gate;
}

static bool gate_empties(struct alloc_gate *gate)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&gate->lock);
	int64_t deadline_us = g_get_monotonic_time() + CLOSE_PATIENCE_US;

	while (gate->n_sessions &&
	       g_cond_wait_until(&gate->session_freed, &gate->lock, deadline_us))
		;
	return !gate->n_sessions;
}

void alloc_gate_free(struct alloc_gate *gate)
{
	/* A session that is held up may wake at any time, and must still find its gate. */
	if (!gate || !gate_empties(gate))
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
	const char *hidden = access_namespace_problem(collector_flag(host, "path.procfs"));

	if (hidden)
		return error_set(err, -EOPNOTSUPP, "%s", hidden);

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
	/* Even where access_kernel_problem() has one, since a uprobe runs with no lock held. */
	skeleton->rodata->settings.reads_user_memory = true;
	skeleton->rodata->budget = (uint64_t)BUDGET_PER_HZ * (hz ?: USUAL_HZ);
	r = alloc_bpf__load(skeleton) ?: alloc_bpf__attach(skeleton);
	if (r < 0)
		return probes_explain(err, r, WHAT);
	session->uprobes.program_fd = bpf_program__fd(skeleton->progs.sample_allocation);
	return 0;
}

static bool is_selected(const struct alloc_session *session, const struct origin *process)
{
	g_autofree char *cgroup = cgroup_path_read(session->gate->probes, process->cgroup_id);
	struct label_number pid = label_number(process->pid);
	AUTO(labels_unref)
	struct labels *labels = LABELS_NEW({ LABEL_CGROUP, cgroup }, { LABEL_COMM, process->comm },
					   { LABEL_PID, pid.text });

	return selection_has_labels(&session->selection, labels);
}

/* The kernel lists the targets, so they are the same as for every other type. */
static int list_selected(void *context, GArray *pids)
{
	const struct alloc_session *session = context;
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(session->skeleton->links.list_targets));
	struct iterator_reading reading = { .fd = fd };
	struct origin process;
	int r;

	while ((r = iterator_read(&reading, &process, sizeof(process))) > 0)
		if (is_selected(session, &process))
			g_array_append_val(pids, process.pid);
	return r;
}

static gpointer session_free(gpointer data)
{
	struct alloc_session *session = data;
	struct alloc_gate *gate = session->gate;

	/* First, so that a process which holds up the prober leaves no probes on the others. */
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

/* Older kernels take seconds to detach, and a process can make it take for ever. */
static void release(struct alloc_session *session)
{
	struct alloc_gate *gate = session->gate;

	g_mutex_lock(&gate->lock);
	gate->taken = false;
	g_mutex_unlock(&gate->lock);
	g_thread_unref(g_thread_new("detach", session_free, session));
}

int alloc_begin(struct alloc_gate *gate, const struct selection *selection, unsigned int hz,
		struct alloc_session **ret, struct error *err)
{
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
	*ret = session;
	return 0;
}

int alloc_await(struct alloc_session *session, struct error *err)
{
	return prober_await(session->prober, err);
}

char *alloc_end(struct alloc_session *session)
{
	char *remark = prober_describe(session->prober);

	prober_cancel(session->prober);
	session->skeleton->bss->ended = true;
	release(session);
	return remark;
}
