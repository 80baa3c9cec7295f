// generate.mjs DIRECTORY: writes the Grafana dashboards there. `make dashboards` runs it.
import { writeFileSync } from "node:fs";

import {
  NO_BPF,
  NO_CGROUP,
  NO_CPU,
  NO_DISK,
  NO_QUOTA,
  NO_SCRAPE,
  NO_WAITS,
  RUNQUEUE,
  WAITS,
  blame,
  busyByCpu,
  figure,
  health,
  ofCgroup,
  p99,
  pmuRatios,
  pods,
  throttledShare,
  top,
  toHost,
  topCgroups,
  waitHeatmaps,
} from "./panels.mjs";
import {
  chosen,
  dashboard,
  explainButtons,
  heatmap,
  label,
  lines,
  picker,
  profileLinks,
  query,
  rate,
  rateBy,
  withExemplars,
} from "./parts.mjs";

// Values go into PromQL's raw strings. Grafana has no format that escapes both the backslashes of
// systemd's names and quotes.
const JOB = "job=`${job:raw}`";
const HOST = "instance=`${instance:raw}`";
const CGROUP = HOST + ", cgroup=`${cgroup:raw}`";
const SUBTREE = HOST + ", cgroup=~`${cgroup:regex}(/.*)?`";

const ofChosenCgroup = `cgroup=${chosen("cgroup")}`;
const hostPicker = picker("instance", "Host", "cpulens_build_info");

const fleet = dashboard(
  "fleet",
  {
    about: "Which hosts, cgroups and pods are short of CPU.",
    pickers: [picker("job", "Job", "cpulens_build_info")],
  },
  {
    Hosts: [
      [
        figure(
          "Hosts up",
          "Targets whose last scrape succeeded.",
          NO_SCRAPE,
          "short",
          `sum(up{${JOB}})`,
        ),
        figure(
          "Hosts down",
          "Targets whose last scrape failed.",
          NO_SCRAPE,
          "short",
          `sum(1 - up{${JOB}})`,
        ),
        figure("Cores in use", "Over all hosts.", NO_CPU, "short", `sum(${busyByCpu(JOB)})`),
        figure(
          "Failing collectors",
          "Over all hosts. Being unsupported is no failure.",
          NO_SCRAPE,
          "short",
          `sum(1 - cpulens_collector_success{${JOB}})`,
        ),
      ],
      [
        lines({
          title: "Busiest hosts",
          about: "The average over each host's CPUs. The top ten.",
          empty: NO_CPU,
          unit: "percentunit",
          queries: [query(top(`avg by (instance) (${busyByCpu(JOB)})`), "{{instance}}")],
          links: [...profileLinks(), toHost],
        }),
        lines({
          title: "Busiest cores",
          about:
            "One full core on a quiet host is a thread or an interrupt at its limit. The top ten.",
          empty: NO_CPU,
          unit: "percentunit",
          queries: [query(top(busyByCpu(JOB)), "{{instance}} CPU {{cpu}}")],
          links: [...profileLinks(`cpu=${label("cpu")}`), toHost],
        }),
        lines({
          title: "Wait for a CPU, 99th percentile",
          about: "The top ten hosts.",
          empty: NO_WAITS,
          unit: "s",
          queries: [query(top(p99(`${JOB}, reason="runqueue"`, "instance")), "{{instance}}")],
          links: [...profileLinks(RUNQUEUE), toHost],
        }),
      ],
    ],
    Cgroups: [topCgroups(JOB, "{{instance}} {{cgroup}}"), blame(JOB, "{{instance}} ")],
    Pods: [pods(JOB)],
    "Performance counters": [
      pmuRatios(
        (event) => rateBy("instance", `cpulens_pmu_events_total{${JOB}, event="${event}"}`),
        "{{instance}}",
        [...profileLinks(), toHost],
      ),
    ],
    "cpulens itself": [health(JOB, "{{instance}} ")],
  },
);

