# Each preset is a list of rules in the form of a window's spec.match.resources.
workloads:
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

# brupop cordons and drains only after its update has begun; stopping it then would strand the node.
nodes:
  - resource: nodes
    fields: [spec.unschedulable]
    to: ["true"]
    exceptUsers: ["system:serviceaccount:*:brupop-apiserver-service-account"]

evictions:
  - resource: pods/eviction
    operations: [CREATE]
    exceptUsers: ["system:serviceaccount:*:brupop-apiserver-service-account"]

bottlerocket:
  - {group: brupop.bottlerocket.aws, resource: bottlerocketshadows, fields: [spec.state], from: [Idle], queue: false}

dns:
  - group: networking.k8s.io
    resource: ingresses
    operations: &all [CREATE, UPDATE, DELETE]
    fields:
      - spec.rules[].host
      - spec.tls[].hosts
      - &alpha metadata.annotations["external-dns.alpha.kubernetes.io/*"]
      - &stable metadata.annotations["external-dns.kubernetes.io/*"]
  - {resource: services, operations: *all, fields: [*alpha, *stable]}
  - {group: gateway.networking.k8s.io, resource: httproutes, operations: *all, fields: &route [spec.hostnames, *alpha, *stable]}
  - {group: gateway.networking.k8s.io, resource: grpcroutes, operations: *all, fields: *route}
  - {group: gateway.networking.k8s.io, resource: tlsroutes, operations: *all, fields: *route}
  - {group: externaldns.k8s.io, resource: dnsendpoints, operations: *all, fields: [spec, *alpha, *stable]}

oran:
  - group: clcm.openshift.io
    resource: provisioningrequests
    fields: [spec.templateName, spec.templateVersion, spec.templateParameters]
    done: {condition: ConfigurationApplied, failedReasons: [TimedOut]}

# Helm stores the pending release before it runs a hook or changes an object.
helm:
  - resource: secrets
    operations: [CREATE]
    objectSelector: {matchLabels: {owner: helm}}
    fields: [metadata.labels.status]
    to: [pending-upgrade, pending-rollback]

argo-rollouts:
  - group: argoproj.io
    resource: rollouts
    fields: [spec.template, spec.workloadRef, spec.restartAt]
    done: {field: status.phase, values: [Healthy], failedValues: [Degraded]}

# The topology controller hands an upgrade that has begun on to the control plane and then to the workers.
cluster-api:
  - group: cluster.x-k8s.io
    resource: clusters
    fields: [spec.topology.version, spec.topology.class, spec.topology.classRef]
  - group: cluster.x-k8s.io
    resource: machinedeployments
    fields: [spec.template, spec.rolloutAfter, spec.rollout.after]
    exceptUsers: &topology ["system:serviceaccount:*:capi-manager"]
  - {group: cluster.x-k8s.io, resource: machinepools, fields: [spec.template], exceptUsers: *topology}
  - group: controlplane.cluster.x-k8s.io
    resource: kubeadmcontrolplanes
    fields: [spec.version, spec.machineTemplate, spec.kubeadmConfigSpec, spec.rolloutAfter, spec.rollout.after]
    exceptUsers: *topology
