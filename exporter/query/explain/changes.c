/*
 * A real host is noisy in ways that no formula for sampling error knows of. So a measure is judged
 * by its own scatter in the base, and must also pass the worst that the base itself had.
 */
#include "exporter/query/explain/changes.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_LOSS_SECONDS 0.2
#define LEAST_LOSS_THREADS 0.002
#define LEAST_WAKEUPS 30

/* The chance of a false finding in one comparison, if the noise were normal. */
#define FALSE_ALARMS 0.01
#define CPU_FACTOR 1.25
#define WAITS_FACTOR 2
#define WORST_FACTOR 1.5

#define BASE_SECONDS 600
#define ENOUGH_BASE_SECONDS 300
#define LEAST_BASE_POINTS 3

double least_loss_seconds(double range_seconds)
{
	return MAX(LEAST_LOSS_SECONDS, LEAST_LOSS_THREADS * range_seconds);
}

static double rate_in(const struct measures *measures, const struct measure *measure,
		      struct stretch stretch)
{
	return measure_sum(measure, stretch) / stretch_seconds(measures, stretch);
}

double traffic_factor(const struct measures *measures, const struct service *service,
		      struct stretch base, struct stretch range)
{
	const struct measure *wakeups = service ? service_measure(service, MEASURE_WAKEUPS) : NULL;

	if (measure_sum(wakeups, base) < LEAST_WAKEUPS)
		return 0;
	return rate_in(measures, wakeups, range) / rate_in(measures, wakeups, base);
}

/*
 * Neighbouring points move together, so beyond the first few, six count as one. And what varies
 * between long points is mostly slow, so a part of one varies little more.
 */
static double independent_seconds(double seconds, double point_seconds)
{
	seconds = MAX(seconds, point_seconds / 4);
	return MIN(seconds, 4 * point_seconds + (seconds - 4 * point_seconds) / 6);
}

/* The variance of the rate over one second, if seconds were independent. */
static double scatter(const struct measures *measures, const struct measure *measure,
		      struct stretch base)
{
	double rate = rate_in(measures, measure, base), sum = 0;
	guint n_points = base.end - base.first;

	for (guint i = base.first; i < base.end; i++) {
		double seconds = point_at(measures, i)->seconds;

		sum += pow(measure_at(measure, i) - rate * seconds, 2) / seconds;
	}
	/* With so few points, take it to vary by a quarter. */
	if (n_points < LEAST_BASE_POINTS)
		return MAX(sum, pow(rate / 4, 2) * stretch_seconds(measures, base) / n_points);
	return sum / (n_points - 1);
}

/* The most that any stretch of the base of about that length has above the mean. */
static double worst_excess(const struct measures *measures, const struct measure *measure,
			   struct stretch base, double length_seconds)
{
	double rate = rate_in(measures, measure, base), worst = 0, excess = 0, seconds = 0;

	for (guint first = base.first, next = first; next < base.end; next++) {
		excess += measure_at(measure, next) - rate * point_at(measures, next)->seconds;
		seconds += point_at(measures, next)->seconds;
		for (; seconds - point_at(measures, first)->seconds >= length_seconds; first++) {
			excess -= measure_at(measure, first) -
				  rate * point_at(measures, first)->seconds;
			seconds -= point_at(measures, first)->seconds;
		}
		worst = MAX(worst, excess * MIN(1, 4 * length_seconds / seconds));
	}
	return worst;
}

bool measure_has_grown(const struct measures *measures, const struct measure *measure,
		       struct stretch base, struct stretch range)
{
	bool is_wait = measure->kind == MEASURE_WAITS || measure->kind == MEASURE_STALLS;
	double traffic = is_wait ? traffic_factor(measures, measure->service, base, range) : 1;
	double seconds = stretch_seconds(measures, range), sum = measure_sum(measure, range);
	double scale = MAX(traffic, 1), rate = rate_in(measures, measure, base);
	double expected = scale * rate * seconds, excess = sum - expected;

	if (excess < least_loss_seconds(seconds) ||
	    sum < (is_wait ? WAITS_FACTOR : CPU_FACTOR) * expected)
		return false;

	guint n_points = base.end - base.first;
	double base_seconds = stretch_seconds(measures, base), step = base_seconds / n_points;
	double period = measure->kind == MEASURE_CPU ? measures->period : 0;
	double variance = MAX(scatter(measures, measure, base), rate * period) *
				  pow(scale * seconds, 2) *
				  (1 / independent_seconds(seconds, step) +
				   1 / independent_seconds(base_seconds, step)) +
			  excess * period;
	/* So many were tried; and a variance from a few points is itself uncertain. */
	double errors = sqrt(2 * log(measures->all->len / FALSE_ALARMS)) * (1 + 1.0 / n_points);

	return excess >= errors * sqrt(variance) &&
	       (base_seconds < 2 * seconds ||
		excess >= WORST_FACTOR * scale * worst_excess(measures, measure, base, seconds));
}

/* What a measure is like when nothing is wrong, even if something was for most of the time. */
struct level {
	double rate, spread;
};

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static struct level calm_level(const struct measures *measures, const struct measure *measure,
			       struct stretch stretch)
{
	guint n = stretch.end - stretch.first;
	g_autofree double *rates = g_new(double, n);

	for (guint i = 0; i < n; i++)
		rates[i] = rate_in(measures, measure,
				   (struct stretch){ stretch.first + i, stretch.first + i + 1 });
	qsort(rates, n, sizeof(*rates), compare_doubles);
	return (struct level){ rates[n / 4], rates[n / 4] - rates[n / 20] };
}

