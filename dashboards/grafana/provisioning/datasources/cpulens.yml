# A Prometheus data source whose exemplars are links. To use one that you have, copy `jsonData`.
apiVersion: 1
datasources:
  - name: Prometheus (cpulens)
    uid: cpulens
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 15s # Prometheus's scrape interval
      exemplarTraceIdDestinations:
        # Exemplars have this label when the daemon has --web.external-url.
        # Provisioning reads $$ as $, and :raw keeps the address from being escaped again.
        - name: profile_url
          url: $${__value.raw:raw}
          urlDisplayLabel: Flame graph
        # A stall in a span has this one. Name your own data source of traces.
        - name: trace_id
          datasourceUid: tempo
