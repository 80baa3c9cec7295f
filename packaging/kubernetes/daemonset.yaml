apiVersion: v1
kind: Namespace
metadata:
  name: cpulens
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cpulens
  namespace: cpulens
  labels: {app.kubernetes.io/name: cpulens}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cpulens}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cpulens}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: cpulens
          # Build packaging/Containerfile, push it, and name it here or in kustomization.yaml.
          image: registry.example.org/cpulens:0.1.0
          args:
            - --web.listen-address=:19747
            # Other pods get the metrics, and `kubectl port-forward` gets profiles too. For Alloy,
            # Parca or Alertmanager, name the pods' network: the policy below then decides.
            # - --web.trusted-network=10.244.0.0/16
            - --path.cgroupfs=/host/cgroup
            - --path.rootfs=/host
            - --privileges.minimal
          ports:
            - {name: http, containerPort: 19747}
          startupProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            # Room for two workers at their caps. Under a CPU limit, samples would be lost.
            limits: {memory: 1536Mi}
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                # Dropped at the start, unless the node's kernel.perf_event_paranoid is above 2.
                - SYS_ADMIN
            seccompProfile: {type: RuntimeDefault}
            # The default profiles forbid reading processes outside the container.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            - {name: pods, mountPath: /host/var/log/pods, readOnly: true}
            - {name: containers, mountPath: /host/var/log/containers, readOnly: true}
            - {name: history, mountPath: /var/lib/cpulens}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # Only the names in these two are read, and no log.
        - name: pods
          hostPath: {path: /var/log/pods, type: DirectoryOrCreate}
        - name: containers
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        - name: history
          hostPath: {path: /var/lib/cpulens, type: DirectoryOrCreate}
---
# The metrics name every cgroup on the node. Name your Prometheus's namespace here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cpulens
  namespace: cpulens
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cpulens}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: http
