// The queries and panels that several dashboards share. A scope is a list of label matchers.
import {
  dashboardLink,
  heatmap,
  label,
  lines,
  profileLinks,
  query,
  rate,
  rateBy,
  stat,
  withExemplars,
} from "./parts.mjs";

const BUSY = 'mode!~"idle|iowait|steal"';
// The histogram cannot tell idle waits from others, and these reasons are rarely idleness.
const STALLS = 'reason=~"runqueue|throttled|lock|disk|memory|gc"';
const NO_SLICES = 'cgroup!~"/|.*[.]slice"';

export const NO_SCRAPE = "No data: Prometheus has no scrape of cpulens in this time range.";
export const NO_CPU = "No data: the host is not scraped, or its cpu collector is off.";
export const NO_CGROUP = "No data: the cgroup collector is off, or no such cgroup is a target.";
export const NO_QUOTA = "No data: no cgroup here has a CPU quota of its own.";
export const NO_BPF =
  "No data: this needs the BPF collectors. `cpulens doctor` says why they are off.";
export const NO_WAITS =
  "No data: no such wait ended, or the offcpu collector is off (see `cpulens doctor`).";
const NO_PMU =
  "No data: these events are not counted. Most VMs have no PMU (see `cpulens doctor`).";
const NO_PODS = "No data: this needs pods, and the kubelet's /var/log/pods under --path.rootfs.";
export const NO_DISK = "No data: --storage.path is empty, so the history is in memory only.";

export const toHost = dashboardLink("host", "instance");
const toCgroup = dashboardLink("cgroup", "instance", "cgroup");
export const ofCgroup = `cgroup=${label("cgroup")}`;
export const WAITS = "type=offcpu&idle=exclude";
export const RUNQUEUE = `${WAITS}&reason=runqueue`;
const ofReason = `${WAITS}&reason=${label("reason")}`;

/** @type {(expr: string) => string} */
export const top = (expr) => `topk(10, ${expr})`;

/** @type {(scope: string) => string} */
export const busyByCpu = (scope) =>
  rateBy("instance, cpu", `cpulens_cpu_seconds_total{${scope}, ${BUSY}}`);

/** @type {(scope: string) => string} */
export const throttledShare = (scope) =>
  `${rate(`cpulens_cgroup_cpu_throttled_periods_total{${scope}}`)} / (${rate(`cpulens_cgroup_cpu_periods_total{${scope}}`)} > 0)`;

/**
 * The native histogram where Prometheus has one, and otherwise the classic buckets.
 * @type {(scope: string, labels: string, wrap?: (expr: string) => string) => string}
 */
const waits = (scope, labels, wrap = (expr) => expr) =>
  `${wrap(rateBy(labels, `cpulens_offcpu_seconds{${scope}}`))} or on (${labels}) ${wrap(rateBy(`${labels}, le`, `cpulens_offcpu_seconds_bucket{${scope}}`))}`;

/** @type {(scope: string, labels: string) => string} */
export const p99 = (scope, labels) =>
  waits(scope, labels, (expr) => `histogram_quantile(0.99, ${expr})`);

/** @param {string} scope @param {string} who Begins each legend. */
export const blame = (scope, who) => [
  lines({
    title: "Who made whom wait",
    about:
      "Threads of one cgroup that wait for another, or for their own, on average. The top ten. The profile is the code that made them wait.",
    empty: "No data: no wait had a known cause, or the offcpu collector is off.",
    unit: "short",
    queries: [
      query(
        top(rate(`cpulens_cgroup_blame_seconds_total{${scope}}`)),
        `${who}{{cgroup}} waits for {{cause_cgroup}} ({{reason}})`,
      ),
    ],
    links: profileLinks(
      "type=blame&group_by=cause_cgroup,cause_comm",
      ofCgroup,
      `reason=${label("reason")}`,
    ),
  }),
];

