/*
 * type=alloc and type=inuse, from uprobes on the allocators of one request's processes. Nothing is
 * loaded until a request asks for it, and all is removed when that request ends.
 */
#include <errno.h>

#include "exporter/sources/alloc/holdings.h"
#include "exporter/sources/alloc/session.h"
#include "exporter/sources/types.h"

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

const struct profile_type inuse_type = {
	.name = "inuse",
	.unit = UNIT_BYTES,
	.is_on_request = true,
	.value_name = "inuse_space",
	.objects_name = "inuse_objects",
};

/* The source's state. It lets one request at a time have probes. */
struct alloc_gate {
	const struct collector_host *host;
	struct probes *probes;
	unsigned int alloc_id, inuse_id;
	struct trap_cost trap_cost; /* belongs to the request that has taken the gate */

	GMutex lock;
	GCond session_freed;
	bool taken;
	unsigned int n_sessions; /* with those that have ended, and are not yet freed */
};

/* What a request holds. */
struct pass {
	struct alloc_gate *gate;
	struct session *session;
};

static int alloc_open(struct source_context *context, void **ret_state, struct error *err)
{
	/* It has no flag of its own: --collector.profiler turns it on and off. */
	if (!source_is_recorded(context, &cpu_type))
		return error_set(err, -EOPNOTSUPP, "the profiler is off");

	struct alloc_gate *gate = g_new0(struct alloc_gate, 1);

	gate->host = source_host(context);
	gate->probes = stacks_probes(source_stacks(context));
	gate->alloc_id = source_add_type(context, &alloc_type);
	gate->inuse_id = source_add_type(context, &inuse_type);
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
			"another request for type=alloc or type=inuse is running, and one is the limit: try again");
	if (gate->n_sessions == MAX_SESSIONS)
		return error_set(
			err, -EBUSY,
			"%d earlier requests for allocations still wait for their processes, which is the limit: end those whose file systems do not answer",
			MAX_SESSIONS);
	gate->taken = true;
	gate->n_sessions++;
	return 0;
}

static gpointer pass_free(gpointer data)
{
	g_autofree struct pass *pass = data;
	struct alloc_gate *gate = pass->gate;

	session_free(pass->session);
	g_mutex_lock(&gate->lock);
	gate->n_sessions--;
	g_cond_signal(&gate->session_freed);
	g_mutex_unlock(&gate->lock);
	return NULL;
}

static void release(struct pass *pass)
{
	g_mutex_lock(&pass->gate->lock);
	pass->gate->taken = false;
	g_mutex_unlock(&pass->gate->lock);
	g_thread_unref(g_thread_new("detach", pass_free, pass));
}

/* Fails with -EBUSY or -EOPNOTSUPP. */
static int alloc_begin(void *state, const struct request_terms *terms, void **ret_pass,
		       struct error *err)
{
	struct alloc_gate *gate = state;
	bool is_inuse = g_str_equal(terms->selection->type.name, inuse_type.name);
	int r = gate_take(gate, err);

	if (r < 0)
		return r;

	struct pass *pass = g_new0(struct pass, 1);

	pass->gate = gate;
	r = session_new(&(struct session_options){ gate->host, gate->probes, terms,
						   is_inuse ? gate->inuse_id : gate->alloc_id,
						   is_inuse, &gate->trap_cost },
			&pass->session, err);
	if (r < 0)
		release(pass);
	else
		*ret_pass = pass;
	return r;
}

static int alloc_await(void *pass, struct error *err)
{
	return session_await(((struct pass *)pass)->session, err);
}

static bool alloc_has_stopped(void *pass)
{
	return session_has_stopped(((struct pass *)pass)->session);
}

static char *alloc_end(void *pass, struct window *window)
{
	char *remark = session_end(((struct pass *)pass)->session, window);

	release(pass);
	return remark;
}

static void alloc_digest(void *state G_GNUC_UNUSED, const struct digest *digest)
{
	for (guint i = 0; i < digest->inputs->len; i++) {
		const struct digest_input *input =
			&g_array_index(digest->inputs, struct digest_input, i);
		const struct raw_sample *raw = input->raw;
		struct label_number site = label_number(raw->origin.site);
		AUTO(labels_unref)
		struct labels *labels =
			raw->origin.site ? LABELS_WITH(raw->labels, { LABEL_SITE, site.text }) :
					   labels_ref(raw->labels);

		if (input->stack)
			samples_append(digest->result->samples,
				       &(struct sample){ raw->type, labels, input->stack,
							 raw->count.samples, raw->count.value,
							 raw->count.objects, raw->origin.cpu });
	}
}

const struct source alloc_source = {
	.types = (const struct profile_type *const[]){ &alloc_type, &inuse_type, NULL },
	.open = alloc_open,
	.close = alloc_close,
	.digest = alloc_digest,
	.request = { alloc_begin, alloc_await, alloc_has_stopped, alloc_end },
};
