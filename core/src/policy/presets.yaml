# Each preset is a list of rules in the form of a window's spec.match.resources. workloads also implies the presets for
# tools, and holds deployers.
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
  # kubectl drain goes on after a denied cordon. This rule counts only for a node that is not cordoned.
  - resource: pods/eviction
    operations: [CREATE]
    exceptUsers: ["system:serviceaccount:*:brupop-apiserver-service-account", "system:serviceaccount:kube-system:*"]

evictions:
  - resource: pods/eviction
    operations: [CREATE]
    exceptUsers: ["system:serviceaccount:*:brupop-apiserver-service-account"]

# The taint is the first write of a voluntary disruption. A node that is being deleted gets it too, and must.
karpenter:
  - resource: nodes
    fields: ["spec.taints[].key"]
    gains: [karpenter.sh/disrupted]
    exceptTerminating: true

bottlerocket:
  - {group: brupop.bottlerocket.aws, resource: bottlerocketshadows, fields: [spec.state], from: [Idle], queue: false}

# cert-manager answers a challenge with an Ingress or an HTTPRoute for a host that has its record already.
dns:
  - group: networking.k8s.io
    resource: ingresses
    exceptUsers: &solver ["system:serviceaccount:*cert-manager"]
    operations: &all [CREATE, UPDATE, DELETE]
    fields:
      - spec.rules[].host
      - spec.tls[].hosts
      - &alpha metadata.annotations["external-dns.alpha.kubernetes.io/*"]
      - &stable metadata.annotations["external-dns.kubernetes.io/*"]
  # The class decides whether an instance of external-dns sees the Ingress at all.
  - group: networking.k8s.io
    resource: ingresses
    exceptUsers: *solver
    fields: [spec.ingressClassName, 'metadata.annotations["kubernetes.io/ingress.class"]']
  - {resource: services, operations: *all, fields: [*alpha, *stable]}
  - resource: services
    having: [*alpha, *stable]
    fields: [spec.type, spec.externalName, spec.externalIPs, spec.externalTrafficPolicy, spec.publishNotReadyAddresses]
  # A node port has an SRV record.
  - {resource: services, having: [*alpha, *stable], fields: ["spec.ports[].nodePort", "spec.ports[].protocol"]}
  # A route without hostnames takes its listener's, and its parent decides where its records point.
  - group: &gateway gateway.networking.k8s.io
    resource: gateways
    operations: *all
    fields: ["spec.listeners[].hostname", *alpha, *stable]
  # These decide which routes a listener accepts.
  - group: *gateway
    resource: gateways
    fields: &accepts
      ["spec.listeners[].name", "spec.listeners[].protocol", "spec.listeners[].port", "spec.listeners[].allowedRoutes"]
  - {group: *gateway, resource: gateways, fields: [spec.allowedListeners]}
  - group: *gateway
    resource: listenersets
    operations: *all
    fields: ["spec.listeners[].hostname", spec.parentRef, *alpha, *stable]
  - {group: *gateway, resource: listenersets, fields: *accepts}
  - group: *gateway
    resource: httproutes
    operations: *all
    exceptUsers: *solver
    fields: &route [spec.hostnames, spec.parentRefs, *alpha, *stable]
  - {group: *gateway, resource: grpcroutes, operations: *all, fields: *route}
  - {group: *gateway, resource: tlsroutes, operations: *all, fields: *route}
  - {group: *gateway, resource: tcproutes, operations: *all, fields: &port [spec.parentRefs, *alpha, *stable]}
  - {group: *gateway, resource: udproutes, operations: *all, fields: *port}
  - {group: externaldns.k8s.io, resource: dnsendpoints, operations: *all, fields: [spec, *alpha, *stable]}

oran:
  - group: clcm.openshift.io
    resource: provisioningrequests
    fields: [spec.templateName, spec.templateVersion, spec.templateParameters]
    done: {field: status.provisioningStatus.provisioningPhase, values: [fulfilled], failedValues: [failed]}

