#include "exporter/query/request.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/instant.h"
#include "exporter/base/units.h"
#include "exporter/model/trace_ids.h"
#include "exporter/query/filter.h"
#include "exporter/recorder/recorder.h"
#include "exporter/sources/types.h"

#define DEFAULT_SPAN_NS (60 * NS_PER_SECOND)
#define DEFAULT_MAX_SAMPLES 100000
#define DEFAULT_MAX_STALLS 100
#define MAX_OVERHEAD_PERCENT 10000

/* The parameters, apart from the filters on labels, which are in filter.c. */
enum parameter {
	/* The time */
	P_SECONDS,
	P_ID,
	P_AT,
	P_RECORDING,
	P_HZ,
	P_MAX_OVERHEAD,
	P_MIN_AGE,
	P_BASE_FROM,
	P_BASE_TO,
	/* The output */
	P_TYPE,
	P_VIEW,
	P_GROUP_BY,
	P_FORMAT,
	/* The range, and the filters on what is no label */
	P_FROM,
	P_TO,
	P_CPU,
	P_BUILD_ID,
	P_FUNCTION,
	P_LIMIT,
	/* The function whose lines are wanted */
	P_OF,
	P_OF_FILE,
	/* The shape, which comes last */
	P_HIDE,
	P_RECURSION,
	P_FOCUS,
	P_FOCUS_FILE,
	P_INVERT,
	P_ZOOM,
	P_SPLIT,
	P_MARK,
	P_COUNT,
};

static const char *const parameter_names[P_COUNT] = {
	[P_SECONDS] = "seconds",
	[P_ID] = "id",
	[P_AT] = "at",
	[P_RECORDING] = "recording",
	[P_HZ] = "hz",
	[P_MAX_OVERHEAD] = "max_overhead",
	[P_MIN_AGE] = "min_age",
	[P_BASE_FROM] = "base_from",
	[P_BASE_TO] = "base_to",
	[P_TYPE] = "type",
	[P_VIEW] = "view",
	[P_GROUP_BY] = "group_by",
	[P_FORMAT] = "format",
	[P_FROM] = "from",
	[P_TO] = "to",
	[P_CPU] = "cpu",
	[P_BUILD_ID] = "build_id",
	[P_FUNCTION] = "function",
	[P_LIMIT] = "limit",
	[P_OF] = "of",
	[P_OF_FILE] = "of_file",
	[P_HIDE] = "hide",
	[P_RECURSION] = "recursion",
	[P_FOCUS] = "focus",
	[P_FOCUS_FILE] = "focus_file",
	[P_INVERT] = "invert",
	[P_ZOOM] = "zoom",
	[P_SPLIT] = "split",
	[P_MARK] = "mark",
};

#define BIT(parameter) (1U << (parameter))
#define RANGE (BIT(P_FROM) | BIT(P_TO))
#define BASE (BIT(P_BASE_FROM) | BIT(P_BASE_TO))
#define TIMES (BIT(P_SECONDS) | BIT(P_ID) | BIT(P_AT) | BIT(P_RECORDING) | RANGE)
#define LINES_OF (BIT(P_OF) | BIT(P_OF_FILE))
#define SHAPE (BIT(P_COUNT) - BIT(P_HIDE))
#define FILTERS (BIT(P_CPU) | BIT(P_BUILD_ID) | BIT(P_FUNCTION))

static const uint32_t allowed[] = {
	[REQUEST_PROFILE] = ~(BIT(P_LIMIT) | LINES_OF),
	[REQUEST_LINES] = ~BIT(P_LIMIT),
	[REQUEST_STALLS] = RANGE | FILTERS | BIT(P_LIMIT),
	[REQUEST_EXPLAIN] = RANGE | BASE | FILTERS | BIT(P_FORMAT),
};

struct profile_request *profile_request_new(enum request_kind kind, int64_t now_ns)
{
	struct profile_request *request = g_new(struct profile_request, 1);

	*request = (struct profile_request){
		.kind = kind,
		.now_ns = now_ns,
		.min_age_ns = -1,
		.span = { kind == REQUEST_STALLS ? 0 : now_ns - DEFAULT_SPAN_NS, now_ns },
		.selection.type = kind == REQUEST_STALLS ? offcpu_type : cpu_type,
		.max_samples = DEFAULT_MAX_SAMPLES,
		.max_stalls = DEFAULT_MAX_STALLS,
		.texts = g_ptr_array_new_with_free_func(g_free),
	};
	return request;
}