static bool is_high(const struct measures *measures, const struct measure *measure,
		    struct level level, struct stretch stretch)
{
	double seconds = stretch_seconds(measures, stretch), usual = level.rate * seconds;
	double excess = measure_sum(measure, stretch) - usual;
	double period = measure->kind == MEASURE_CPU ? measures->period : 0;

	return excess >= least_loss_seconds(seconds) && excess >= usual / 2 &&
	       excess >= 4 * level.spread * seconds &&
	       excess >= 4 * sqrt((usual + excess / 2) * period);
}

static bool is_high_at(const struct measures *measures, const struct measure *measure,
		       struct level level, guint point)
{
	return is_high(measures, measure, level, (struct stretch){ point, point + 1 });
}

static bool is_a_cost(const struct measure *measure)
{
	if (measure->kind == MEASURE_HOST)
		return g_str_equal(measure->reason, "steal");
	return measure->kind != MEASURE_IDLE && measure->kind != MEASURE_WAKEUPS;
}

/* A high point alone is a blip. It stays in the base, where it raises the bar for the range. */
static void mark_episodes(const struct measures *measures, const struct measure *measure,
			  struct level level, struct stretch before, bool *is_marked)
{
	bool is_next_high = true;

	for (guint i = before.end; i-- > before.first;) {
		bool is_this_high = is_high_at(measures, measure, level, i);

		if (is_this_high && is_next_high) {
			is_marked[i] = true;
			is_marked[MIN(i + 1, before.end - 1)] = true;
		}
		is_next_high = is_this_high;
	}
}

/* The latest run of points that is long enough, or else the longest. */
static struct stretch choose_run(const struct measures *measures, struct stretch before,
				 const bool *is_marked, double wanted_seconds)
{
	struct stretch best = { before.first, before.first };

	for (guint end = before.end; end > before.first; end--) {
		struct stretch run = { end, end };
		double seconds = 0;

		while (run.first > before.first && !is_marked[run.first - 1] &&
		       seconds < wanted_seconds)
			seconds += point_at(measures, --run.first)->seconds;
		if (seconds >= MAX(ENOUGH_BASE_SECONDS, wanted_seconds / 2))
			return run;
		if (seconds > stretch_seconds(measures, best))
			best = run;
		end = MIN(end, run.first + 1);
	}
	return best;
}

struct stretch choose_base(const struct measures *measures, struct stretch before,
			   struct stretch range)
{
	if (before.first >= before.end)
		return before;

	g_autofree bool *is_marked = g_new0(bool, before.end);
	double seconds = stretch_seconds(measures, range);

	for (guint i = 0; i < measures->all->len; i++) {
		const struct measure *measure = measures->all->pdata[i];

		if (!is_a_cost(measure) ||
		    measure_sum(measure, range) < least_loss_seconds(seconds))
			continue;

		struct level level = calm_level(measures, measure, before);

		if (is_high(measures, measure, level, range))
			mark_episodes(measures, measure, level, before, is_marked);
	}

	struct stretch run = choose_run(measures, before, is_marked, MAX(BASE_SECONDS, seconds));

	return run.end - run.first >= MIN(LEAST_BASE_POINTS, (before.end - before.first + 1) / 2) ?
		       run :
		       before;
}

/* It may pause for one point. */
static struct stretch last_episode(const struct measures *measures, const struct measure *measure,
				   struct stretch all)
{
	struct level level = calm_level(measures, measure, all);
	struct stretch episode = { all.end, all.end };

	while (episode.end > all.first && !is_high_at(measures, measure, level, episode.end - 1))
		episode.end--;
	episode.first = episode.end;
	for (guint i = episode.end; i-- > all.first && i + 2 >= episode.first;)
		if (is_high_at(measures, measure, level, i))
			episode.first = i;
	return episode;
}

/* What the episode cost, or 0 if it does not stand out from the time before it. */
static double episode_loss(const struct measures *measures, const struct measure *measure,
			   struct stretch all, struct stretch episode)
{
	if (episode.first >= episode.end || episode.first == all.first)
		return 0;

	struct stretch before = { all.first, episode.first };
	g_autofree bool *is_marked = g_new0(bool, before.end);

	mark_episodes(measures, measure, calm_level(measures, measure, all), before, is_marked);

	struct stretch base = choose_run(measures, before, is_marked, BASE_SECONDS);

	if (base.first == base.end || !measure_has_grown(measures, measure, base, episode))
		return 0;
	return measure_sum(measure, episode) -
	       rate_in(measures, measure, base) * stretch_seconds(measures, episode);
}

/* A slight episode does not hide one just before it that cost ten times as much. */
struct stretch find_last_change(const struct measures *measures, struct stretch all)
{
	g_autofree struct stretch *episodes = g_new0(struct stretch, measures->all->len);
	g_autofree double *losses = g_new0(double, measures->all->len);
	struct stretch last = {};
	double largest = 0, its_loss = 0;

	for (guint i = 0; i < measures->all->len; i++) {
		const struct measure *measure = measures->all->pdata[i];

		if (!is_a_cost(measure) || measure_sum(measure, all) < LEAST_LOSS_SECONDS)
			continue;
		episodes[i] = last_episode(measures, measure, all);
		losses[i] = episode_loss(measures, measure, all, episodes[i]);
		largest = MAX(largest, losses[i]);
	}
	for (guint i = 0; i < measures->all->len; i++) {
		bool overlaps = episodes[i].first < last.end && last.first < episodes[i].end;

		if (losses[i] > largest / 10 &&
		    (overlaps ? losses[i] > its_loss : episodes[i].end > last.end)) {
			last = episodes[i];
			its_loss = losses[i];
		}
	}
	return last;
}