const host = dashboard(
  "host",
  {
    about: "Where one host's CPUs go, and what its threads wait for.",
    pickers: [hostPicker],
    links: explainButtons(),
  },
  {
    CPUs: [
      [
        heatmap(
          {
            title: "Use of each core",
            about: "A row for each CPU.",
            empty: NO_CPU,
            unit: "none",
            queries: [query(busyByCpu(HOST), "{{cpu}}")],
            links: profileLinks(`cpu=${label("cpu")}`),
          },
          true,
        ),
      ],
      [
        lines({
          title: "CPU by mode",
          about: "Cores in each mode but idle.",
          empty: NO_CPU,
          unit: "short",
          queries: [
            query(
              rateBy("instance, mode", `cpulens_cpu_seconds_total{${HOST}, mode!="idle"}`),
              "{{mode}}",
            ),
          ],
          links: profileLinks(),
        }),
        lines({
          title: "Busiest cores",
          about: "The top ten. An exemplar leads to the profile of one CPU in one window.",
          empty: NO_CPU,
          unit: "percentunit",
          queries: [withExemplars(top(busyByCpu(HOST)), "CPU {{cpu}}")],
          links: profileLinks(`cpu=${label("cpu")}`),
        }),
      ],
    ],
    Cgroups: [topCgroups(HOST, "{{cgroup}}")],
    Waits: waitHeatmaps(HOST),
    Pods: [pods(HOST)],
    "Performance counters": [
      pmuRatios(
        (event) => rateBy("instance, cpu", `cpulens_pmu_events_total{${HOST}, event="${event}"}`),
        "CPU {{cpu}}",
        profileLinks(`cpu=${label("cpu")}`),
      ),
    ],
    "cpulens itself": [
      [
        figure(
          "History",
          "How far back profiles go.",
          NO_BPF,
          "s",
          `time() - cpulens_storage_oldest_timestamp_seconds{${HOST}}`,
        ),
        figure(
          "History on disk",
          "The size of --storage.path.",
          NO_DISK,
          "bytes",
          `cpulens_storage_size_bytes{${HOST}}`,
        ),
        figure(
          "Windows not saved",
          "Since the daemon started. Its log has the cause.",
          NO_DISK,
          "short",
          `cpulens_storage_dropped_windows_total{${HOST}}`,
        ),
        figure(
          "Cgroups left out",
          "Those beyond --collector.cgroup.max.",
          NO_CGROUP,
          "short",
          `cpulens_omitted_cgroups{${HOST}}`,
        ),
      ],
      health(HOST, ""),
      [
        [
          "Collectors that work",
          "0 for one that fails, or that this host does not support.",
          "short",
          `cpulens_collector_success{${HOST}} * cpulens_collector_supported{${HOST}}`,
        ],
        [
          "Time to collect",
          "How long each collector took in a scrape.",
          "s",
          `cpulens_collector_duration_seconds{${HOST}}`,
        ],
      ].map(([title, about, unit, expr]) =>
        lines({ title, about, empty: NO_SCRAPE, unit, queries: [query(expr, "{{collector}}")] }),
      ),
    ],
  },
);

const cgroup = dashboard(
  "cgroup",
  {
    about: "Why one service, pod or container is slow.",
    // A backquote would end the raw string that holds the name.
    pickers: [
      hostPicker,
      picker("cgroup", "Cgroup", `cpulens_cgroup_info{${HOST}, cgroup!~"/|.*\\\\x60.*"}`),
    ],
    links: explainButtons(ofChosenCgroup),
  },
  {
    "CPU and quota": [
      [
        lines({
          title: "CPU and its limit",
          about: "Cores in use, with descendants, and the tightest quota on the way to the root.",
          empty: NO_CGROUP,
          unit: "short",
          queries: [
            withExemplars(rate(`cpulens_cgroup_cpu_usage_seconds_total{${CGROUP}}`), "used"),
            query(`cpulens_cgroup_cpu_limit_cores{${CGROUP}}`, "limit"),
          ],
          links: profileLinks(ofCgroup),
        }),
        lines({
          title: "Pressure",
          about: "The share of time in which some busy task was stalled on a resource.",
          empty: "No data: pressure needs cgroup v2, and a kernel with PSI turned on.",
          unit: "percentunit",
          queries: [
            query(
              rate(`cpulens_cgroup_pressure_seconds_total{${CGROUP}, kind="some"}`),
              "{{resource}}",
            ),
          ],
          links: profileLinks(ofCgroup, WAITS),
        }),
      ],
      [
        lines({
          title: "Throttled periods",
          about: "The share of periods in which the quota ran out, here and in descendants.",
          empty: NO_QUOTA,
          unit: "percentunit",
          queries: [query(throttledShare(SUBTREE), "{{cgroup}}")],
          links: profileLinks(ofCgroup),
        }),
        lines({
          title: "Throttled time",
          about: "Seconds a second, summed over CPUs. An exemplar leads to what used the quota.",
          empty: NO_QUOTA,
          unit: "short",
          queries: [
            withExemplars(
              rate(`cpulens_cgroup_cpu_throttled_seconds_total{${SUBTREE}}`),
              "{{cgroup}}",
            ),
          ],
          links: profileLinks(ofCgroup),
        }),
      ],
    ],
    "Waits, with descendants": waitHeatmaps(SUBTREE, ofChosenCgroup),
    "Performance counters, with descendants": [
      pmuRatios(
        (event) =>
          rateBy("instance", `cpulens_cgroup_pmu_events_total{${SUBTREE}, event="${event}"}`),
        "this cgroup",
        profileLinks(ofChosenCgroup),
      ),
    ],
  },
);

for (const [name, json] of Object.entries({ fleet, host, cgroup }))
  writeFileSync(`${process.argv[2]}/${name}.json`, JSON.stringify(json, null, 2) + "\n");