# The next three presets do more than rules can say; tools/ has the rest.
#
# Helm stores the pending release before it runs a hook or changes an object. An uninstall runs its hook first, and
# goes on when its Secret is refused, so the deletion of each object is held too.
helm: &helm
  - resource: secrets
    operations: [CREATE]
    objectSelector: {matchLabels: {owner: helm}}
    fields: [metadata.labels.status]
    to: [pending-upgrade, pending-rollback]
  - resource: secrets
    objectSelector: {matchLabels: {owner: helm}}
    fields: [metadata.labels.status]
    to: [uninstalling]
  - group: batch
    resource: jobs
    operations: [CREATE]
    fields: ['metadata.annotations["helm.sh/hook"]']
    to: [pre-delete]

# The same for service accounts. It also denies kustomize-controller's dry run of what the window's other rules hold,
# and each of its deletions.
flux: *helm

# A sync begins when an Application gets an operation. That counts in the namespace that it deploys to.
argo-cd:
  - {group: argoproj.io, resource: applications, fields: [operation], queue: false}

# It holds deployers, and their new workloads too. What `apply --force` deleted could then not come back.
kubectl-apply:
  - {group: apps, resource: deployments, operations: [DELETE]}
  - {group: apps, resource: statefulsets, operations: [DELETE]}
  - {group: apps, resource: daemonsets, operations: [DELETE]}

# The controller writes the whole Rollout back in its own spelling. A paused canary may wait for a person for ever.
argo-rollouts:
  - group: argoproj.io
    resource: rollouts
    fields: [spec.template, spec.workloadRef, spec.restartAt]
    exceptUsers: ["system:serviceaccount:*:argo-rollouts"]
    done: {field: status.phase, values: [Healthy, Paused], failedValues: [Degraded]}

# What replaces machines, in v1beta1 and v1beta2. The topology controller hands an upgrade that has begun on to the
# control plane and then to the workers.
cluster-api:
  - group: &capi cluster.x-k8s.io
    resource: clusters
    fields:
      - spec.topology.version
      - spec.topology.class
      - spec.topology.classNamespace
      - spec.topology.classRef
      - spec.topology.variables
      - spec.topology.controlPlane.variables
      - spec.topology.controlPlane.rollout.after
  - group: *capi
    resource: clusters
    fields:
      - spec.topology.workers.machineDeployments[].class
      - spec.topology.workers.machineDeployments[].failureDomain
      - spec.topology.workers.machineDeployments[].variables
      - spec.topology.workers.machineDeployments[].rollout.after
  - group: *capi
    resource: clusters
    fields:
      - spec.topology.workers.machinePools[].class
      - spec.topology.workers.machinePools[].failureDomains
      - spec.topology.workers.machinePools[].variables
  - {group: *capi, resource: clusterclasses, fields: [spec.controlPlane, spec.workers, spec.patches, spec.variables]}
  - group: *capi
    resource: machinedeployments
    fields:
      - &version spec.template.spec.version
      - &bootstrap spec.template.spec.bootstrap
      - &infrastructure spec.template.spec.infrastructureRef
      - &domain spec.template.spec.failureDomain
      - spec.rolloutAfter
      - spec.rollout.after
    exceptUsers: &topology ["system:serviceaccount:*:capi-manager"]
  - group: *capi
    resource: machinepools
    fields: [*version, *bootstrap, *infrastructure, *domain, spec.failureDomains]
    exceptUsers: *topology
  - group: controlplane.cluster.x-k8s.io
    resource: kubeadmcontrolplanes
    fields:
      - spec.version
      - spec.machineTemplate.infrastructureRef
      - spec.machineTemplate.spec.infrastructureRef
      - spec.kubeadmConfigSpec
      - spec.rolloutAfter
      - spec.rollout.after
    exceptUsers: *topology

