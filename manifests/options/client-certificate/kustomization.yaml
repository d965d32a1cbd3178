# Accepts only callers with a certificate from a CA in ca.crt of the ConfigMap maint-webhook-client-ca, which you make.
# Set up the API server to show such a certificate first. The CA is read once. To name the certificate, add the argument
# --client-name=NAME to the container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: maint-webhook}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --client-ca=/etc/maint/client-ca/ca.crt}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: maint-webhook, namespace: maint-system}
      spec:
        template:
          spec:
            containers:
              - name: webhook
                volumeMounts: [{name: client-ca, mountPath: /etc/maint/client-ca, readOnly: true}]
            volumes: [{name: client-ca, configMap: {name: maint-webhook-client-ca}}]
