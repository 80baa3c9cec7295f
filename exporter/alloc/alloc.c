#include "exporter/alloc/alloc.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "exporter/alloc/processes.h"
#include "exporter/base/clock.h"
#include "exporter/base/iterator_reading.h"
#include "exporter/stacks/access.h"
#include "exporter/stacks/cgroup_paths.h"

#include "bpf/alloc.skel.h"

#define WHAT "the probes for allocations"

#define USUAL_HZ 100
#define BUDGET_PER_HZ 3 /* see bpf/lottery.bpf.h */

/* Looking for new processes takes at most a twentieth of a CPU, however many there are. */
#define FOLLOW_REST_FACTOR 20

struct alloc_gate {
	const struct collector_host *host;
	struct probes *probes;
	int taken;	   /* atomic */
	GThread *detacher; /* of the last session; it belongs to whoever has taken the gate */
};

struct alloc_session {
	struct alloc_gate *gate;
	struct selection selection;
	struct alloc_bpf *skeleton;
	struct uprobes uprobes;
	struct processes *processes;
	int64_t next_follow_ns;
	struct error late_failure; /* the first since it began, or empty */
};

struct alloc_gate *alloc_gate_new(const struct collector_host *host, struct probes *probes)
{
	return g_memdup2(&(struct alloc_gate){ .host = host, .probes = probes },
			 sizeof(struct alloc_gate));
}

void alloc_gate_free(struct alloc_gate *gate)
{
	if (!gate)
		return;
	g_clear_pointer(&gate->detacher, g_thread_join);
	g_free(gate);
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
	skeleton->rodata->budget = (uint64_t)BUDGET_PER_HZ * (hz ?: USUAL_HZ);
	r = alloc_bpf__load(skeleton) ?: alloc_bpf__attach(skeleton);
	if (r < 0)
		return probes_explain(err, r, WHAT);
	session->uprobes.program_fd = bpf_program__fd(skeleton->progs.sample_allocation);
	session->processes = processes_new(host, &session->uprobes);
	return 0;
}

static bool is_selected(const struct alloc_session *session, const struct origin *process)
{
	g_autofree char *cgroup = cgroup_path_read(session->gate->probes, process->cgroup_id);
	AUTO(labels_unref)
	struct labels *labels = labels_new(&(struct labels){
		.type = TYPE_ALLOC,
		.cgroup = cgroup,
		.comm = process->comm,
		.pid = process->pid,
	});

	return selection_has_labels(&session->selection, labels);
}

/* The kernel lists the targets, so they are the same as for every other type. */
static int list_selected(const struct alloc_session *session, GArray *pids)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(session->skeleton->links.list_targets));
	struct iterator_reading reading = { .fd = fd };
	struct origin process;
	int r;

	while ((r = iterator_read(&reading, &process, sizeof(process))) > 0)
		if (is_selected(session, &process))
			g_array_append_val(pids, process.pid);
	return r;
}

static int probe_selected(struct alloc_session *session, struct error *err)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
	int r = list_selected(session, pids);

	if (r < 0)
		return error_set(err, r, "cannot list the processes: %s", g_strerror(-r));
	return processes_probe(session->processes, pids, err);
}

static gpointer detach(gpointer data)
{
	struct alloc_session *session = data;

	uprobes_clear(&session->uprobes);
	processes_free(session->processes);
	alloc_bpf__destroy(session->skeleton);
	g_free(session);
	return NULL;
}

/* Older kernels take seconds to detach, for which the reply must not wait. */
static void release(struct alloc_session *session)
{
	struct alloc_gate *gate = session->gate;

	gate->detacher = g_thread_try_new("detach", detach, session, NULL);
	if (!gate->detacher)
		detach(session);
	g_atomic_int_set(&gate->taken, false);
}

int alloc_begin(struct alloc_gate *gate, const struct selection *selection, unsigned int hz,
		struct alloc_session **ret, struct error *err)
{
	if (!g_atomic_int_compare_and_exchange(&gate->taken, false, true))
		return error_set(
			err, -EBUSY,
			"another request for type=alloc is running, and one is the limit: try again");
	g_clear_pointer(&gate->detacher, g_thread_join);

	struct alloc_session *session = g_new0(struct alloc_session, 1);

	session->gate = gate;
	session->selection = *selection;
	session->selection.has_cpu = false; /* a process may run on any */

	int r = load(session, hz, err) < 0 ? -EOPNOTSUPP : probe_selected(session, err);

	if (r < 0)
		release(session);
	else
		*ret = session;
	return r;
}

static int64_t thread_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * NS_PER_SECOND + used.tv_nsec;
}

void alloc_follow(struct alloc_session *session)
{
	int64_t before_ns = thread_cpu_ns();

	if (session->late_failure.message[0] || clock_monotonic_ns() < session->next_follow_ns)
		return;
	probe_selected(session, &session->late_failure);
	session->next_follow_ns =
		clock_monotonic_ns() + FOLLOW_REST_FACTOR * (thread_cpu_ns() - before_ns);
}

char *alloc_end(struct alloc_session *session)
{
	g_autofree char *probed = processes_describe(session->processes);
	const char *failure = session->late_failure.message;
	char *remark =
		*failure ? g_strdup_printf("%s Later ones were left out, as %s.", probed, failure) :
			   g_steal_pointer(&probed);

	release(session);
	return remark;
}
