// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The clock around the timed part, and the figures that come from it. */
#include "fabric/fabric.h"
#include "lib/histogram.h"

/* The scheduler only brings the sum up to date when it runs. */
u64 krping_cpu_time(void)
{
	schedule();
	return READ_ONCE(current->se.sum_exec_runtime);
}

void krping_traffic(struct krping_end *end, struct krping_traffic *traffic)
{
	struct krping_lane *lane;
	unsigned int i, kind;

	memset(traffic, 0, KRPING_KINDS * sizeof(*traffic));
	krping_for_each_lane(end, i, lane) {
		for (kind = 0; kind < KRPING_KINDS; kind++) {
			traffic[kind].bytes += atomic64_read(&lane->traffic[kind].bytes);
			traffic[kind].messages += atomic64_read(&lane->traffic[kind].messages);
		}
	}
}

/* A warm-up leaves no trace, even in the live counters. */
void krping_forget_traffic(struct krping_end *end)
{
	struct krping_lane *lane;
	unsigned int i, kind;

	krping_for_each_lane(end, i, lane) {
		for (kind = 0; kind < KRPING_KINDS; kind++) {
			atomic64_set(&lane->traffic[kind].bytes, 0);
			atomic64_set(&lane->traffic[kind].messages, 0);
		}
	}
}

void krping_start_clock(struct krping_end *end)
{
	struct krping_meter *meter = &end->meter;
	struct krping_lane *lane;
	unsigned int i;

	krping_for_each_lane(end, i, lane) {
		lane->ops = 0;
		lane->cpu_ns = 0;
		lane->post = (struct krping_cost){};
		lane->poll = (struct krping_cost){};
	}
	end->lane.cpu_ns = krping_cpu_time();
	*meter = (struct krping_meter){ .running = true, .next_second = jiffies + HZ };
	if (end->opts.duration)
		meter->expiry = get_jiffies_64() + (u64)end->opts.duration * HZ + 1;
	meter->start_ns = ktime_get_ns();
	meter->second_ns = meter->start_ns;
}

/* Only the first call counts. */
void krping_stop_clock(struct krping_end *end)
{
	struct krping_meter *meter = &end->meter;

	if (!meter->running)
		return;
	meter->elapsed_ns = ktime_get_ns() - meter->start_ns;
	meter->running = false;
	end->lane.cpu_ns = krping_cpu_time() - end->lane.cpu_ns;
}

void krping_tend_meter(struct krping_end *end)
{
	struct krping_meter *meter = &end->meter;
	struct krping_lane *lane;
	unsigned long ops = 0;
	unsigned int i;
	u64 now, rate;

	if (likely(!meter->running || time_before(jiffies, meter->next_second)))
		return;
	now = ktime_get_ns();
	krping_for_each_lane(end, i, lane)
		ops += READ_ONCE(lane->ops);
	rate = krping_scale(ops - meter->ops, NSEC_PER_SEC, now - meter->second_ns);
	meter->slowest = meter->second_ns == meter->start_ns ? rate : min(meter->slowest, rate);
	meter->fastest = max(meter->fastest, rate);
	meter->ops = ops;
	meter->second_ns = now;
	meter->next_second = jiffies + HZ;
}

/* @bytes_each is 0 for a test that is not about bandwidth. */
void krping_rate_figures(struct krping_end *end, u64 ops, u32 bytes_each)
{
	const struct krping_meter *meter = &end->meter;

	if (!meter->elapsed_ns)
		return;
	krping_figure(end, "elapsed_ns", meter->elapsed_ns);
	krping_figure(end, "ops_per_s", krping_scale(ops, NSEC_PER_SEC, meter->elapsed_ns));
	if (bytes_each)
		krping_figure(end, "bytes_per_s",
			      krping_scale(ops, (u64)bytes_each * NSEC_PER_SEC, meter->elapsed_ns));
	if (!meter->fastest)
		return;
	krping_figure(end, "slowest_ops_per_s", meter->slowest);
	krping_figure(end, "fastest_ops_per_s", meter->fastest);
}

static void print_histogram(struct krping_end *end, const struct krping_hist *hist)
{
	unsigned int i;

	for (i = 0; i < KRPING_HIST_BUCKETS; i++)
		if (hist->buckets[i])
			krping_print(end->run->output,
				     "histogram id=%u size=%u from_ns=%llu to_ns=%llu count=%llu\n",
				     end->run->id, end->result.size, krping_hist_floor(i),
				     krping_hist_floor(i + 1) - 1, hist->buckets[i]);
}

void krping_latency_figures(struct krping_end *end, const struct krping_hist *hist)
{
	if (!hist->count)
		return;
	krping_figure(end, "lat_min_ns", hist->min);
	krping_figure(end, "lat_p50_ns", krping_hist_permille(hist, 500));
	krping_figure(end, "lat_p99_ns", krping_hist_permille(hist, 990));
	krping_figure(end, "lat_p999_ns", krping_hist_permille(hist, 999));
	krping_figure(end, "lat_max_ns", hist->max);
	krping_figure(end, "lat_mean_ns", krping_hist_mean(hist));
	krping_figure(end, "lat_stddev_ns", krping_hist_stddev(hist));
	if (end->opts.histogram)
		print_histogram(end, hist);
}

void krping_cost_figures(struct krping_end *end)
{
	struct krping_cost post = {}, poll = {};
	u64 elapsed = end->meter.elapsed_ns;
	struct krping_lane *lane;
	unsigned int i;
	u64 cpu = 0;

	if (!elapsed)
		return;
	krping_for_each_lane(end, i, lane) {
		/* A thread's time is read just outside the clock's. */
		cpu += min(lane->cpu_ns, elapsed);
		post.ns += lane->post.ns;
		post.samples += lane->post.samples;
		poll.ns += lane->poll.ns;
		poll.samples += lane->poll.samples;
	}
	krping_figure(end, "cpu_pct", krping_scale(cpu, 100, elapsed));
	if (post.samples)
		krping_figure(end, "post_ns", div64_u64(post.ns, post.samples));
	if (poll.samples)
		krping_figure(end, "poll_ns", div64_u64(poll.ns, poll.samples));
}
