# A Tempo data source whose spans link to their profiles, for Grafana 12 or later.
# Provision it beside cpulens.yml, or copy `correlations` to yours. Provisioning reads $$ as $.
apiVersion: 1
datasources:
  - name: Tempo
    uid: tempo
    type: tempo
    access: proxy
    url: http://127.0.0.1:3200
    correlations:
      - label: Profile of this trace on the span's host
        type: external
        config:
          field: traceID
          # The resource attribute that leads to the span's host. Outside Kubernetes, host.name.
          transformations: &host
            - type: regex
              field: serviceTags
              # A tag is {"key": ..., "value": ...}, in either order.
              expression: '\{(?=[^}]*"key":"k8s\.node\.name")[^}]*"value":"([^"]*)"'
              mapValue: host
          target:
            url: http://$${host}:19747/ui?trace_id=$${traceID}&from=$${__from}&to=$${__to}
      - label: Profile of this span
        type: external
        config:
          field: traceID
          transformations: *host
          target:
            url: http://$${host}:19747/ui?span_id=$${spanID}&from=$${__from}&to=$${__to}
