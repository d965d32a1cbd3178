# Lets the controller act only as those whom further roles name, such as the ones in examples/replay-as.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ClusterRole, name: maint-webhook-impersonate}
    patch: |
      - op: replace
        path: /rules
        value: [{apiGroups: [authentication.k8s.io], resources: [userextras/kubemaint.dev/run], verbs: [impersonate]}]
  # A replica asks for its rights when it starts, and this has it start anew.
  - target: {kind: Deployment, name: maint-webhook}
    patch: |
      - {op: add, path: /spec/template/metadata/annotations, value: {kubemaint.dev/replay-as: "[]"}}
