# For the Prometheus Operator. Its Prometheus needs `enableFeatures: [exemplar-storage]`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cpulens
  namespace: cpulens
  labels:
    app.kubernetes.io/name: cpulens
    # kube-prometheus-stack takes only the PodMonitors that name its Helm release.
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cpulens}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {action: replace, targetLabel: job, replacement: cpulens}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # Links are made from `instance`, and a browser cannot reach a pod's own address.
        - action: replace
          targetLabel: instance
          sourceLabels: [__meta_kubernetes_pod_host_ip]
          replacement: $1:19747
        - action: replace
          targetLabel: instance
          sourceLabels: [__meta_kubernetes_pod_host_ip]
          regex: (.*:.*)
          replacement: "[$1]:19747"
        # These name cpulens's own pod, and would displace those of cpulens_cgroup_info.
        - {action: labeldrop, regex: namespace|pod|container}
