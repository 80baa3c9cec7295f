# Run Prometheus with --enable-feature=exemplar-storage, or exemplars are dropped.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: cpulens
    # Links to profiles are made from `instance`, so use addresses that a browser can reach.
    # A browser on another host needs a password, or to be in --web.trusted-network.
    static_configs:
      - targets: ["127.0.0.1:19747"]
