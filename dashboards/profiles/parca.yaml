# Parca pulls each host's CPU profile: parca --config-path=parca.yaml
# cpulens must let it in: by --web.allow-group on the same host, or --web.trusted-network.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: cpulens
    scrape_interval: 10s
    # Or any of Prometheus's kinds of service discovery.
    static_configs:
      - targets: ["127.0.0.1:19747"]
    # These are on by default, and only Go programs have them.
    profiling_config:
      pprof_config:
        block: { enabled: false }
        goroutine: { enabled: false }
        memory: { enabled: false }
        mutex: { enabled: false }