void profile_request_free(struct profile_request *request)
{
	if (!request)
		return;
	function_filter_free(request->selection.function);
	function_filter_free(request->shape.mark_filter);
	g_ptr_array_unref(request->texts);
	g_free(request);
}

static const char *keep(struct profile_request *request, char *text)
{
	g_ptr_array_add(request->texts, text);
	return text;
}

/* On failure, the functions below say only what they expected. Their caller names the parameter. */

static int read_instant(const struct profile_request *request, const char *value, int64_t *ret_ns,
			struct error *err)
{
	if (instant_parse(value, request->now_ns, ret_ns) == 0)
		return 0;
	return error_set(err, -EINVAL,
			 "Unix seconds or milliseconds, RFC 3339 with a time zone, now or now-15m");
}

static int read_seconds(const char *value, int64_t *ret_ns, struct error *err)
{
	char *rest;
	double seconds = g_ascii_strtod(value, &rest);

	if (*rest || !(seconds >= 0.1 && seconds <= REQUEST_MAX_SECONDS))
		return error_set(err, -EINVAL, "a number from 0.1 to %d", REQUEST_MAX_SECONDS);
	*ret_ns = seconds * NS_PER_SECOND;
	return 0;
}

static int read_age(const char *value, int64_t *ret_ns, struct error *err)
{
	char *rest;
	double seconds = g_ascii_strtod(value, &rest);

	if (!*rest && seconds >= 0 && seconds <= REQUEST_MAX_SECONDS)
		*ret_ns = seconds * NS_PER_SECOND;
	else if (duration_parse(value, ret_ns) < 0)
		return error_set(err, -EINVAL, "seconds, or a duration such as 500ms");
	return 0;
}

static int read_percent(const char *value, unsigned int *ret, struct error *err)
{
	g_autofree char *number = g_strndup(value, strlen(value) - g_str_has_suffix(value, "%"));

	if (filter_read_number(number, 1, MAX_OVERHEAD_PERCENT, ret, err) < 0)
		return error_set(err, -EINVAL, "a whole percentage of one CPU, from 1 to %d",
				 MAX_OVERHEAD_PERCENT);
	return 0;
}

static int read_filter(struct profile_request *request, const struct filter *filter,
		       const char *value, const char *as_given, struct error *err)
{
	bool is_clean =
		request->kind == REQUEST_STALLS && g_strcmp0(value, filter->stalls_value) == 0;
	struct label_filter test = {
		.name = filter->name,
		.key = filter->key,
		.passes = filter->passes,
		.wanted = is_clean ? value : keep(request, filter->clean(value, err)),
		.given = filter->tries_given ? keep(request, g_strdup(as_given)) : NULL,
	};

	if (!test.wanted)
		return -EINVAL;
	/* An explanation treats idle waits in its own way. */
	if (request->kind != REQUEST_EXPLAIN || !g_str_equal(filter->key, LABEL_IDLE))
		selection_add_filter(&request->selection, test);
	return 0;
}

static int refuse_group_by(struct error *err)
{
	g_autoptr(GString) names = g_string_new(NULL);

	for (const struct label_key *key = label_keys; key->name; key++)
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", key->name);
	return error_set(err, -EINVAL,
			 "one of %s, " LABEL_OWN_PREFIX
			 "KEY, or several different ones with commas",
			 names->str);
}

static int read_group_by(struct profile_request *request, const char *value, struct error *err)
{
	g_auto(GStrv) names = g_strsplit(value, ",", PROFILE_MAX_GROUPS);

	for (size_t i = 0; names[i]; i++) {
		const char *key = g_strstrip(names[i]);

		if ((!label_key_find(key) && !label_own_key(key)) || strchr(key, ',') ||
		    g_strv_contains(request->group_by, key))
			return refuse_group_by(err);
		request->group_by[i] = keep(request, g_utf8_make_valid(key, -1));
	}
	return 0;
}

/* For a parameter that has only one value. */
static int read_word(const char *value, const char *word, bool *ret, struct error *err)
{
	*ret = g_str_equal(value, word);
	return *ret ? 0 : error_set(err, -EINVAL, "%s", word);
}

