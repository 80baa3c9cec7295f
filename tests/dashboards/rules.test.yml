# For `promtool test rules`. Beside each series that fires stands one that must not.
# Time begins at 0 here, so the link of an early alert begins before that.
rule_files:
  - ../../dashboards/prometheus/rules.yml
evaluation_interval: 1m

tests:
  - name: throttling, in a cgroup whose name must be escaped; the link begins before the trouble
    interval: 1m
    input_series:
      - series: 'cpulens_cgroup_cpu_periods_total{instance="a:1", cgroup="/x\\x2dy&id=1 #"}'
        values: 0+600x30
      - series: 'cpulens_cgroup_cpu_throttled_periods_total{instance="a:1", cgroup="/x\\x2dy&id=1 #"}'
        values: 0+0x10 300+300x19
      - series: cpulens_cgroup_cpu_periods_total{instance="a:1", cgroup="/mild"}
        values: 0+600x30
      - series: cpulens_cgroup_cpu_throttled_periods_total{instance="a:1", cgroup="/mild"}
        values: 0+60x30
    alert_rule_test:
      - eval_time: 22m
        alertname: CpulensThrottled
      - eval_time: 30m
        alertname: CpulensThrottled
        exp_alerts:
          - exp_labels: { instance: "a:1", cgroup: '/x\x2dy&id=1 #', severity: warning }
            exp_annotations:
              summary: '/x\x2dy&id=1 # on a:1 runs out of CPU quota in 50% of its periods.'
              profile_url: http://a:1/ui?cgroup=%2Fx%5Cx2dy%26id%3D1+%23&from=480&to=1800

  - name: one hot core, but not a host that is busy throughout
    interval: 1m
    input_series:
      - series: cpulens_cpu_seconds_total{instance="a:1", cpu="0", mode="user"}
        values: 0+30x20
      - series: cpulens_cpu_seconds_total{instance="a:1", cpu="0", mode="softirq"}
        values: 0+30x20
      - series: cpulens_cpu_seconds_total{instance="a:1", cpu="1", mode="user"}
        values: 0+6x20
      - series: cpulens_cpu_seconds_total{instance="a:1", cpu="1", mode="idle"}
        values: 0+54x20
      - series: cpulens_cpu_seconds_total{instance="b:1", cpu="0", mode="user"}
        values: 0+60x20
      - series: cpulens_cpu_seconds_total{instance="b:1", cpu="1", mode="user"}
        values: 0+60x20
    alert_rule_test:
      - eval_time: 20m
        alertname: CpulensHotCore
        exp_alerts:
          - exp_labels: { instance: "a:1", cpu: "0", severity: warning }
            exp_annotations:
              summary: CPU 0 on a:1 is 100% busy while others have room.
              profile_url: http://a:1/ui?cpu=0&from=0&to=1200

  - name: long waits for a CPU, but not a few of them
    interval: 1m
    input_series:
      - series: cpulens_offcpu_seconds_bucket{instance="a:1", cgroup="/busy", reason="runqueue", le="0.0625"}
        values: 0+900x20
      - series: cpulens_offcpu_seconds_bucket{instance="a:1", cgroup="/busy", reason="runqueue", le="+Inf"}
        values: 0+1000x20
      - series: cpulens_cgroup_offcpu_seconds_total{instance="a:1", cgroup="/busy", reason="runqueue"}
        values: 0+30x20
      - series: cpulens_offcpu_seconds_bucket{instance="a:1", cgroup="/idle", reason="runqueue", le="0.0625"}
        values: 0+1x20
      - series: cpulens_offcpu_seconds_bucket{instance="a:1", cgroup="/idle", reason="runqueue", le="+Inf"}
        values: 0+2x20
      - series: cpulens_cgroup_offcpu_seconds_total{instance="a:1", cgroup="/idle", reason="runqueue"}
        values: 0+0.2x20
    alert_rule_test:
      - eval_time: 20m
        alertname: CpulensRunQueueWait
        exp_alerts:
          - exp_labels: { instance: "a:1", cgroup: /busy, reason: runqueue, severity: warning }
            exp_annotations:
              summary: In /busy on a:1, one wait for a CPU in a hundred lasts 62.5ms or more.
              profile_url: http://a:1/ui?type=offcpu&reason=runqueue&cgroup=%2Fbusy&from=-180&to=1200

  - name: IPC halves, on a busy host and on an idle one
    interval: 1m
    input_series:
      - series: cpulens_pmu_events_total{instance="a:1", cpu="0", event="cycles"}
        values: 0+120e9x120
      - series: cpulens_pmu_events_total{instance="a:1", cpu="0", event="instructions"}
        values: 0+240e9x99 24000e9+120e9x20
      - series: cpulens_pmu_events_total{instance="b:1", cpu="0", event="cycles"}
        values: 0+120e6x120
      - series: cpulens_pmu_events_total{instance="b:1", cpu="0", event="instructions"}
        values: 0+240e6x99 24000e6+120e6x20
    alert_rule_test:
      - eval_time: 100m
        alertname: CpulensIpcDrop
      - eval_time: 120m
        alertname: CpulensIpcDrop
        exp_alerts:
          - exp_labels: { instance: "a:1", severity: info }
            exp_annotations:
              summary: Instructions per cycle on a:1 are at 50% of what they were an hour ago.
              profile_url: http://a:1/ui?type=cpu&from=6900&to=7200&base_from=3300&base_to=3600

  - name: lost samples
    interval: 1m
    input_series:
      - series: cpulens_profile_samples_total{instance="a:1", type="cpu", stack="complete"}
        values: 0+900x20
      - series: cpulens_profile_lost_samples_total{instance="a:1", type="cpu", cause="buffer_full"}
        values: 0+100x20
      - series: cpulens_profile_samples_total{instance="a:1", type="offcpu", stack="complete"}
        values: 0+900x20
      - series: cpulens_profile_lost_samples_total{instance="a:1", type="offcpu", cause="buffer_full"}
        values: 0+1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: CpulensLosingSamples
        exp_alerts:
          - exp_labels: { instance: "a:1", type: cpu, severity: info }
            exp_annotations:
              summary: >-
                cpulens on a:1 loses 10% of its cpu samples.
                cpulens_profile_lost_samples_total has the cause.
              profile_url: http://a:1/ui?type=cpu&from=900&to=1200
