# Each alert's profile_url opens the findings and the flame graph, up to its last evaluation.
# Findings compare a range with the time before it, so the range must begin where the trouble did:
# at most one rate's five minutes before the alert became pending, the time in ALERTS_FOR_STATE.
groups:
  - name: cpulens
    rules:
      - record: instance_cpu:cpulens_cpu_busy:ratio_rate5m
        expr: >-
          sum without (mode) (rate(cpulens_cpu_seconds_total{mode!~"idle|iowait|steal"}[5m]))

      - record: cgroup:cpulens_cgroup_cpu_usage_seconds:rate5m
        expr: rate(cpulens_cgroup_cpu_usage_seconds_total[5m])

      - record: cgroup:cpulens_cgroup_cpu_throttled_periods:ratio_rate5m
        expr: >-
          rate(cpulens_cgroup_cpu_throttled_periods_total[5m])
          / (rate(cpulens_cgroup_cpu_periods_total[5m]) > 0)

      # From the native histogram where there is one, and otherwise from the classic buckets.
      - record: cgroup_reason:cpulens_offcpu_seconds:p99_rate5m
        expr: >-
          histogram_quantile(0.99, rate(cpulens_offcpu_seconds{reason="runqueue"}[5m]))
          or histogram_quantile(0.99, rate(cpulens_offcpu_seconds_bucket{reason="runqueue"}[5m]))

      - record: instance:cpulens_pmu_cycles:rate5m
        expr: sum without (cpu, event) (rate(cpulens_pmu_events_total{event="cycles"}[5m]))

      - record: instance:cpulens_pmu_ipc:ratio_rate5m
        expr: >-
          sum without (cpu, event) (rate(cpulens_pmu_events_total{event="instructions"}[5m]))
          / (instance:cpulens_pmu_cycles:rate5m > 0)

      - record: instance_type:cpulens_profile_lost_samples:ratio_rate5m
        expr: >-
          sum without (cause) (rate(cpulens_profile_lost_samples_total[5m]))
          / (
            sum without (cause) (rate(cpulens_profile_lost_samples_total[5m]))
            + sum without (stack) (rate(cpulens_profile_samples_total[5m])) > 0
          )

      - alert: CpulensThrottled
        expr: cgroup:cpulens_cgroup_cpu_throttled_periods:ratio_rate5m > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.cgroup }} on {{ $labels.instance }} runs out of CPU quota in
            {{ $value | humanizePercentage }} of its periods.
          profile_url: >-
            http://{{ $labels.instance }}/ui?cgroup={{ $labels.cgroup | urlquery }}
            {{- $own := printf "instance=%q, cgroup=%q" $labels.instance $labels.cgroup }}
            {{- $began := printf "ALERTS_FOR_STATE{alertname='CpulensThrottled', %s}" $own }}
            {{- query (printf "(min(%s) or vector(time())) - 300" $began)
            | first | value | printf "&from=%.0f" }}
            {{- query "vector(time())" | first | value | printf "&to=%.0f" }}

      - alert: CpulensHotCore
        expr: >-
          instance_cpu:cpulens_cpu_busy:ratio_rate5m > 0.95
          and ignoring (cpu) avg without (cpu) (instance_cpu:cpulens_cpu_busy:ratio_rate5m) < 0.6
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            CPU {{ $labels.cpu }} on {{ $labels.instance }} is {{ $value | humanizePercentage }}
            busy while others have room.
          profile_url: >-
            http://{{ $labels.instance }}/ui?cpu={{ $labels.cpu }}
            {{- $own := printf "instance=%q, cpu=%q" $labels.instance $labels.cpu }}
            {{- $began := printf "ALERTS_FOR_STATE{alertname='CpulensHotCore', %s}" $own }}
            {{- query (printf "(min(%s) or vector(time())) - 300" $began)
            | first | value | printf "&from=%.0f" }}
            {{- query "vector(time())" | first | value | printf "&to=%.0f" }}

      # The second condition keeps a nearly idle cgroup's few waits from raising it.
      - alert: CpulensRunQueueWait
        expr: >-
          cgroup_reason:cpulens_offcpu_seconds:p99_rate5m{reason="runqueue"} > 0.02
          and rate(cpulens_cgroup_offcpu_seconds_total{reason="runqueue"}[5m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            In {{ $labels.cgroup }} on {{ $labels.instance }}, one wait for a CPU in a hundred
            lasts {{ $value | humanizeDuration }} or more.
          profile_url: >-
            http://{{ $labels.instance }}/ui?type=offcpu&reason=runqueue&cgroup=
            {{- $labels.cgroup | urlquery }}
            {{- $own := printf "instance=%q, cgroup=%q" $labels.instance $labels.cgroup }}
            {{- $began := printf "ALERTS_FOR_STATE{alertname='CpulensRunQueueWait', %s}" $own }}
            {{- query (printf "(min(%s) or vector(time())) - 300" $began)
            | first | value | printf "&from=%.0f" }}
            {{- query "vector(time())" | first | value | printf "&to=%.0f" }}

      # IPC swings on an idle host, so it must be busy now and have been busy then.
      - alert: CpulensIpcDrop
        expr: >-
          instance:cpulens_pmu_ipc:ratio_rate5m
          / avg_over_time(instance:cpulens_pmu_ipc:ratio_rate5m[30m] offset 1h) < 0.7
          and instance:cpulens_pmu_cycles:rate5m > 1e9
          and avg_over_time(instance:cpulens_pmu_cycles:rate5m[30m] offset 1h) > 1e9
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            Instructions per cycle on {{ $labels.instance }} are at
            {{ $value | humanizePercentage }} of what they were an hour ago.
          profile_url: >-
            http://{{ $labels.instance }}/ui?type=cpu
            {{- query "vector(time() - 300)" | first | value | printf "&from=%.0f" }}
            {{- query "vector(time())" | first | value | printf "&to=%.0f" }}
            {{- query "vector(time() - 3900)" | first | value | printf "&base_from=%.0f" }}
            {{- query "vector(time() - 3600)" | first | value | printf "&base_to=%.0f" }}

      - alert: CpulensLosingSamples
        expr: instance_type:cpulens_profile_lost_samples:ratio_rate5m > 0.05
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            cpulens on {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its
            {{ $labels.type }} samples. cpulens_profile_lost_samples_total has the cause.
          profile_url: >-
            http://{{ $labels.instance }}/ui?type={{ $labels.type | urlquery }}
            {{- query "vector(time() - 300)" | first | value | printf "&from=%.0f" }}
            {{- query "vector(time())" | first | value | printf "&to=%.0f" }}