static int read_hide(struct shape *shape, const char *value, struct error *err)
{
	g_auto(GStrv) names = g_strsplit(value, ",", -1);

	for (char **name = names; *name; name++)
		if (g_str_equal(*name, "kernel"))
			shape->hides_kernel = true;
		else if (g_str_equal(*name, "runtime"))
			shape->hides_runtime = true;
		else
			return error_set(err, -EINVAL, "kernel, runtime, or both with a comma");
	return 0;
}

static int read_shape(struct shape *shape, enum parameter parameter, const char *value,
		      struct error *err)
{
	switch (parameter) {
	case P_HIDE:
		return read_hide(shape, value, err);
	case P_RECURSION:
		return read_word(value, "collapse", &shape->collapses_recursion, err);
	case P_INVERT:
		return read_word(value, "true", &shape->is_inverted, err);
	case P_SPLIT:
		return read_word(value, "file", &shape->splits_files, err);
	case P_ZOOM:
		shape->zoom = value;
		if (strlen(value) % SHAPE_KEY_LENGTH ||
		    value[strspn(value, G_CSET_a_2_z G_CSET_DIGITS)])
			return error_set(err, -EINVAL, "the value that the page's address has");
		return 0;
	default:
		shape->mark = value;
		shape->mark_filter = function_filter_new(value, err);
		return shape->mark_filter ? 0 : -EINVAL;
	}
}

static int read_value(struct profile_request *request, enum parameter parameter, const char *value,
		      struct error *err)
{
	struct selection *selection = &request->selection;
	int64_t *const instants[P_COUNT] = {
		[P_AT] = &request->span.from_ns,    [P_FROM] = &request->span.from_ns,
		[P_TO] = &request->span.to_ns,	    [P_BASE_FROM] = &request->base.from_ns,
		[P_BASE_TO] = &request->base.to_ns,
	};
	const char **const texts[P_COUNT] = {
		[P_FORMAT] = &request->format,
		[P_ID] = &request->id,
		[P_RECORDING] = &request->recording,
		[P_OF] = &request->lines_of.name,
		[P_OF_FILE] = &request->lines_of.file,
		[P_FOCUS] = &request->shape.focus.name,
		[P_FOCUS_FILE] = &request->shape.focus.file,
	};

	if (instants[parameter])
		return read_instant(request, value, instants[parameter], err);
	if (texts[parameter]) {
		*texts[parameter] = value;
		return 0;
	}
	if (BIT(parameter) & SHAPE)
		return read_shape(&request->shape, parameter, value, err);
	switch (parameter) {
	case P_SECONDS:
		return read_seconds(value, &request->live_ns, err);
	case P_HZ:
		return filter_read_number(value, 1, RECORDER_MAX_HZ, &request->hz, err);
	case P_MAX_OVERHEAD:
		return read_percent(value, &request->max_overhead_percent, err);
	case P_MIN_AGE:
		return read_age(value, &request->min_age_ns, err);
	case P_VIEW:
		return read_word(value, "cause", &request->views_causes, err);
	case P_GROUP_BY:
		return read_group_by(request, value, err);
	case P_TYPE:
		profile_type_find(value, &selection->type);
		return 0;
	case P_CPU:
		selection->has_cpu = true;
		return filter_read_number(value, 0, INT32_MAX, &selection->cpu, err);
	case P_FUNCTION:
		selection->function = function_filter_new(value, err);
		return selection->function ? 0 : -EINVAL;
	case P_LIMIT:
		return filter_read_number(value, 1, REQUEST_MAX_STALLS, &request->max_stalls, err);
	default:
		selection->build_id = keep(request, filter_clean_build_id(value, err));
		return selection->build_id ? 0 : -EINVAL;
	}
}

static int find_parameter(enum request_kind kind, const char *name, struct error *err)
{
	g_autoptr(GString) names = g_string_new(NULL);

	for (int parameter = 0; parameter < P_COUNT; parameter++) {
		if (!(allowed[kind] & BIT(parameter)))
			continue;
		if (g_str_equal(name, parameter_names[parameter]))
			return parameter;
		g_string_append_printf(names, "%s%s", names->len ? ", " : "",
				       parameter_names[parameter]);
	}
	for (const struct filter *filter = filters; filter->name; filter++)
		g_string_append_printf(names, ", %s", filter->name);
	return error_set(err, -EINVAL,
			 "unknown parameter \"%.80s\": use %s, " LABEL_OWN_PREFIX "KEY", name,
			 names->str);
}

