# The rules of the preset workloads, and nothing that it implies. Each object is judged by itself: a plain apply has its
# Deployment queued, and its ConfigMap goes in at once. Choose this only where no release has more than one object.
apiVersion: kubemaint.dev/v1alpha1
kind: MaintenanceWindow
metadata:
  name: bare-workloads
spec:
  schedule:
    - {start: "22:00", stop: "02:00"}
  match:
    resources:
      - {group: apps, resource: deployments, fields: [spec.template]}
      - {group: apps, resource: deployments, fields: [spec.paused], from: ["true"]}
      - {group: apps, resource: deployments, operations: [DELETE]}
      - {group: apps, resource: statefulsets, fields: [spec.template]}
      - {group: apps, resource: statefulsets, fields: [spec.updateStrategy.rollingUpdate.partition], decrease: true}
      - {group: apps, resource: statefulsets, fields: [spec.updateStrategy.type], from: [OnDelete]}
      - {group: apps, resource: statefulsets, operations: [DELETE]}
      - {group: apps, resource: daemonsets, fields: [spec.template]}
      - {group: apps, resource: daemonsets, fields: [spec.updateStrategy.type], from: [OnDelete]}
      - {group: apps, resource: daemonsets, operations: [DELETE]}
