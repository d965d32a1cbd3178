# GKE admits pods of a system priority class only where a quota is scoped to it. The number is not meant as a limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
---
apiVersion: v1
kind: Service
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  selector: {app.kubernetes.io/name: maint-webhook}
  ports:
    - {name: admission, port: 443, targetPort: admission}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: maint-webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: maint-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: maint-webhook}
    spec:
      serviceAccountName: maint-webhook
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: maint-webhook}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: maint-webhook:0.1.0
          # Empty, so that patches can append to it.
          args: []
          ports:
            - {name: admission, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