/* A program's label that holds a valid id is not kept as a label of its own. */
static const char *id_parameter(const char *name, const char *value)
{
	const char *key = label_own_key(name);

	return key && trace_ids_take(&(struct trace_ids){}, key, value) ? key : NULL;
}

int profile_request_set(struct profile_request *request, const char *name, const char *value,
			struct error *err)
{
	name = id_parameter(name, value) ?: name;

	struct filter own = filter_for_own_label(keep(request, g_strdup(name)));
	const struct filter *filter = label_own_key(name) ? &own : filter_find(name);
	int parameter = filter ? 0 : find_parameter(request->kind, name, err);
	struct error expected;

	if (parameter < 0)
		return parameter;
	if (filter ? selection_wanted(&request->selection, name) != NULL :
		     request->given & BIT(parameter))
		return error_set(err, -EINVAL, "%s= is given twice", name);

	if (filter == &own && ++request->n_own_filters > FILTER_MAX_OWN_LABELS)
		return error_set(err, -EINVAL,
				 "at most %d parameters may be " LABEL_OWN_PREFIX "KEY=",
				 FILTER_MAX_OWN_LABELS);

	const char *trimmed = keep(request, filter_trim(value));

	if (!trimmed[0])
		return error_set(err, -EINVAL, "%s= has no value", name);
	request->given |= filter ? 0 : BIT(parameter);

	int r = filter ? read_filter(request, filter, trimmed, value, &expected) :
			 read_value(request, parameter, trimmed, &expected);

	if (r < 0)
		return error_set(err, -EINVAL, "bad %s=%.80s: expected %s", name, value,
				 expected.message);
	return 0;
}

bool profile_request_has_time(const struct profile_request *request)
{
	return request->given & TIMES;
}

static const char *first_name(uint32_t bits)
{
	return parameter_names[__builtin_ctz(bits)];
}

/* A range of no length means the window that holds that moment. */
static int finish_span(struct span *span, const char *prefix, struct error *err)
{
	if (span->from_ns > span->to_ns)
		return error_set(err, -EINVAL, "%sfrom= is later than %sto=", prefix, prefix);
	span->to_ns = MAX(span->to_ns, span->from_ns + 1);
	return 0;
}

static int finish_time(struct profile_request *request, struct error *err)
{
	uint32_t times = request->given & TIMES, base = request->given & BASE;
	uint32_t others = times & (times - 1);

	if (others && times != RANGE)
		return error_set(err, -EINVAL, "%s= and %s= both choose the time: give one of them",
				 first_name(times), first_name(others));
	if (times == BIT(P_TO) && request->kind != REQUEST_STALLS)
		return error_set(err, -EINVAL, "to= needs from=");
	if (request->hz && !request->live_ns)
		return error_set(err, -EINVAL, "hz= needs seconds=: the past has been sampled");
	if (base && !times && request->kind == REQUEST_EXPLAIN)
		return error_set(err, -EINVAL, "%s= needs from=", first_name(base));
	if (base && base != BASE)
		return error_set(err, -EINVAL, "%s= needs %s=", first_name(base),
				 first_name(BASE & ~base));

	/* A request's id finds it wherever it is. */
	if (!times && allowed[request->kind] & BIT(P_ID) &&
	    selection_needs_ids(&request->selection))
		request->span.from_ns = 0;
	/* With no to=, a from= in the future is outside the history rather than malformed. */
	if (times == BIT(P_AT) || (times == BIT(P_FROM) && span_empty(request->span)))
		request->span.to_ns = request->span.from_ns;
	request->has_base = base;
	return finish_span(&request->span, "", err) ?: finish_span(&request->base, "base_", err);
}

/* Filters narrow a window's id further, and type= shows the same subject in another way. */
static void select_by_id(struct profile_request *request, const struct profile_id_meaning *id)
{
	struct selection *selection = &request->selection;
	const char *cgroup = selection_wanted(selection, LABEL_CGROUP);

	selection->hashes = id->hashes;
	if (cgroup && profile_id_cgroup_hash(cgroup[0] ? cgroup : "/") == id->hashes.cgroup_hash)
		selection->hashes.cgroup = cgroup[0] ? cgroup : "/";
	if (!selection->has_cpu) {
		selection->has_cpu = id->has_cpu;
		selection->cpu = id->cpu;
	}
	if (request->given & BIT(P_TYPE))
		return;
	selection->type = (struct profile_type){};
	if (id->type)
		profile_type_find(id->type, &selection->type);
	if (id->reason && !selection_wanted(selection, LABEL_REASON))
		selection_add_filter(selection, (struct label_filter){ .name = LABEL_REASON,
								       .key = LABEL_REASON,
								       .wanted = id->reason });
}

