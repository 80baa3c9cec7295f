/*
 * One kind of call to a worker. Each method lives in its own layer, with the function that the
 * daemon calls and the checks on the reply, and is listed in exporter/daemon/worker_methods.c.
 */
#pragma once

#include "exporter/worker/message.h"
#include "exporter/worker/worker.h"

/* A call as the daemon sees it. It may take several requests, which share one deadline. */
struct worker_call {
	struct worker *worker;
	const struct worker_method *method;
	const struct worker_file *file;
	int64_t deadline_ns;
};

/* A request as its handler in the worker sees it. */
struct worker_request {
	GVariant *body;
	int fd;	      /* the file, open for reading until the handler returns */
	uint64_t key; /* the file's */
	void *cache;  /* the method's own, or NULL */
	int reply_fd; /* a handler may set it, to send a descriptor with its reply */
};

struct worker_method {
	const char *name;
	const char *request_type, *reply_type; /* of GVariants */

	/* In the worker. On success, `ret_reply` is floating. */
	int (*handle)(struct worker_request *request, GVariant **ret_reply, struct error *err);

	/*
	 * It gets no file, and runs in a process of its own that has no privileges but is outside
	 * the sandbox. The daemon starts it with child_start(), and sends it worker_call_body().
	 */
	bool needs_network;

	/* In the worker, and optional: what the method keeps between requests, by file key. */
	void *(*cache_new)(int64_t idle_limit_ns);
	void (*cache_forget)(void *cache, uint64_t key);
	/* Optional. It runs after each message, but may only measure the heap now and then. */
	void (*cache_trim)(void *cache, bool may_measure_heap);

	/*
	 * In the daemon, and optional: opens the files that the handler asks for with
	 * worker_query(). The query is untrusted, and a malformed one fails with -EBADMSG.
	 */
	int (*answer_query)(const struct worker_call *call, GVariant *query,
			    struct message *ret_files);
	const char *query_type;
	unsigned max_queries; /* for each request */

	/* In the daemon, and optional: frees what the method has put in worker_call_state(). */
	void (*state_free)(void *state);
};

/* These are for the daemon. */

struct worker_call worker_call_begin(struct worker *worker, const struct worker_method *method,
				     const struct worker_file *file);

/*
 * Sends a request with the call's file, and returns the reply. It has the method's type, but its
 * content is untrusted. A floating `request` is consumed, and NULL is ().
 */
int worker_call_send(const struct worker_call *call, GVariant *request, GVariant **ret_reply,
		     struct error *err);

/* Stops a worker whose reply has failed a check, and returns -EBADMSG. */
int worker_call_reject(const struct worker_call *call, struct error *err);

/* A slot, NULL at first, for what the method keeps in the daemon until worker_free(). */
void **worker_call_state(const struct worker_call *call);

/* The body of a MESSAGE_CALL. */
GVariant *worker_call_body(const struct worker_method *method, uint64_t key, GVariant *request);

/* These are for the worker. */

/* Asks the method's answer_query() for files, which a handler cannot open for itself. */
void worker_query(GVariant *query, struct message *ret_files);

/* The process's main function. `methods` ends with NULL. */
int worker_main(const struct worker_method *const *methods);
