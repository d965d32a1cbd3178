# With these defaults the chart gives the same objects as `kubectl apply -k manifests`, less the Namespace.

image:
  # A released chart names its image here. From a checkout, push the one from `make image`, and name that.
  repository: maint-webhook
  # The chart's appVersion, if empty.
  tag: ""
  # sha256:…; takes the place of the tag.
  digest: ""
  pullPolicy: ""
# Such as [{name: registry-login}]. The Secrets must be in maint-system.
imagePullSecrets: []

replicas: 2
resources:
  # On a node whose cores are all busy, it takes this to answer in time beside ten senders of the largest releases.
  requests: {cpu: 500m, memory: 64Mi}
  # The webhook's own bound on the request bodies that it holds at once is made to fit this.
  limits: {memory: 256Mi}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
podAnnotations: {}

# For an API server that cannot reach pod addresses. Each replica then needs a node of its own, with both ports free,
# and maint-system needs the Pod Security level privileged.
hostNetwork: false
# Where the pods serve admission.
port: 8443
# Where they serve health checks and metrics.
adminPort: 8080

# Leaves out the right to impersonate. Nothing is replayed, and Queue acts as Deny.
denyOnly: false
# The only users and service accounts that the controller may act as, such as ["system:serviceaccount:ci:deployer"].
# If empty, it may act as anybody.
replayAs: []

# What notices call this cluster.
clusterName: ""
# The image with helm and sh in which `kubectl maint helm upgrade` runs by default.
helmImage: ""
# For how many days the history is kept; at most 400.
historyDays: 7

# With neither of these, the webhook makes and rotates its own certificate.
tls:
  # A Secret in maint-system with tls.crt and tls.key for maint-webhook.maint-system.svc, and ca.crt.
  secretName: ""
  # Has cert-manager keep such a Secret, from a CA that serves nothing else.
  certManager: false

# Accepts only callers with a client certificate. Set up the API server to show one first.
clientCertificate:
  # A ConfigMap in maint-system whose ca.crt holds the CAs of that certificate.
  caConfigMap: ""
  # The common names to accept; any, if empty.
  names: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers from which the API server's calls arrive, such as [{ipBlock: {cidr: 10.0.0.0/28}}].
  apiServer: []
  # NetworkPolicy peers that may read the metrics; anybody, if empty.
  metrics: []

# More flags for maint-webhook, such as [--rotate-every=24h].
extraArgs: []
# More variables, such as [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}] for gates and receivers.
extraEnv: []