# What restarts instances. A supervised cluster stops before its primary, and waits for a person.
cloudnative-pg:
  - group: &cnpg postgresql.cnpg.io
    resource: clusters
    fields:
      - metadata.annotations["kubectl.kubernetes.io/restartedAt"]
      - spec.imageName
      - spec.imageCatalogRef
      - spec.resources
      - spec.affinity
      - spec.topologySpreadConstraints
      - spec.schedulerName
      - spec.env
      - spec.envFrom
      - spec.probes
      - spec.startDelay
      - spec.stopDelay
      - spec.livenessProbeTimeout
      - spec.logLevel
      - spec.securityContext
      - spec.podSecurityContext
      - spec.seccompProfile
      - spec.projectedVolumeTemplate
      - spec.ephemeralVolumeSource
      - spec.ephemeralVolumesSizeLimit
      - spec.tablespaces[].name
      - spec.postgresql.extensions
      - spec.postgresql.shared_preload_libraries
    exceptUsers: &operator ["system:serviceaccount:*:cnpg-manager", "system:serviceaccount:*:cnpg-cloudnative-pg"]
    done:
      field: status.phase
      values: [Cluster in healthy state, Waiting for user action]
      unchangedAfter: 1m
      failedValues:
        - Invalid cluster definition
        - Cluster has incomplete or invalid image catalog
        - Cluster is unrecoverable and needs manual intervention
  # A sidecar, or archive_mode. A parameter of these extensions has the operator preload it.
  - group: *cnpg
    resource: clusters
    exceptUsers: *operator
    fields:
      - spec.plugins
      - spec.monitoring.tls.enabled
      - spec.replica.enabled
      - spec.replica.primary
      - metadata.annotations["cnpg.io/skipWalArchiving"]
  - group: *cnpg
    resource: clusters
    exceptUsers: *operator
    fields:
      - spec.postgresql.parameters["auto_explain.*"]
      - spec.postgresql.parameters["pg_failover_slots.*"]
      - spec.postgresql.parameters["pg_stat_statements.*"]
      - spec.postgresql.parameters["pgaudit.*"]
  # Hibernation stops every instance, so it could never count as done. Waking up is let in.
  - {group: *cnpg, resource: clusters, fields: ['metadata.annotations["cnpg.io/hibernation"]'], to: ["on"], queue: false}
  - {group: *cnpg, resource: clusters, fields: [spec.walStorage], from: [""], exceptUsers: *operator}
  # The parameters that PostgreSQL reads only at its start. It reloads the others.
  - group: *cnpg
    resource: clusters
    exceptUsers: *operator
    fields:
      - spec.postgresql.parameters.max_active_replication_origins
      - spec.postgresql.parameters.max_connections
      - spec.postgresql.parameters.max_files_per_process
      - spec.postgresql.parameters.max_locks_per_transaction
      - spec.postgresql.parameters.max_logical_replication_workers
      - spec.postgresql.parameters.max_pred_locks_per_transaction
      - spec.postgresql.parameters.max_prepared_transactions
      - spec.postgresql.parameters.max_replication_slots
      - spec.postgresql.parameters.max_wal_senders
      - spec.postgresql.parameters.max_worker_processes
      - spec.postgresql.parameters.reserved_connections
      - spec.postgresql.parameters.superuser_reserved_connections
  - group: *cnpg
    resource: clusters
    exceptUsers: *operator
    fields:
      - spec.postgresql.parameters.dynamic_shared_memory_type
      - spec.postgresql.parameters.huge_page_size
      - spec.postgresql.parameters.huge_pages
      - spec.postgresql.parameters.io_method
      - spec.postgresql.parameters.min_dynamic_shared_memory
      - spec.postgresql.parameters.shared_buffers
      - spec.postgresql.parameters.shared_memory_type
      - spec.postgresql.parameters.wal_buffers
      - spec.postgresql.parameters.wal_decode_buffer_size
      - spec.postgresql.parameters.wal_level
      - spec.postgresql.parameters.wal_log_hints
  - group: *cnpg
    resource: clusters
    exceptUsers: *operator
    fields:
      - spec.postgresql.parameters.autovacuum_freeze_max_age
      - spec.postgresql.parameters.autovacuum_max_workers
      - spec.postgresql.parameters.autovacuum_multixact_freeze_max_age
      - spec.postgresql.parameters.autovacuum_worker_slots
      - spec.postgresql.parameters.track_activity_query_size
      - spec.postgresql.parameters.track_commit_timestamp
  - {group: *cnpg, resource: imagecatalogs, fields: [spec]}
  - {group: *cnpg, resource: clusterimagecatalogs, fields: [spec]}
