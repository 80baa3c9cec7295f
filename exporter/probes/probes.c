#include "exporter/probes/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "bpf/capture/shared.skel.h"
#include "exporter/base/log.h"
#include "exporter/probes/access.h"
#include "exporter/probes/map_reading.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

struct probes {
	struct shared_bpf *skeleton;
	struct settings settings;
	struct control *control;
	struct recent_samples *recent;
	int count_fds[2];
	int counting; /* which of the two */
	const struct profile_type *types[SAMPLE_TYPES];
};

static const char *const shared_maps[] = { "control",	     "records",	     "target_cgroups",
					   "target_comms",   "cgroups",	     "tables",
					   "counts",	     "interpreters", "wanted_files",
					   "recent_samples", "jit_layouts",  "thread_contexts" };

/*
 * libbpf prints hundreds of lines for one refusal, so they are debug output. probes_explain() sums
 * them up.
 */
G_GNUC_PRINTF(2, 0)
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	if (level == LIBBPF_DEBUG)
		return 0;

	g_autofree char *text = g_strdup_vprintf(format, args);
	g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);

	for (char **line = lines; *line; line++)
		log_debug("%s", *line);
	return 0;
}

int probes_explain(struct error *err, int r, const char *what)
{
	/* The verifier refuses a program with EACCES, so only EPERM means a lack of privileges. */
	if (r == -EPERM)
		return error_set(err, r,
				 "cannot load %s: run as root, or grant CAP_BPF and CAP_PERFMON",
				 what);
	if (r == -ENOSYS || access(KERNEL_BTF, R_OK) < 0)
		return error_set(
			err, -EOPNOTSUPP,
			"cannot load %s: the kernel needs CONFIG_BPF_SYSCALL and CONFIG_DEBUG_INFO_BTF",
			what);
	return error_set(
		err, -EIO,
		"cannot load %s: %s; they need Linux 6.1 or later, and --log.level=debug shows the kernel's reasons",
		what, g_strerror(-r));
}

/*
 * Makes the probes' cgroup paths start at the collectors' root, unless that is a tree of plain
 * files.
 */
static void find_cgroup_root(const struct collector_host *host, struct settings *settings)
{
	const struct cgroup_mounts *mounts;
	struct error ignored;
	struct statfs kind;
	struct stat root;

	if (collector_cgroup_mounts(host, &mounts, &ignored) < 0 ||
	    statfs(mounts->cpu, &kind) < 0 || stat(mounts->cpu, &root) < 0)
		return;
	if (kind.f_type == CGROUP_SUPER_MAGIC || kind.f_type == CGROUP2_SUPER_MAGIC)
		settings->root_cgroup_id = root.st_ino;
	settings->cgroup_v2 = kind.f_type == CGROUP2_SUPER_MAGIC;
}

static int make_settings(const struct collector_host *host, struct settings *settings)
{
	if (getrandom(settings->seed, sizeof(settings->seed), 0) < 0)
		return -errno;
	settings->page_shift = g_bit_nth_lsf(sysconf(_SC_PAGESIZE), -1);
	settings->pid_namespace = access_pid_namespace(collector_flag(host, "path.procfs"));
	settings->reads_user_memory = !access_kernel_problem();
	settings->all_cgroups = !*collector_flag_list(host, "target.cgroup");
	settings->all_comms = !*collector_flag_list(host, "target.comm");
	settings->filter_comms =
		!settings->all_comms || *collector_flag_list(host, "target.exclude-comm");
	find_cgroup_root(host, settings);
	return 0;
}

static int add_target_cgroups(struct probes *probes, const char *const *paths, bool targeted)
{
	for (; *paths; paths++) {
		struct target_key key = {};
		int length = snprintf(key.path, sizeof(key.path), "%s/",
				      g_str_equal(*paths, "/") ? "" : *paths);

		key.bits = 8 * length;
		if (bpf_map_update_elem(probes_map_fd(probes, "target_cgroups"), &key, &targeted,
					0))
			return -errno;
	}
	return 0;
}

static int add_target_comms(struct probes *probes, const char *const *names, bool targeted)
{
	for (; *names; names++) {
		char key[COMM_BYTES] = {};

		/* Cut as the kernel cuts it, so that a program's full name matches. */
		g_strlcpy(key, *names, sizeof(key));
		if (bpf_map_update_elem(probes_map_fd(probes, "target_comms"), key, &targeted, 0))
			return -errno;
	}
	return 0;
}

/* Exclusions come last, so that they win a tie. */
static int add_targets(struct probes *probes, const struct collector_host *host)
{
	if (add_target_cgroups(probes, collector_flag_list(host, "target.cgroup"), true) < 0 ||
	    add_target_cgroups(probes, collector_flag_list(host, "target.exclude-cgroup"), false) <
		    0 ||
	    add_target_comms(probes, collector_flag_list(host, "target.comm"), true) < 0 ||
	    add_target_comms(probes, collector_flag_list(host, "target.exclude-comm"), false) < 0)
		return -errno;
	return 0;
}

static int make_count_maps(struct probes *probes, unsigned int n_cpus)
{
	for (int i = 0; i < 2; i++) {
		probes->count_fds[i] = bpf_map_create(
			BPF_MAP_TYPE_HASH, "count_map", sizeof(struct count_key),
			sizeof(struct count), CLAMP(n_cpus * 256, 2048, 32768), NULL);
		if (probes->count_fds[i] < 0)
			return -errno;
	}
	return probes_swap_counts(probes);
}

