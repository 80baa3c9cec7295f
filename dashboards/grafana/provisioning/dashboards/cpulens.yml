apiVersion: 1
providers:
  - name: cpulens
    folder: cpulens
    type: file
    options:
      path: /var/lib/grafana/dashboards/cpulens
