/*
 * A file cache with its real pins and work queues, on a host that the test makes up. A temporary
 * directory has the files and a /proc, and `struct test_file` stands in for the probes and a
 * worker.
 */
#pragma once

#include "exporter/stacks/file_cache.h"
#include "tests/unit/queue_support.h"

#define TEST_MAX_FILES 16
#define TEST_MAX_TABLE_BYTES (8 << 20)
#define TEST_MAX_PINS 4 /* and a spare one */

struct test_file {
	struct mapping mapping;

	/* How a load of it goes. */
	int load_result;
	size_t table_bytes; /* 0 for a small table */
	bool blocks;	    /* between these gates */
	struct gate load_begun, load_may_end;
	int loads;

	/* What the probes have been told. */
	bool has_table, wants_user;
	uint64_t except_cgroup_id;
};

struct test_process {
	struct thread_state thread;
	struct test_file *file;
	bool has_exited;
};

struct test_host {
	struct file_probes probes;
	unsigned int limits_reached[LIMITS];

	char *directory;
	int procfs_fd;
	struct test_file files[32];	   /* by key */
	struct test_process processes[64]; /* by pid */
	unsigned int last_key, last_pid;

	struct work_queue_options queues;
	struct process_reader *reader;
	struct file_pins *pins;
	struct file_cache *cache;
};

extern struct test_host test_host;

/* Without `shares_root`, no file is on the host's root mount. */
void test_host_start(bool shares_root);
void test_host_stop(void);

struct test_file *test_file_new(void);
void test_file_delete(const struct test_file *file);
/* Whether this process has a descriptor for it. */
bool test_file_is_open(const struct test_file *file);

struct test_process *test_process_new(struct test_file *file, uint64_t cgroup_id);
void test_process_exit(struct test_process *process);
