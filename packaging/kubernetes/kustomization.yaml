# kubectl apply -k packaging/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [daemonset.yaml, podmonitor.yaml]

# Set these. The rest of the file only puts them in their places.
images:
  - name: registry.example.org/cpulens
    newName: registry.example.org/cpulens
configMapGenerator:
  - name: settings
    literals:
      # Where your browsers are. Everyone there may read the profiles of every pod.
      - browsers=192.0.2.0/24
      # Your Prometheus's namespace, and the Helm release of kube-prometheus-stack.
      - prometheus-namespace=monitoring
      - prometheus-release=kube-prometheus-stack
    options:
      annotations: {config.kubernetes.io/local-config: "true"}

patches:
  # Links lead to the node's address. Where that is IPv6, write [$(NODE_IP)].
  - target: {kind: DaemonSet}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/ports/0/hostPort, value: 19747}
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          - {name: BROWSERS, value: below}
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --web.external-url=http://$(NODE_IP):19747
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --web.trusted-network=$(BROWSERS)
  - target: {kind: NetworkPolicy}
    patch: |
      - {op: add, path: /spec/ingress/0/from/-, value: {ipBlock: {cidr: below}}}

replacements:
  - source: {kind: ConfigMap, name: settings, fieldPath: data.browsers}
    targets:
      - select: {kind: DaemonSet}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=BROWSERS].value"]
      - select: {kind: NetworkPolicy}
        fieldPaths: [spec.ingress.0.from.1.ipBlock.cidr]
  - source: {kind: ConfigMap, name: settings, fieldPath: data.prometheus-namespace}
    targets:
      - select: {kind: NetworkPolicy}
        fieldPaths:
          - spec.ingress.0.from.0.namespaceSelector.matchLabels.[kubernetes.io/metadata.name]
  - source: {kind: ConfigMap, name: settings, fieldPath: data.prometheus-release}
    targets:
      - select: {kind: PodMonitor}
        fieldPaths: [metadata.labels.release]