/* Returns NULL if there is none. A stall is never idle, so links may leave idle waits out. */
static const char *name_unfit_for_stall(const struct profile_request *request)
{
	const struct selection *selection = &request->selection;
	uint32_t extra = request->given & ~(BIT(P_ID) | BIT(P_VIEW) | BIT(P_FORMAT) |
					    BIT(P_GROUP_BY) | SHAPE | LINES_OF);

	if (extra)
		return first_name(extra);
	for (unsigned int i = 0; i < selection->n_filters; i++)
		if (!g_str_equal(selection->filters[i].key, LABEL_IDLE) ||
		    g_str_equal(selection->filters[i].wanted, IDLE_ONLY))
			return selection->filters[i].name;
	return NULL;
}

static int finish_id(struct profile_request *request, struct error *err)
{
	const char *unfit = name_unfit_for_stall(request);
	struct profile_id_meaning id;

	if (profile_id_parse(request->id, &id) < 0)
		return error_set(err, -ENOENT, "\"%.80s\" is not a profile id", request->id);
	if (id.is_stall && unfit)
		return error_set(err, -EINVAL, "this id names one wait, so %s= does not apply",
				 unfit);
	request->span = id.span;
	request->is_stall = id.is_stall;
	request->stall_tid = id.tid;
	request->is_cause = id.is_cause;
	request->cause = id.cause;
	select_by_id(request, &id);
	return 0;
}

static int finish_view(struct profile_request *request, struct error *err)
{
	if (!request->views_causes)
		return 0;
	if (request->is_cause)
		return error_set(err, -EINVAL,
				 "view=cause needs the id of a stall, and this id names one cause");
	if (!request->is_stall)
		return error_set(
			err, -EINVAL,
			"view=cause needs the id of a stall, as /api/v1/stalls lists them: "
			"for the causes in a range, use type=blame");
	request->group_by[0] = request->group_by[0] ?: LABEL_COMM;
	return 0;
}

/* Such a type's probes slow the processes that have them, so a request says which and how long. */
static int finish_on_request(const struct profile_request *request, struct error *err)
{
	const struct selection *selection = &request->selection;
	g_autoptr(GString) subjects = g_string_new(NULL);

	if (request->min_age_ns >= 0 && g_strcmp0(selection->type.name, inuse_type.name) != 0)
		return error_set(err, -EINVAL, "min_age= needs type=inuse");
	if (request->max_overhead_percent && !selection->type.is_on_request)
		return error_set(err, -EINVAL, "max_overhead= needs type=alloc or type=inuse");
	if (!selection->type.is_on_request)
		return 0;
	if (request->live_ns && request->min_age_ns >= request->live_ns)
		return error_set(err, -EINVAL, "min_age= must be less than seconds=");
	if (!(request->live_ns || request->recording) || request->has_base)
		return error_set(err, -EINVAL,
				 "type=%s needs seconds=, and takes no other time: it is not kept",
				 selection->type.name);
	for (const struct filter *filter = filters; filter->name; filter++) {
		if (!filter->names_subject)
			continue;
		if (selection_wanted(selection, filter->name))
			return 0;
		g_string_append_printf(subjects, "%s%s=", subjects->len ? ", " : "", filter->name);
	}
	return error_set(err, -EINVAL, "type=%s needs one of %s", selection->type.name,
			 subjects->str);
}

int profile_request_finish(struct profile_request *request, struct error *err)
{
	int r = finish_time(request, err) ?: finish_on_request(request, err);

	if (r == 0 && request->shape.focus.file && !request->shape.focus.name)
		return error_set(err, -EINVAL, "focus_file= needs focus=");
	request->has_filter = request->selection.n_filters || request->given & FILTERS;
	if (r == 0 && request->id)
		r = finish_id(request, err);
	return r ?: finish_view(request, err);
}
