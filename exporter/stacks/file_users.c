#include "exporter/stacks/file_users.h"

/* Asks the probes for a process that maps the file, and is not in that cgroup. */
static void want_user(const struct file_users *users, struct file *file, uint64_t stuck_cgroup_id)
{
	file->wants_user = true;
	file->stuck_cgroup_id = stuck_cgroup_id;
	users->probes->request_user(users->probes, file->key, stuck_cgroup_id);
}

static void stop_wanting_user(const struct file_users *users, struct file *file)
{
	if (file->wants_user)
		users->probes->cancel_request(users->probes, file->key);
	file->wants_user = false;
	file->stuck_cgroup_id = 0;
}

void file_users_change(const struct file_users *users, struct file *file,
		       const struct mapping *mapping, const struct thread_state *thread)
{
	struct file_pin *next = file_pin_new(users->pins, mapping, thread);

	file->pin = file->pin ? file_pin_merge(file->pin, next) : next;
	file->offered_tid = thread->task.tid;
	if (file->pin != next && !file_pin_is_harmless(file->pin)) {
		want_user(users, file, file->stuck_cgroup_id);
		return;
	}

	if (file->stuck_cgroup_id) {
		work_queue_skip(users->table_queue, file->stuck_cgroup_id, file);
		work_queue_skip(users->symbol_queue, file->stuck_cgroup_id, file);
	}
	stop_wanting_user(users, file);
	file->unused_ns = 0;
	/* If the symbolizer could not open the file, it may be able to through this user. */
	if (!file->symbols_backoff.failures)
		file->symbols_backoff.until_ns = 0;
}

void file_users_offer(const struct file_users *users, struct file *file,
		      const struct mapping *mapping, const struct thread_state *thread)
{
	if (file->wants_user && file->offered_tid != thread->task.tid &&
	    file->stuck_cgroup_id != thread->process.cgroup_id)
		file_users_change(users, file, mapping, thread);
}

void file_users_receive(const struct file_users *users, struct file *file,
			const struct record_file_user *record)
{
	struct mapping mapping;

	if (!file->wants_user)
		return;

	/* If this user has gone too, it most likely had the file at the last user's path. */
	if (!users->probes->find_mapping(users->probes, &record->thread.task, record->code.start,
					 &mapping) ||
	    mapping.code.key != file->key) {
		mapping = *file_pin_mapping(file->pin);
		mapping.code = record->code;
	}
	file_users_change(users, file, &mapping, &record->thread);
}

void file_users_check(const struct file_users *users, struct file *file, int64_t linger_ns,
		      int64_t now_ns)
{
	uint64_t cgroup_id = file_pin_cgroup_id(file->pin);

	if (file->unused_ns) {
		if (now_ns - file->unused_ns > linger_ns)
			file_pin_release(file->pin);
	} else if (!file_pin_is_harmless(file->pin)) {
		file->unused_ns = now_ns;
		want_user(users, file, file->stuck_cgroup_id);
	}

	if (work_queue_is_held_up(users->table_queue, cgroup_id) ||
	    work_queue_is_held_up(users->symbol_queue, cgroup_id))
		want_user(users, file, cgroup_id);
	else if (file->stuck_cgroup_id && file->unused_ns)
		want_user(users, file, 0);
	else if (file->stuck_cgroup_id)
		stop_wanting_user(users, file);
}

void file_users_release(const struct file_users *users, struct file *file)
{
	stop_wanting_user(users, file);
	file_pin_release(file->pin);
}