/* A quarter of a megabyte for each CPU, as a power of two. */
static unsigned int ring_bytes(unsigned int n_cpus)
{
	unsigned int megabytes = 2;

	while (megabytes < 16 && megabytes * 2 <= n_cpus / 4)
		megabytes *= 2;
	return megabytes << 20;
}

static size_t recent_bytes(void)
{
	return libbpf_num_possible_cpus() * sizeof(struct recent_samples);
}

static int load(struct probes *probes, const struct collector_host *host)
{
	unsigned int n_cpus = sysconf(_SC_NPROCESSORS_CONF);
	int r = make_settings(host, &probes->settings);

	if (r < 0)
		return r;

	probes->skeleton = shared_bpf__open();
	if (!probes->skeleton)
		return -errno;
	probes->skeleton->rodata->settings = probes->settings;
	bpf_map__set_max_entries(probes->skeleton->maps.records, ring_bytes(n_cpus));
	bpf_map__set_max_entries(probes->skeleton->maps.recent_samples, libbpf_num_possible_cpus());
	r = shared_bpf__load(probes->skeleton) ?: shared_bpf__attach(probes->skeleton);
	if (r < 0)
		return r;

	void *control = mmap(NULL, sizeof(struct control), PROT_READ | PROT_WRITE, MAP_SHARED,
			     probes_map_fd(probes, "control"), 0);

	if (control == MAP_FAILED)
		return -errno;
	probes->control = control;

	void *recent = mmap(NULL, recent_bytes(), PROT_READ, MAP_SHARED,
			    probes_map_fd(probes, "recent_samples"), 0);

	if (recent == MAP_FAILED)
		return -errno;
	probes->recent = recent;
	return add_targets(probes, host) ?: make_count_maps(probes, n_cpus);
}

int probes_new(const struct collector_host *host, struct probes **ret, struct error *err)
{
	AUTO(probes_free) struct probes *probes = g_new0(struct probes, 1);

	probes->count_fds[0] = probes->count_fds[1] = -1;
	libbpf_set_print(log_libbpf);

	int r = load(probes, host);

	if (r < 0)
		return probes_explain(err, r, "the BPF probes");
	*ret = g_steal_pointer(&probes);
	return 0;
}

void probes_free(struct probes *probes)
{
	if (!probes)
		return;
	if (probes->control)
		munmap(probes->control, sizeof(struct control));
	if (probes->recent)
		munmap(probes->recent, recent_bytes());
	fd_clear(&probes->count_fds[0]);
	fd_clear(&probes->count_fds[1]);
	shared_bpf__destroy(probes->skeleton);
	g_free(probes);
}

int probes_share(struct probes *probes, struct bpf_object *object, struct settings *ret_settings,
		 struct error *err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(shared_maps); i++) {
		int r = bpf_map__reuse_fd(bpf_object__find_map_by_name(object, shared_maps[i]),
					  probes_map_fd(probes, shared_maps[i]));

		if (r < 0)
			return error_set(err, r, "cannot share the BPF map %s: %s", shared_maps[i],
					 g_strerror(-r));
	}
	*ret_settings = probes->settings;
	return 0;
}

void probes_set_type(struct probes *probes, unsigned int id, const struct profile_type *type)
{
	probes->types[id] = type;
}

const struct profile_type *probes_type(const struct probes *probes, unsigned int id)
{
	return probes->types[id];
}

struct control *probes_control(struct probes *probes)
{
	return probes->control;
}

const struct recent_samples *probes_recent_samples(const struct probes *probes)
{
	return probes->recent;
}

int probes_map_fd(const struct probes *probes, const char *name)
{
	return bpf_object__find_map_fd_by_name(probes->skeleton->obj, name);
}

void probes_count_loss(struct probes *probes, unsigned int type_id, enum loss cause,
		       uint64_t samples)
{
	__atomic_fetch_add(&probes->control->lost[type_id][cause], samples, __ATOMIC_RELAXED);
}

void probes_count_limit(struct probes *probes, enum limit limit)
{
	__atomic_fetch_add(&probes->control->limits_reached[limit], 1, __ATOMIC_RELAXED);
}

int probes_swap_counts(struct probes *probes)
{
	int r = bpf_map_update_elem(probes_map_fd(probes, "counts"), &(uint32_t){ 0 },
				    &probes->count_fds[!probes->counting], 0);

	if (r == 0)
		probes->counting = !probes->counting;
	return r;
}

int probes_drain_counts(struct probes *probes, count_callback *callback, void *context)
{
	return map_read(&(struct map_reading){
		.fd = probes->count_fds[!probes->counting],
		.key_bytes = sizeof(struct count_key),
		.value_bytes = sizeof(struct count),
		.emptying = true,
		.take = callback,
		.context = context,
	});
}

static bool inspect(struct probes *probes, struct inspection *request)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = request, .ctx_size_in = sizeof(*request));

	return bpf_prog_test_run_opts(bpf_program__fd(probes->skeleton->progs.inspect), &run) ==
		       0 &&
	       run.retval;
}

bool probes_find_mapping(struct probes *probes, const struct task_ref *task, uint64_t address,
			 struct mapping *ret)
{
	if (!address || !inspect(probes, &(struct inspection){ .task = *task, .address = address }))
		return false;
	*ret = probes->skeleton->bss->inspected;
	return true;
}

bool probes_task_is_still(struct probes *probes, const struct task_ref *task, uint64_t switches)
{
	struct inspection request = { .task = *task };

	return inspect(probes, &request) && request.switches == switches;
}
