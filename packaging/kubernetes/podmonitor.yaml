# For the Prometheus Operator. Its Prometheus needs `enableFeatures: [exemplar-storage]`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cpulens
  namespace: cpulens
  labels: {app.kubernetes.io/name: cpulens}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cpulens}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {targetLabel: job, replacement: cpulens}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