/** @param {string} scope @param {string[]} filters */
export function waitHeatmaps(scope, ...filters) {
  const maps = [
    ["runqueue", "a CPU", NO_WAITS],
    [
      "throttled",
      "the CPU quota",
      "No data: nothing is under a quota, or the offcpu collector is off.",
    ],
    ["lock", "a lock", NO_WAITS],
    ["disk", "the disk", NO_WAITS],
  ].map(([reason, what, empty]) =>
    heatmap({
      title: `Waits for ${what}`,
      about:
        "Waits a second, by their length. Each exemplar is one real wait, and leads to its stack.",
      empty,
      unit: "s",
      queries: [
        {
          ...withExemplars(waits(`${scope}, reason="${reason}"`, "instance"), "{{le}}"),
          format: "heatmap",
        },
      ],
    }),
  );
  const overview = [
    lines({
      title: "Stalled threads",
      about: "Threads that wait in the middle of work, on average. Idle waits are left out.",
      empty: NO_BPF,
      unit: "short",
      queries: [
        // No contention wait is idle, and the exemplars of those are on the plain counter.
        withExemplars(
          rateBy("instance, reason", `cpulens_cgroup_offcpu_seconds_total{${scope}, ${STALLS}}`),
          "{{reason}}",
        ),
        withExemplars(
          rateBy(
            "instance, reason",
            `cpulens_cgroup_active_offcpu_seconds_total{${scope}, ${STALLS.replace("=~", "!~")}}`,
          ),
          "{{reason}}",
        ),
      ],
      links: profileLinks(ofReason, ...filters),
    }),
    lines({
      title: "Length of a wait, 99th percentile",
      about:
        "Of the waits that ended, without the reasons that are mostly idleness. It is only as exact as the buckets are narrow.",
      empty: NO_WAITS,
      unit: "s",
      queries: [withExemplars(p99(`${scope}, ${STALLS}`, "instance, reason"), "{{reason}}")],
      links: profileLinks(ofReason, ...filters),
    }),
    lines({
      title: "Who had the CPU",
      about: "Threads in the run queue, by what ran instead. other_cgroup is a noisy neighbour.",
      empty: NO_BPF,
      unit: "short",
      queries: [
        query(
          rateBy("instance, holder", `cpulens_cgroup_runqueue_seconds_total{${scope}}`),
          "{{holder}}",
        ),
      ],
      links: profileLinks(RUNQUEUE, ...filters),
    }),
  ];
  return [overview, blame(scope, ""), maps.slice(0, 2), maps.slice(2)];
}

/**
 * @param {(event: string) => string} events The rate of one event.
 * @param {string} legend
 * @param {import("./parts.mjs").Link[]} links
 */
export const pmuRatios = (events, legend, links) =>
  [
    [
      "Instructions per cycle",
      "instructions",
      "cycles",
      "short",
      "A fall under the same load points to memory.",
    ],
    [
      "Branch misses",
      "branch-misses",
      "branches",
      "percentunit",
      "The share that was mispredicted.",
    ],
    [
      "Cache misses",
      "cache-misses",
      "cache-references",
      "percentunit",
      "Of the last-level cache on Intel, L2 on AMD, and L1 data on arm64.",
    ],
  ].map(([title, part, whole, unit, about]) =>
    lines({
      title,
      about,
      empty: NO_PMU,
      unit,
      queries: [query(`${events(part)} / (${events(whole)} > 0)`, legend)],
      links,
    }),
  );

/** @param {string} scope */
export function pods(scope) {
  // Where the target has these labels too, Prometheus renames ours, and gives its own to the rest.
  const info = `cpulens_cgroup_info{${scope}, level="pod"`;
  const named = ["namespace", "pod"].reduce(
    (expr, name) => `label_replace(${expr}, "${name}", "$1", "exported_${name}", "(.+)")`,
    `${info}, exported_pod!=""} or ${info}, pod!=""} unless on (instance, pod) cpulens_build_info`,
  );
  const names = `max by (instance, pod_uid, namespace, pod) (${named})`;

  return [
    [
      "CPU by pod",
      "Cores in use.",
      `cpulens_cgroup_cpu_usage_seconds_total{${scope}}`,
      'level="pod"',
    ],
    [
      "Throttling by pod",
      "Seconds a second, over the pod's and its containers' quotas.",
      `cpulens_cgroup_cpu_throttled_seconds_total{${scope}}`,
      'pod_uid!=""',
    ],
    [
      "Run-queue wait by pod",
      "Threads that wait for a CPU, on average.",
      `cpulens_cgroup_offcpu_seconds_total{${scope}, reason="runqueue"}`,
      'pod_uid!=""',
      RUNQUEUE,
    ],
  ].map(([title, about, selector, cgroups, ...filters]) => {
    const byPod = `sum by (instance, pod_uid) (${rate(selector)} * on (instance, cgroup) group_left (pod_uid) cpulens_cgroup_info{${scope}, ${cgroups}})`;

    return lines({
      title,
      about: `${about} The top ten.`,
      empty: NO_PODS,
      unit: "short",
      queries: [
        query(
          top(`${byPod} * on (instance, pod_uid) group_left (namespace, pod) ${names}`),
          "{{namespace}}/{{pod}}",
        ),
      ],
      links: profileLinks(`namespace=${label("namespace")}`, `pod=${label("pod")}`, ...filters),
    });
  });
}

/** @param {string} scope @param {string} legend */
export const topCgroups = (scope, legend) => [
  lines({
    title: "Stalled threads by cgroup",
    about:
      "Threads that wait in the middle of work, on average. Idle waits are left out. The top ten pairs of cgroup and reason.",
    empty: NO_BPF,
    unit: "short",
    queries: [
      query(
        top(rate(`cpulens_cgroup_active_offcpu_seconds_total{${scope}}`)),
        `${legend} {{reason}}`,
      ),
    ],
    links: [...profileLinks(ofCgroup, ofReason), toCgroup],
  }),
  lines({
    title: "CPU by cgroup",
    about: "Cores in use, with descendants. The top ten, without the root and systemd's slices.",
    empty: NO_CGROUP,
    unit: "short",
    queries: [
      query(top(rate(`cpulens_cgroup_cpu_usage_seconds_total{${scope}, ${NO_SLICES}}`)), legend),
    ],
    links: [...profileLinks(ofCgroup), toCgroup],
  }),
  lines({
    title: "Throttled periods by cgroup",
    about: "The share of periods in which the quota ran out. The profile shows what used it.",
    empty: NO_QUOTA,
    unit: "percentunit",
    queries: [query(top(throttledShare(scope)), legend)],
    links: [...profileLinks(ofCgroup), toCgroup],
  }),
];

/** @param {string} always @param {string} more Absent on a host without BPF. */
const plusIfAny = (always, more) => `(${always} + ${more}) or ${always}`;

/** @param {string} scope @param {string} who Begins each legend. */
export const health = (scope, who) =>
  [
    [
      "CPU",
      "Cores that the daemon, its workers and its BPF probes use.",
      NO_SCRAPE,
      "short",
      plusIfAny(
        rate(`process_cpu_seconds_total{${scope}}`),
        `${rate(`cpulens_worker_cpu_seconds_total{${scope}}`)} + sum without (probe) (${rate(`cpulens_probe_cpu_seconds_total{${scope}}`)})`,
      ),
      "daemon",
    ],
    [
      "Memory",
      "The memory of the daemon, its workers and its BPF probes.",
      NO_SCRAPE,
      "bytes",
      plusIfAny(
        `process_resident_memory_bytes{${scope}}`,
        `cpulens_worker_memory_bytes{${scope}} + cpulens_probe_memory_bytes{${scope}}`,
      ),
      "daemon",
    ],
    [
      "Lost samples",
      "Samples a second that were due and are in no profile.",
      NO_BPF,
      "ops",
      rateBy("instance, cause", `cpulens_profile_lost_samples_total{${scope}}`),
      "{{cause}}",
    ],
    [
      "Broken stacks",
      "The share of stacks that did not reach their root.",
      NO_BPF,
      "percentunit",
      `${rateBy("instance, type", `cpulens_profile_samples_total{${scope}, stack="broken"}`)} / (${rateBy("instance, type", `cpulens_profile_samples_total{${scope}}`)} > 0)`,
      "{{type}}",
    ],
  ].map(([title, about, empty, unit, expr, legend]) =>
    lines({
      title,
      about,
      empty,
      unit,
      queries: [query(top(expr), who + legend)],
      links: who ? [toHost] : undefined,
    }),
  );

/** @type {(title: string, about: string, empty: string, unit: string, expr: string) => ReturnType<stat>} */
export const figure = (title, about, empty, unit, expr) =>
  stat({ title, about, empty, unit, queries: [query(expr, title)] });
