# Made by `make generate`; do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancewindows.kubemaint.dev
spec:
  group: kubemaint.dev
  names:
    categories:
    - maint
    kind: MaintenanceWindow
    plural: maintenancewindows
    shortNames:
    - mw
    singular: maintenancewindow
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.nextOpen
      name: Next open
      type: string
    - jsonPath: .status.nextClose
      name: Next close
      type: string
    - jsonPath: .status.queued
      name: Queued
      type: integer
    - jsonPath: .spec.timeZone
      name: Zone
      priority: 1
      type: string
    - jsonPath: .spec.whenClosed
      name: When closed
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A MaintenanceWindow holds back changes that would start an update until it is
          open.
        properties:
          spec:
            description: >-
              When changes are let in, which changes are guarded, and how queued ones are
              paced.
            properties:
              allowRollbacksFor:
                default: 0s
                description: >-
                  For this long after a guarded change has gone in, its exact reverse is
                  admitted, even in a freeze.
                type: string
              closeBuffer:
                default: 6m
                description: Nothing new starts this long before any closing.
                type: string
              exempt:
                description: Who may make guarded changes at any time, as far as this window is concerned.
                properties:
                  groups:
                    description: Group names. A trailing * matches any rest.
                    items:
                      type: string
                    type: array
                  users:
                    description: User names. A trailing * matches any rest.
                    items:
                      type: string
                    type: array
                type: object
              freezes:
                description: The window is shut while any freeze holds, whatever the schedule says.
                items:
                  description: "A stretch of time in one of three forms: days, start and stop; cron and duration; or from and until."
                  properties:
                    calendar:
                      description: >-
                        The calendar that `freeze --import` took this freeze from. The next import of
                        that calendar replaces it.
                      nullable: true
                      type: string
                    cron:
                      description: >-
                        When the span starts, in five fields, such as "0 8 * * SAT#2"; or @daily,
                        @weekly and the like.
                      nullable: true
                      type: string
                    days:
                      description: >-
                        The days on which the span starts, such as Mon-Fri or Sat. None means daily;
                        days alone mean whole days.
                      items:
                        type: string
                      type: array
                    duration:
                      description: The elapsed time from each cron start, such as 4h.
                      nullable: true
                      type: string
                    everyWeeks:
                      description: >-
                        The span repeats only in every so many weeks, from 1 to 52. The first week is
                        the seven days from startingOn.
                      format: int32
                      nullable: true
                      type: integer
                    from:
                      description: "The start of a span that happens once: a date, a local time such as \"2027-01-09 08:00\", or RFC 3339."
                      nullable: true
                      type: string
                    offsetDays:
                      description: Moves each start so many days later, or earlier if negative; at most 31.
                      format: int32
                      nullable: true
                      type: integer
                    reason:
                      description: Why. A freeze's reason is shown in denials and in status.
                      nullable: true
                      type: string
                    start:
                      description: The local time at which the span starts, such as 22:00 or 9pm.
                      nullable: true
                      type: string
                    startingOn:
                      description: The first date on which the days or the cron line count, such as 2027-01-09.
                      nullable: true
                      type: string
                    stop:
                      description: |-
                        The local time at which the span stops. One earlier than the start is on the next day; "Sun 18:00" is on
                        the next such day.
                      nullable: true
                      type: string
                    until:
                      description: The end of a span that happens once. A date alone includes that whole day.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: start and stop go together
                    rule: has(self.start) == has(self.stop)
                  - message: cron and duration go together
                    rule: has(self.cron) == has(self.duration)
                maxItems: 200
                type: array
              keptFreezes:
                description: |-
                  A copy of the freezes that `kubectl maint freeze` has set. They hold even if a sync takes them out of freezes,
                  until `unfreeze` lifts them. Leave this out of your files.
                items:
                  description: "A stretch of time in one of three forms: days, start and stop; cron and duration; or from and until."
                  properties:
                    calendar:
                      description: >-
                        The calendar that `freeze --import` took this freeze from. The next import of
                        that calendar replaces it.
                      nullable: true
                      type: string
                    cron:
                      description: >-
                        When the span starts, in five fields, such as "0 8 * * SAT#2"; or @daily,
                        @weekly and the like.
                      nullable: true
                      type: string
                    days:
                      description: >-
                        The days on which the span starts, such as Mon-Fri or Sat. None means daily;
                        days alone mean whole days.
                      items:
                        type: string
                      type: array
                    duration:
                      description: The elapsed time from each cron start, such as 4h.
                      nullable: true
                      type: string
                    everyWeeks:
                      description: >-
                        The span repeats only in every so many weeks, from 1 to 52. The first week is
                        the seven days from startingOn.
                      format: int32
                      nullable: true
                      type: integer
                    from:
                      description: "The start of a span that happens once: a date, a local time such as \"2027-01-09 08:00\", or RFC 3339."
                      nullable: true
                      type: string
                    offsetDays:
                      description: Moves each start so many days later, or earlier if negative; at most 31.
                      format: int32
                      nullable: true
                      type: integer
                    reason:
                      description: Why. A freeze's reason is shown in denials and in status.
                      nullable: true
                      type: string
                    start:
                      description: The local time at which the span starts, such as 22:00 or 9pm.
                      nullable: true
                      type: string
                    startingOn:
                      description: The first date on which the days or the cron line count, such as 2027-01-09.
                      nullable: true
                      type: string
                    stop:
                      description: |-
                        The local time at which the span stops. One earlier than the start is on the next day; "Sun 18:00" is on
                        the next such day.
                      nullable: true
                      type: string
                    until:
                      description: The end of a span that happens once. A date alone includes that whole day.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: start and stop go together
                    rule: has(self.start) == has(self.stop)
                  - message: cron and duration go together
                    rule: has(self.cron) == has(self.duration)
                maxItems: 200
                type: array
              match:
                default: {}
                description: Which changes to which objects are guarded.
                properties:
                  namespaceSelector:
                    description: Guard only namespaces with these labels.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  namespaces:
                    description: |-
                      The namespaces to guard. One * in a name matches any text, but never kube-system. None means all but
                      kube-system. maint-system is never guarded.
                    items:
                      type: string
                    type: array
                  objectSelector:
                    description: Guard only objects with these labels, before or after the change.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  presets:
                    description: |-
                      Ready-made rules: workloads, nodes, evictions, karpenter, bottlerocket, dns, oran, helm, argo-cd, flux,
                      kubectl-apply, argo-rollouts, cluster-api, cloudnative-pg. With neither presets nor resources, workloads is used.
                      That implies helm, argo-cd and flux, and holds a plain apply whole.
                    items:
                      type: string
                    type: array
                  resources:
                    description: Rules of your own, for any kind.
                    items:
                      description: The changes to one kind that start an update.
                      properties:
                        decrease:
                          description: Guard a field only when its number goes down. No value counts as 0.
                          type: boolean
                        done:
                          description: >-
                            How to tell that a run has ended. Without it a run is done at the write, unless
                            its target is a workload.
                          nullable: true
                          properties:
                            condition:
                              description: The type of the condition that is True when the run is done, such as Ready.
                              nullable: true
                              type: string
                            failedReasons:
                              description: The reasons of that condition which mean that the run has failed.
                              items:
                                type: string
                              type: array
                            failedValues:
                              description: The values of that field which mean that the run has failed.
                              items:
                                type: string
                              type: array
                            field:
                              description: The field to follow instead of a condition, such as status.phase.
                              nullable: true
                              type: string
                            unchangedAfter:
                              description: |-
                                For a kind with no observedGeneration: a field that has not moved for this long after the write, or for half of
                                runTimeout, counts as it is. Without this, it must first take another value.
                              nullable: true
                              type: string
                            values:
                              description: The values of that field which mean that the run is done.
                              items:
                                type: string
                              type: array
                          type: object
                        exceptTerminating:
                          description: If true, this rule leaves alone objects that have a deletionTimestamp.
                          type: boolean
                        exceptUsers:
                          description: Users that this rule leaves alone. One * in a name matches any text.
                          items:
                            type: string
                          type: array
                        fields:
                          description: |-
                            The guarded fields, such as spec.version, spec.rules[].host or metadata.annotations["example.com/*"].
                            None means everything but metadata and status.
                          items:
                            type: string
                          type: array
                        from:
                          description: Guard a field only when it had one of these values. "" stands for no value.
                          items:
                            type: string
                          type: array
                        gains:
                          description: >-
                            Guard a field only when it gains one of these values, as a list does that had
                            no such item.
                          items:
                            type: string
                          type: array
                        group:
                          description: The API group, such as apps. Empty for the core group.
                          type: string
                        having:
                          description: >-
                            Apply this rule only to objects that have one of these fields, before or after
                            the change.
                          items:
                            type: string
                          type: array
                        objectSelector:
                          description: Apply this rule only to objects with these labels.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        operations:
                          description: |-
                            Any of CREATE, UPDATE and DELETE; UPDATE if none is given. With fields, a creation or a deletion is guarded
                            when the object has one of them.
                          items:
                            type: string
                          type: array
                        queue:
                          description: >-
                            Whether a denied update may be queued; true if not given. Secrets and nodes are
                            never queued.
                          nullable: true
                          type: boolean
                        resource:
                          description: The plural name of the resource, such as deployments.
                          type: string
                        to:
                          description: Guard a field only when it gets one of these values. "" stands for no value.
                          items:
                            type: string
                          type: array
                      required:
                      - resource
                      type: object
                    type: array
                type: object
              maxOverride:
                default: 4h
                description: The longest that an override counts, from its creation. 0s forbids overrides.
                type: string
              notify:
                description: Who is told of failed runs, freezes and the like.
                items:
                  description: Who is told, and of what.
                  properties:
                    announceBefore:
                      description: How long before each opening the event Upcoming says what will ship, such as 6h.
                      nullable: true
                      type: string
                    events:
                      description: |-
                        Any of the run states, RolledBack, Froze, Unfroze, Overrode, WindowChanged and Summary. None means Failed,
                        Conflicted, Expired, Froze, Unfroze and Overrode, and with announceBefore also Summary.
                      items:
                        type: string
                      type: array
                    format:
                      default: slack
                      description: slack, teams or cloudevents. Mattermost and Google Chat take slack.
                      type: string
                    namespaces:
                      description: >-
                        Tell only of these namespaces, and of the window itself. One * in a name
                        matches any text.
                      items:
                        type: string
                      type: array
                    secretName:
                      default: ""
                      description: >-
                        A Secret in maint-system whose key url is the address to post to. It may have a
                        CA in ca.crt.
                      type: string
                  type: object
                type: array
              overrideApprovals:
                description: >-
                  An override counts only once so many other users, each with the right to
                  override there, have approved it.
                format: int32
                maximum: 10.0
                minimum: 0.0
                type: integer
              queue:
                default:
                  expireAfter: 14d
                  managers:
                  - kubectl*
                  - Reloader
                  maxConcurrent: 1
                  minInterval: 1m
                  onFailure: Continue
                  paceDirectChanges: false
                  runTimeout: 10m
                  soak: 0s
                description: How runs are paced.
                properties:
                  expireAfter:
                    default: 14d
                    description: A run that has not started this long after it was queued expires.
                    type: string
                  gates:
                    description: Queued runs wait while any of these objects.
                    items:
                      description: Holds queued runs while something is wrong.
                      properties:
                        alertmanager:
                          default:
                            matchers: []
                            sameNamespace: false
                            url: ""
                          description: >-
                            Runs wait while a matching alert is active and neither silenced nor inhibited,
                            and while it cannot be asked.
                          properties:
                            matchers:
                              default: []
                              description: At least one, such as severity="critical". An alert must match them all.
                              items:
                                type: string
                              type: array
                            sameNamespace:
                              default: false
                              description: If true, only alerts whose label namespace is the run's namespace count.
                              type: boolean
                            secretName:
                              description: |-
                                A Secret in maint-system. Its keys may be token, or username and password; tenant for the header
                                X-Scope-OrgID; and ca.crt.
                              nullable: true
                              type: string
                            url:
                              default: ""
                              description: Its address, such as http://alertmanager.monitoring:9093.
                              type: string
                          type: object
                      type: object
                    type: array
                  haltScope:
                    description: "Whose runs a halt stops: those in the Namespace of the failed objects, which is the default, or of the whole Window."
                    maxLength: 32
                    nullable: true
                    type: string
                  managers:
                    default:
                    - kubectl*
                    - Reloader
                    description: The field managers whose changes may be replayed. A trailing * matches any rest.
                    items:
                      type: string
                    type: array
                  maxConcurrent:
                    default: 1
                    description: The most runs in progress at once.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  minInterval:
                    default: 1m
                    description: The least time between the starts of two runs.
                    type: string
                  onFailure:
                    default: Continue
                    description: "What a failed rollout does to the queue: Continue, or Halt until somebody resumes it."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - messageExpression: "'\"' + self + '\" is not Continue or Halt'"
                      rule: self.trim().lowerAscii() in ['continue', 'halt']
                  paceDirectChanges:
                    default: false
                    description: >-
                      If true, a change made in the open window takes a slot too, or is treated as in
                      a closed one.
                    type: boolean
                  rollbackOnFailure:
                    description: |-
                      If true, a run that fails is undone as its author, also after the window has closed. If not given, what we
                      have written is undone, unless its guarded change is to another kind than a workload.
                    nullable: true
                    type: boolean
                  runTimeout:
                    default: 10m
                    description: A rollout that takes longer than this has failed.
                    type: string
                  soak:
                    default: 0s
                    description: >-
                      After its rollout a run stays Running this long. It fails if a gate's alert
                      fires or its workload is not available.
                    type: string
                  superviseDirectChanges:
                    description: |-
                      If true, a change made in the open window waits for the gates too, and is followed, soaked and undone as a run.
                      If not given, a gate, a soak, a receiver or rollbackOnFailure: true turns it on.
                    nullable: true
                    type: boolean
                type: object
              schedule:
                description: The window is open when any span holds. With no spans it is always open.
                items:
                  description: "A stretch of time in one of three forms: days, start and stop; cron and duration; or from and until."
                  properties:
                    calendar:
                      description: >-
                        The calendar that `freeze --import` took this freeze from. The next import of
                        that calendar replaces it.
                      nullable: true
                      type: string
                    cron:
                      description: >-
                        When the span starts, in five fields, such as "0 8 * * SAT#2"; or @daily,
                        @weekly and the like.
                      nullable: true
                      type: string
                    days:
                      description: >-
                        The days on which the span starts, such as Mon-Fri or Sat. None means daily;
                        days alone mean whole days.
                      items:
                        type: string
                      type: array
                    duration:
                      description: The elapsed time from each cron start, such as 4h.
                      nullable: true
                      type: string
                    everyWeeks:
                      description: >-
                        The span repeats only in every so many weeks, from 1 to 52. The first week is
                        the seven days from startingOn.
                      format: int32
                      nullable: true
                      type: integer
                    from:
                      description: "The start of a span that happens once: a date, a local time such as \"2027-01-09 08:00\", or RFC 3339."
                      nullable: true
                      type: string
                    offsetDays:
                      description: Moves each start so many days later, or earlier if negative; at most 31.
                      format: int32
                      nullable: true
                      type: integer
                    reason:
                      description: Why. A freeze's reason is shown in denials and in status.
                      nullable: true
                      type: string
                    start:
                      description: The local time at which the span starts, such as 22:00 or 9pm.
                      nullable: true
                      type: string
                    startingOn:
                      description: The first date on which the days or the cron line count, such as 2027-01-09.
                      nullable: true
                      type: string
                    stop:
                      description: |-
                        The local time at which the span stops. One earlier than the start is on the next day; "Sun 18:00" is on
                        the next such day.
                      nullable: true
                      type: string
                    until:
                      description: The end of a span that happens once. A date alone includes that whole day.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: start and stop go together
                    rule: has(self.start) == has(self.stop)
                  - message: cron and duration go together
                    rule: has(self.cron) == has(self.duration)
                maxItems: 200
                type: array
              timeZone:
                default: UTC
                description: The IANA time zone of every local time in this window, such as Europe/Berlin.
                type: string
              whenClosed:
                default: Queue
                description: "What happens to a guarded change outside the window: Queue, Deny or Warn."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - messageExpression: "'\"' + self + '\" is not Queue, Deny or Warn'"
                  rule: self.trim().lowerAscii() in ['queue', 'deny', 'warn']
            type: object
            x-kubernetes-validations:
            - message: a window holds at most 200 spans and freezes
              rule: "(has(self.schedule) ? size(self.schedule) : 0) + (has(self.freezes) ? size(self.freezes) : 0) <= 200"
          status:
            description: What the controller last observed. The state is never read back.
            nullable: true
            properties:
              closedAt:
                description: When the window last closed on runs that were waiting.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: >-
                  Valid, Enforced, ResourcesFound and CanReplay; with gates GatesReachable, and
                  with receivers CanNotify.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              draining:
                description: |-
                  The nodes that were cordoned or tainted for a drain while the window was open, and still are. Their pods
                  may be evicted.
                items:
                  type: string
                type: array
              forecast:
                description: |-
                  When the first runs are expected to start, for readers who may not see them all. Only while several
                  namespaces have runs waiting.
                items:
                  description: When one run is expected to start.
                  properties:
                    at:
                      description: Absent if it will expire first.
                      format: date-time
                      nullable: true
                      type: string
                    run:
                      description: The start of the run's UID.
                      type: string
                  required:
                  - run
                  type: object
                type: array
              freezeAuthors:
                description: Who has set the freezes. Only the controller may write them.
                items:
                  description: Who has set one of a window's freezes.
                  properties:
                    freeze:
                      description: A digest of the freeze.
                      type: string
                    user:
                      description: The user, as the API server authenticated them.
                      type: string
                  required:
                  - freeze
                  - user
                  type: object
                type: array
              gates:
                description: What each of the gates last said, in their order.
                items:
                  description: What a gate last said.
                  properties:
                    firing:
                      description: The first few names of the matching alerts.
                      items:
                        type: string
                      type: array
                    namespaces:
                      description: "Under sameNamespace: the namespaces of those alerts."
                      items:
                        type: string
                      type: array
                    problem:
                      description: Why the gate cannot be asked.
                      nullable: true
                      type: string
                  type: object
                type: array
              helmUpgrades:
                description: Left by an earlier version. The controller moves them to MaintenanceRecords.
                items:
                  properties:
                    namespace:
                      description: The namespace in which it counts.
                      type: string
                    phase:
                      description: How far it has come.
                      enum:
                      - Checked
                      - Upgrading
                      - Failed
                      - RollingBack
                      - Uninstalling
                      type: string
                    release:
                      description: The Helm release's name, or for a sync KIND NAMESPACE/NAME.
                      type: string
                    revision:
                      description: Helm's revision. For a sync 1, or 0 while Flux has only sent dry runs.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    until:
                      description: When it stops counting.
                      format: date-time
                      type: string
                    user:
                      description: A digest of who may finish it.
                      type: string
                  required:
                  - namespace
                  - phase
                  - release
                  - revision
                  - since
                  - until
                  - user
                  type: object
                type: array
              lastValid:
                description: >-
                  The latest valid spec without its times, as JSON. An Invalid window stays shut
                  for what this guards.
                nullable: true
                type: string
              nextClose:
                description: >-
                  The end of the present opening, or else of the next one. closeBuffer is not
                  subtracted.
                format: date-time
                nullable: true
                type: string
              nextOpen:
                description: The start of the next opening that is longer than closeBuffer.
                format: date-time
                nullable: true
                type: string
              notices:
                description: Left by an earlier version. The controller moves them to MaintenanceRecords.
                items:
                  description: Something that has happened, and that people may want to be told of.
                  properties:
                    action:
                      description: What happened.
                      enum:
                      - WindowChanged
                      - Froze
                      - Unfroze
                      - Overrode
                      - RolledBack
                      - Queued
                      - Running
                      - Succeeded
                      - Failed
                      - Conflicted
                      - Superseded
                      - Cancelled
                      - Expired
                      - Blocked
                      - Test
                      - Approved
                      - Warned
                      - Upcoming
                      - Summary
                      type: string
                    actor:
                      description: Who did it, or whose change it is about, as the API server authenticated them.
                      type: string
                    command:
                      description: The command to run next.
                      type: string
                    id:
                      description: The same however often it is sent.
                      type: string
                    namespace:
                      description: Where; absent for what concerns a window as a whole.
                      nullable: true
                      type: string
                    reason:
                      description: Why.
                      type: string
                    subject:
                      description: To what, such as deployment/web.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                  required:
                  - action
                  - actor
                  - id
                  - reason
                  - subject
                  - time
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              open:
                description: Whether guarded changes are admitted.
                nullable: true
                type: boolean
              opening:
                description: The latest opening, if a receiver is told of Upcoming or Summary.
                nullable: true
                properties:
                  from:
                    description: When it began.
                    format: date-time
                    type: string
                  until:
                    description: When it ended, if it has.
                    format: date-time
                    nullable: true
                    type: string
                required:
                - from
                type: object
              pacing:
                description: The record of starts, slots and failures. Only the controller may write it.
                properties:
                  failure:
                    description: The failed rollout that halts the queue.
                    nullable: true
                    properties:
                      at:
                        description: When it failed.
                        format: date-time
                        type: string
                      id:
                        description: >-
                          The run's UID. A window whose annotation kubemaint.dev/resume says this is no
                          longer halted by it.
                        type: string
                      run:
                        description: >-
                          The run, as namespace/name. Empty if etcd has been restored, which takes runs
                          back that may have shipped.
                        type: string
                    required:
                    - at
                    - id
                    - run
                    type: object
                  halts:
                    description: >-
                      Halts of namespaces that an earlier version has left here. The controller moves
                      them to MaintenanceRecords.
                    items:
                      description: A failed rollout.
                      properties:
                        at:
                          description: When it failed.
                          format: date-time
                          type: string
                        id:
                          description: >-
                            The run's UID. A window whose annotation kubemaint.dev/resume says this is no
                            longer halted by it.
                          type: string
                        run:
                          description: >-
                            The run, as namespace/name. Empty if etcd has been restored, which takes runs
                            back that may have shipped.
                          type: string
                      required:
                      - at
                      - id
                      - run
                      type: object
                    type: array
                  lastStart:
                    description: When the latest change was known to be written.
                    format: date-time
                    nullable: true
                    type: string
                  rollbackFailed:
                    description: Whether a rollback has failed, which halts the queue whatever onFailure says.
                    type: boolean
                  rolloutSeconds:
                    description: How long the latest rollouts have taken, for the forecast.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  slots:
                    description: One for each change in progress.
                    items:
                      description: A place among the `maxConcurrent` changes in progress.
                      properties:
                        change:
                          description: |-
                            The digest of a direct change, so that a retried request finds its own reservation. For a run, the
                            resourceVersion at which its attempt was recorded.
                          nullable: true
                          type: string
                        id:
                          description: The run's UID, or the id of a direct change's reservation.
                          type: string
                        since:
                          description: When the slot was taken.
                          format: date-time
                          type: string
                        started:
                          default: false
                          description: Whether the change is known to be written.
                          type: boolean
                        unfollowed:
                          description: True if no run follows the change, so that the slot simply runs out.
                          type: boolean
                      required:
                      - id
                      - since
                      type: object
                    type: array
                type: object
              queued:
                description: How many runs wait for this window.
                format: int32
                nullable: true
                type: integer
              reversible:
                description: Left by an earlier version. The controller moves them to MaintenanceRecords.
                items:
                  description: >-
                    A guarded change that has gone in, and whose exact reverse is admitted for
                    allowRollbacksFor.
                  properties:
                    at:
                      description: When it was admitted.
                      format: date-time
                      type: string
                    digest:
                      description: A digest of the object's UID and of the guarded fields before and after.
                      type: string
                    namespace:
                      description: The namespace in which it was made.
                      type: string
                    whole:
                      description: The release that it is a part of, if that has changed other objects too.
                      nullable: true
                      properties:
                        parts:
                          description: How many objects it has changed.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        run:
                          description: Its run, as NAMESPACE/NAME.
                          type: string
                      required:
                      - parts
                      - run
                      type: object
                  required:
                  - at
                  - digest
                  - namespace
                  type: object
                type: array
              state:
                description: The state of the window's state machine.
                enum:
                - Invalid
                - Finishing
                - Frozen
                - Closed
                - Closing
                - Halted
                - Running
                - CoolingDown
                - Open
                - null
                nullable: true
                type: string
              testMessage:
                description: >-
                  The value of the annotation kubemaint.dev/test-message, once that message has
                  reached every receiver.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: MaintenanceWindow
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenanceruns.kubemaint.dev
spec:
  group: kubemaint.dev
  names:
    categories:
    - maint
    kind: MaintenanceRun
    plural: maintenanceruns
    shortNames:
    - mrun
    singular: maintenancerun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.target.kind
      name: Kind
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .spec.author.username
      name: Author
      type: string
    - jsonPath: .spec.summary
      name: Change
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A MaintenanceRun is one target's waiting, running or finished change. Users may
          cancel and delete it.
        properties:
          spec:
            description: >-
              One target's waiting, running or finished change. Only the controller may write
              it.
            properties:
              author:
                description: Who asked for the change. Every read and write of the target impersonates them.
                properties:
                  extra:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: Further facts from the authenticator. A run keeps them encrypted.
                    type: object
                  groups:
                    description: The user's groups.
                    items:
                      type: string
                    type: array
                  uid:
                    description: The user's UID, if the authenticator gives one.
                    type: string
                  username:
                    default: ""
                    description: The user's name.
                    type: string
                type: object
              mode:
                description: |-
                  Replay: denied, and applied later. Direct: admitted, and followed for pacing or supervision. Blocked: denied,
                  and only recorded.
                enum:
                - Replay
                - Direct
                - Blocked
                type: string
              notQueued:
                description: Why a Blocked change could not be queued.
                nullable: true
                type: string
              notes:
                description: >-
                  What the latest request dropped from the run, or what had to be guessed in
                  adding it.
                items:
                  type: string
                type: array
              queuedAt:
                description: The run's place in the queue.
                format: date-time
                type: string
              release:
                description: >-
                  The objects that `kubectl maint apply` sent, if the target is a Release. Such a
                  run has no steps.
                nullable: true
                properties:
                  atOnce:
                    description: >-
                      Whether it was sent to go in at once. It then takes no slot, and never joins
                      the queue.
                    type: boolean
                  digest:
                    description: The SHA-256 of its data. A payload with any other is not applied.
                    type: string
                  follows:
                    description: >-
                      The latest run of the release that had begun when its author looked at the
                      objects.
                    nullable: true
                    properties:
                      ended:
                        default: false
                        description: Whether it had ended.
                        type: boolean
                      number:
                        default: 0
                        description: The number at the end of its name; 0 if there was none.
                        format: uint64
                        minimum: 0.0
                        type: integer
                      undone:
                        default: false
                        description: Whether it had failed, and was to be undone.
                        type: boolean
                    type: object
                  helm:
                    description: Set if `kubectl maint helm upgrade` has sent it.
                    nullable: true
                    properties:
                      from:
                        description: The chart and its version then.
                        type: string
                      objects:
                        description: The objects that change, such as "deployment/web configured".
                        items:
                          type: string
                        type: array
                      revision:
                        default: 0
                        description: The latest revision when it was sent; 0 for an install.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      to:
                        default: ""
                        description: The chart and its version that it goes to.
                        type: string
                    type: object
                  objects:
                    description: In the order in which they are written.
                    items:
                      description: One object of a release.
                      properties:
                        change:
                          description: What the release does to it.
                          enum:
                          - created
                          - configured
                          - unchanged
                          type: string
                        guarded:
                          description: Whether a window guarded that change when the release was queued.
                          type: boolean
                        new:
                          description: The same parts as the release wants them.
                          type: string
                        old:
                          description: |-
                            The parts that change, as they were, in JSON. For display: a Secret has only its keys, and what is too large
                            is left out.
                          type: string
                        phase:
                          description: When it does that, unless it is with the ordinary objects.
                          enum:
                          - before
                          - main
                          - list
                          - after
                          - prune
                          type: string
                        target:
                          description: The object.
                          properties:
                            group:
                              description: The API group; empty for the core group.
                              type: string
                            kind:
                              description: The kind, such as Deployment.
                              type: string
                            labels:
                              additionalProperties:
                                type: string
                              description: The object's labels when the change was sent.
                              type: object
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace; absent if it is cluster-scoped.
                              nullable: true
                              type: string
                            resource:
                              description: The plural name of the resource, such as deployments.
                              type: string
                            uid:
                              description: The object's UID. A run is never applied to another object of the same name.
                              type: string
                            version:
                              description: The API version in which the change was sent.
                              type: string
                          required:
                          - kind
                          - name
                          - resource
                          - version
                          type: object
                      required:
                      - change
                      - target
                      type: object
                    type: array
                  parts:
                    description: How many further Secrets hold what did not fit into that one.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  payload:
                    description: The name of that Secret.
                    type: string
                  place:
                    description: The `status.sequence` of the queued run whose place this one has taken.
                    format: uint64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  undoes:
                    description: The run that it takes back, if `kubectl maint run undo` has sent it.
                    nullable: true
                    type: string
                  waits:
                    description: Its date, and the releases that go first.
                    properties:
                      after:
                        description: The releases that must have succeeded.
                        items:
                          description: A run of another release.
                          properties:
                            namespace:
                              description: The release's namespace.
                              type: string
                            number:
                              description: >-
                                The number at the end of the run's name. A run that takes its place inherits
                                the link.
                              format: uint64
                              minimum: 0.0
                              type: integer
                            release:
                              description: Its name.
                              type: string
                          required:
                          - namespace
                          - number
                          - release
                          type: object
                        type: array
                      afterSoakSeconds:
                        description: How long ago they must have, in seconds.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      notBefore:
                        description: It does not start before this time.
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                required:
                - digest
                - objects
                - payload
                type: object
              replaces:
                description: Another author's run that this one supersedes.
                nullable: true
                properties:
                  author:
                    description: Its author.
                    type: string
                  run:
                    description: The superseded run's name.
                    type: string
                required:
                - author
                - run
                type: object
              requestedAt:
                description: When the author last sent this change or added to it. Expiry counts from here.
                format: date-time
                type: string
              requests:
                description: >-
                  Digests of the latest requests, by which a denial finds the run that it should
                  name.
                items:
                  type: string
                type: array
              reservation:
                description: The slot that admission reserved for a Direct change.
                nullable: true
                properties:
                  base:
                    description: The target before the change. It has a generation only if the change raises it.
                    properties:
                      generation:
                        description: The target's generation.
                        format: int64
                        nullable: true
                        type: integer
                      resourceVersion:
                        description: The target's resourceVersion.
                        type: string
                      signal:
                        description: >-
                          A digest of the condition or field that tells when a run is done, so that an
                          old value is not taken for news.
                        nullable: true
                        type: string
                    required:
                    - resourceVersion
                    type: object
                  slot:
                    description: The id of the slot in each window.
                    type: string
                required:
                - base
                - slot
                type: object
              seal:
                description: >-
                  The controller's signature in its first form, which only runs of earlier
                  versions have.
                type: string
              seenVersion:
                description: The target's resourceVersion when the latest request was sent.
                type: string
              signature:
                description: The controller's signature over the rest of the spec, as VERSION:DIGEST.
                type: string
              steps:
                description: The author's requests, in order.
                items:
                  description: >-
                    One request. Its JSON is kept as text, so that the API server neither prunes
                    nor tracks it.
                  properties:
                    claimed:
                      description: The fields that a server-side apply took, in the form of managedFields.
                      type: string
                    manager:
                      description: The field manager that sent the request.
                      type: string
                    method:
                      description: How the request was sent.
                      enum:
                      - Edit
                      - ClientSideApply
                      - ServerSideApply
                      type: string
                    migrated:
                      description: The client-side managers whose fields a first server-side apply takes over.
                      items:
                        type: string
                      type: array
                    new:
                      description: The same parts as the request wanted them.
                      type: string
                    old:
                      description: The parts of the object that the request changed, as they were.
                      type: string
                    released:
                      description: The fields that a server-side apply gave up.
                      type: string
                  required:
                  - manager
                  - method
                  - new
                  - old
                  type: object
                type: array
              summary:
                description: The change in a few words.
                type: string
              target:
                description: The object that is changed.
                properties:
                  group:
                    description: The API group; empty for the core group.
                    type: string
                  kind:
                    description: The kind, such as Deployment.
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: The object's labels when the change was sent.
                    type: object
                  name:
                    description: The object's name.
                    type: string
                  namespace:
                    description: The object's namespace; absent if it is cluster-scoped.
                    nullable: true
                    type: string
                  resource:
                    description: The plural name of the resource, such as deployments.
                    type: string
                  uid:
                    description: The object's UID. A run is never applied to another object of the same name.
                    type: string
                  version:
                    description: The API version in which the change was sent.
                    type: string
                required:
                - kind
                - name
                - resource
                - version
                type: object
              tool:
                description: For a change that a tool makes to several objects.
                nullable: true
                properties:
                  admitted:
                    description: "For a sync that was held: when the tool was last let begin."
                    nullable: true
                    properties:
                      at:
                        description: When it was let in.
                        format: date-time
                        type: string
                      attempt:
                        description: The number of the run's attempt.
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - at
                    - attempt
                    type: object
                  hasWritten:
                    description: Whether a write of the tool's has been let in.
                    type: boolean
                  namespaces:
                    description: The namespaces in which a window guards the change.
                    items:
                      type: string
                    type: array
                  objects:
                    default: []
                    description: >-
                      First the Secret or the object of Argo CD or Flux that shows the tool's
                      progress, and then what it has changed.
                    items:
                      description: An object that a tool has written.
                      properties:
                        before:
                          description: The object before the write.
                          properties:
                            generation:
                              description: The target's generation.
                              format: int64
                              nullable: true
                              type: integer
                            resourceVersion:
                              description: The target's resourceVersion.
                              type: string
                            signal:
                              description: >-
                                A digest of the condition or field that tells when a run is done, so that an
                                old value is not taken for news.
                              nullable: true
                              type: string
                          required:
                          - resourceVersion
                          type: object
                        target:
                          description: Which it is.
                          properties:
                            group:
                              description: The API group; empty for the core group.
                              type: string
                            kind:
                              description: The kind, such as Deployment.
                              type: string
                            labels:
                              additionalProperties:
                                type: string
                              description: The object's labels when the change was sent.
                              type: object
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace; absent if it is cluster-scoped.
                              nullable: true
                              type: string
                            resource:
                              description: The plural name of the resource, such as deployments.
                              type: string
                            uid:
                              description: The object's UID. A run is never applied to another object of the same name.
                              type: string
                            version:
                              description: The API version in which the change was sent.
                              type: string
                          required:
                          - kind
                          - name
                          - resource
                          - version
                          type: object
                      required:
                      - before
                      - target
                      type: object
                    type: array
                  undoCommand:
                    description: The command that takes the change back.
                    type: string
                type: object
              wake:
                description: "For a held Application, Kustomization or HelmRelease: how to find it when it is woken."
                nullable: true
                properties:
                  held:
                    description: The object whose change was held first.
                    nullable: true
                    properties:
                      group:
                        description: The API group; empty for the core group.
                        type: string
                      kind:
                        description: The kind, such as Deployment.
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: The object's labels when the change was sent.
                        type: object
                      name:
                        description: The object's name.
                        type: string
                      namespace:
                        description: The object's namespace; absent if it is cluster-scoped.
                        nullable: true
                        type: string
                      resource:
                        description: The plural name of the resource, such as deployments.
                        type: string
                      uid:
                        description: The object's UID. A run is never applied to another object of the same name.
                        type: string
                      version:
                        description: The API version in which the change was sent.
                        type: string
                    required:
                    - kind
                    - name
                    - resource
                    - version
                    type: object
                  helmRelease:
                    description: "For a HelmRelease: the name of the Helm release that was held."
                    nullable: true
                    type: string
                  namespace:
                    description: The namespace in which the object itself is.
                    type: string
                required:
                - namespace
                type: object
              windowUids:
                description: Their UIDs. A window that is deleted and made again does not inherit the run.
                items:
                  type: string
                type: array
              windows:
                description: The windows that held the change.
                items:
                  type: string
                type: array
            required:
            - author
            - mode
            - queuedAt
            - requestedAt
            - summary
            - target
            - windows
            type: object
          status:
            description: >-
              What has happened to the run. Everything but `state`, `stage` and `message` is
              a fact, and those follow from the facts.
            nullable: true
            properties:
              abandonedAt:
                description: Since when a write that may still land is waited for.
                format: date-time
                nullable: true
                type: string
              after:
                description: How far each release has come that it waits for.
                items:
                  description: How far one link has come.
                  properties:
                    readyAt:
                      description: From when it no longer keeps this run waiting. Absent until it has succeeded.
                      format: date-time
                      nullable: true
                      type: string
                    release:
                      description: The release, as NAMESPACE/NAME.
                      type: string
                  required:
                  - release
                  type: object
                type: array
              appliedVersion:
                description: The target's resourceVersion once it held the change.
                nullable: true
                type: string
              attempt:
                description: >-
                  The target just before the write. Set first, so that a controller that takes
                  over looks for the receipt.
                nullable: true
                properties:
                  generation:
                    description: The target's generation.
                    format: int64
                    nullable: true
                    type: integer
                  resourceVersion:
                    description: The target's resourceVersion.
                    type: string
                  signal:
                    description: >-
                      A digest of the condition or field that tells when a run is done, so that an
                      old value is not taken for news.
                    nullable: true
                    type: string
                required:
                - resourceVersion
                type: object
              attemptedAt:
                description: When the attempt was first recorded.
                format: date-time
                nullable: true
                type: string
              attempts:
                description: >-
                  How many attempts have been recorded. From the first on, the run's steps no
                  longer change.
                format: uint32
                minimum: 0.0
                type: integer
              cause:
                description: What was wrong with the pods when the run failed.
                nullable: true
                properties:
                  container:
                    description: Empty if the problem is the whole pod's.
                    type: string
                  exitCode:
                    description: That of the container's last run.
                    format: int64
                    nullable: true
                    type: integer
                  message:
                    description: What Kubernetes says of it.
                    type: string
                  object:
                    default: ""
                    description: The workload or the hook, such as deployment/web.
                    type: string
                  pod:
                    description: Empty if no pod was made.
                    type: string
                  reason:
                    default: ""
                    description: >-
                      In Kubernetes' word, such as ImagePullBackOff, OOMKilled, Unschedulable or
                      FailedCreate.
                    type: string
                  terminationMessage:
                    description: >-
                      Both ends of what the container has left as it ended. It can hold a secret, so
                      no message or notice has it.
                    type: string
                type: object
              conflicts:
                description: The fields that somebody else has changed since the run was queued.
                items:
                  description: >-
                    A field that both the author and somebody else have changed. Values are JSON,
                    shortened; null means none.
                  properties:
                    field:
                      description: The field's path.
                      type: string
                    live:
                      description: The value that the target has now.
                      type: string
                    old:
                      description: The value that the author saw.
                      type: string
                    queued:
                      description: The value that the author wanted.
                      type: string
                  required:
                  - field
                  - live
                  - old
                  - queued
                  type: object
                type: array
              failures:
                description: >-
                  How many tries in a row have failed because of this run's target. Runs with
                  fewer go first.
                format: uint32
                minimum: 0.0
                type: integer
              finishedAt:
                description: When the run ended.
                format: date-time
                nullable: true
                type: string
              foundLive:
                description: >-
                  Whether the target has been seen with this change although the run never wrote
                  it.
                type: boolean
              kept:
                description: >-
                  The fields that start no update and were left as somebody else, such as an
                  autoscaler, had set them since.
                items:
                  description: >-
                    A field that both the author and somebody else have changed. Values are JSON,
                    shortened; null means none.
                  properties:
                    field:
                      description: The field's path.
                      type: string
                    live:
                      description: The value that the target has now.
                      type: string
                    old:
                      description: The value that the author saw.
                      type: string
                    queued:
                      description: The value that the author wanted.
                      type: string
                  required:
                  - field
                  - live
                  - old
                  - queued
                  type: object
                type: array
              lookAt:
                description: When the pods of a rollout that stands still are looked at next.
                format: date-time
                nullable: true
                type: string
              marked:
                description: The generation of this run for which the target is known to have been marked.
                format: int64
                nullable: true
                type: integer
              markedVersion:
                description: The target's resourceVersion when it was seen with those marks.
                type: string
              message:
                description: Why the run is in that state.
                type: string
              missed:
                description: The latest opening through which the run has waited.
                nullable: true
                properties:
                  at:
                    description: When it ended.
                    format: date-time
                    type: string
                  why:
                    description: What kept the run.
                    type: string
                required:
                - at
                - why
                type: object
              nudged:
                description: Whether the marks include a space after the last-applied annotation.
                type: boolean
              outcome:
                description: How the run ended.
                enum:
                - Queued
                - Running
                - Succeeded
                - Failed
                - Conflicted
                - Superseded
                - Cancelled
                - Expired
                - Blocked
                - null
                nullable: true
                type: string
              overridden:
                description: >-
                  Whether an override let the run start. Alerts that were firing then do not fail
                  its soak.
                type: boolean
              preview:
                description: Its dry run for the latest announcement of an opening.
                nullable: true
                properties:
                  at:
                    description: When it began.
                    format: date-time
                    type: string
                  problem:
                    description: Why it was refused, if it was.
                    type: string
                required:
                - at
                type: object
              reason:
                description: >-
                  Why the run has ended, in one word. It is stored before the run's marks or its
                  payload go.
                nullable: true
                type: string
              rehearsed:
                description: The generation of this run that has passed a dry run.
                format: int64
                nullable: true
                type: integer
              release:
                description: How far a release has come since it began.
                nullable: true
                properties:
                  changed:
                    description: The existing objects that the release changes.
                    items:
                      description: >-
                        What the controller has seen of an object that a release changes. The payload
                        is untrusted, and this is not.
                      properties:
                        new:
                          description: The same parts as the release wants them.
                          type: string
                        object:
                          default: 0
                          description: The object's index in `spec.release.objects`.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        old:
                          description: >-
                            The parts that really change, as they were, in JSON. Empty if they are those in
                            the payload.
                          type: string
                        stays:
                          description: Why the rollback cannot.
                          type: string
                        undo:
                          description: Whether the rollback undoes the change, or deletes the new object.
                          type: boolean
                        unproven:
                          description: >-
                            Whether they differ from those in the payload and cannot be kept here, so that
                            the change cannot be undone.
                          type: boolean
                        writers:
                          default: ""
                          description: >-
                            A digest of who had last written the fields, just before the release or its
                            rollback began.
                          type: string
                      type: object
                    type: array
                  hook:
                    description: The latest hook that has had its turn.
                    nullable: true
                    properties:
                      created:
                        description: Whether its Job or Pod has been seen. It is then never made again.
                        type: boolean
                      failed:
                        description: Whether it has failed.
                        type: boolean
                      object:
                        default: 0
                        description: Its index in `spec.release.objects`.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      uid:
                        description: The UID of its Job or Pod.
                        type: string
                      user:
                        default: ""
                        description: >-
                          The user name of its service account, whose changes need no slot of their own
                          while it runs.
                        type: string
                    type: object
                  hookSeconds:
                    description: How long the hooks that have ended took, in seconds.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  rollouts:
                    description: The rollouts that the run waits for.
                    items:
                      description: The rollout of one object of a release.
                      properties:
                        before:
                          default:
                            resourceVersion: ""
                          description: The object just before the release began.
                          properties:
                            generation:
                              description: The target's generation.
                              format: int64
                              nullable: true
                              type: integer
                            resourceVersion:
                              description: The target's resourceVersion.
                              type: string
                            signal:
                              description: >-
                                A digest of the condition or field that tells when a run is done, so that an
                                old value is not taken for news.
                              nullable: true
                              type: string
                          required:
                          - resourceVersion
                          type: object
                        complete:
                          description: Whether the rollout has been seen complete.
                          type: boolean
                        message:
                          description: What it waits for.
                          type: string
                        object:
                          default: 0
                          description: The object's index in `spec.release.objects`.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      type: object
                    type: array
                  since:
                    description: >-
                      When the latest hook began or ended, or the pruning began. `runTimeout` then
                      counts from here.
                    format: date-time
                    nullable: true
                    type: string
                  suspended:
                    description: The Jobs that it has created suspended and has yet to start, by their index.
                    items:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    type: array
                  temporary:
                    description: The hooks that are still to be deleted once their phase is over, by their index.
                    items:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    type: array
                  uids:
                    additionalProperties:
                      type: string
                    description: >-
                      The UIDs of the objects that it has created, by their index, until its list has
                      been written for the last time.
                    type: object
                  windows:
                    description: >-
                      The windows that guarded its writes when it began. It is let past no other that
                      existed then.
                    items:
                      type: string
                    nullable: true
                    type: array
                  written:
                    default: 0
                    description: At least this many of the objects are written.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              retryAt:
                description: When the run is tried again.
                format: date-time
                nullable: true
                type: string
              rollback:
                description: Set once the run has failed, if it is to be undone.
                nullable: true
                properties:
                  attempt:
                    description: >-
                      The target just before the reverse write. Set first, so that a controller that
                      takes over looks for its receipt.
                    nullable: true
                    properties:
                      generation:
                        description: The target's generation.
                        format: int64
                        nullable: true
                        type: integer
                      resourceVersion:
                        description: The target's resourceVersion.
                        type: string
                      signal:
                        description: >-
                          A digest of the condition or field that tells when a run is done, so that an
                          old value is not taken for news.
                        nullable: true
                        type: string
                    required:
                    - resourceVersion
                    type: object
                  cause:
                    default: ""
                    description: Why the run has failed.
                    type: string
                  failed:
                    description: Whether the rollback has failed too, which halts the run's windows.
                    type: boolean
                  reason:
                    description: Why the run has failed, in one word.
                    nullable: true
                    type: string
                  since:
                    default: "1970-01-01T00:00:00Z"
                    description: When it was found to have.
                    format: date-time
                    type: string
                  writtenAt:
                    description: When the reverse write was known to have landed.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              rolledBack:
                description: Whether the change has been undone by a reverse write.
                type: boolean
              rolledOut:
                description: Whether every rollout has been seen complete.
                type: boolean
              sequence:
                description: The run's resourceVersion when it was made. Runs start in this order.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              signature:
                description: The controller's signature over the facts in this status.
                type: string
              soak:
                description: Set once the rollout is complete, if the run soaks.
                nullable: true
                properties:
                  available:
                    description: How many pods were available then, for each rollout of the run.
                    items:
                      format: int64
                      type: integer
                    type: array
                  since:
                    description: When the rollout was complete.
                    format: date-time
                    type: string
                required:
                - since
                type: object
              soakGenerations:
                description: >-
                  The generation of each object whose pods `soak` counts, when they were last
                  counted.
                items:
                  format: int64
                  type: integer
                type: array
              soaked:
                description: Whether the soak is over, or there was none.
                type: boolean
              stage:
                description: How far an unfinished run has come in its lifecycle.
                nullable: true
                type: string
              startedAt:
                description: When the change was written.
                format: date-time
                nullable: true
                type: string
              state:
                description: The state of the run's state machine.
                enum:
                - Queued
                - Running
                - Succeeded
                - Failed
                - Conflicted
                - Superseded
                - Cancelled
                - Expired
                - Blocked
                - null
                nullable: true
                type: string
              successor:
                description: >-
                  The run that is about to take this one's place. Meanwhile this one does not
                  start.
                nullable: true
                properties:
                  at:
                    description: When it was announced.
                    format: date-time
                    type: string
                  run:
                    description: Its name.
                    type: string
                required:
                - at
                - run
                type: object
              tool:
                description: For the change of Helm, Argo CD or Flux.
                properties:
                  commit:
                    description: The commit or the chart's version that the sync deploys.
                    type: string
                  cutShort:
                    description: Why it has ended before it was whole, if it has not failed.
                    type: string
                  ended:
                    description: Whether the tool has said that it has ended.
                    type: boolean
                  failure:
                    description: Its error, if it has failed.
                    type: string
                  lendsSlots:
                    description: >-
                      Whether nothing but the tool is waited for. A sync that this one has made may
                      then use its slots.
                    type: boolean
                  parent:
                    description: >-
                      The Application or Kustomization that has made this sync's own, as
                      NAMESPACE/GROUP/RESOURCE/NAME.
                    type: string
                  turnSince:
                    description: Since when the run has its slots, and the tool may begin.
                    format: date-time
                    nullable: true
                    type: string
                  woken:
                    description: >-
                      Whether the tool has been woken since; once the sync has begun, whether it has
                      been woken again.
                    type: boolean
                type: object
              unfollowed:
                description: What the run has changed and does not wait for, each with the reason.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: MaintenanceRun
        type: object
        x-kubernetes-validations:
        - message: a run keeps its author and its mode
          rule: >-
            self.spec.author.username == oldSelf.spec.author.username && self.spec.mode ==
            oldSelf.spec.mode
    selectableFields:
    - jsonPath: .status.state
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenanceoverrides.kubemaint.dev
spec:
  group: kubemaint.dev
  names:
    categories:
    - maint
    kind: MaintenanceOverride
    plural: maintenanceoverrides
    singular: maintenanceoverride
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.active
      name: Active
      type: boolean
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .spec.run
      name: Run
      type: string
    - jsonPath: .spec.createdBy
      name: By
      type: string
    - jsonPath: .status.observedApprovals
      name: Approvals
      priority: 1
      type: integer
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A MaintenanceOverride lets changes past schedules, freezes and pacing for a
          while.
        properties:
          spec:
            description: >-
              Lets changes into a namespace, or into one object, or lets one run start. It
              cannot be edited.
            properties:
              createdBy:
                description: >-
                  The name of the user who creates the override, as `kubectl auth whoami` prints
                  it. Any other is refused.
                maxLength: 1024
                type: string
              reason:
                description: Why the change cannot wait.
                maxLength: 1024
                minLength: 1
                type: string
              run:
                description: The name of the one run to start at once.
                maxLength: 253
                nullable: true
                type: string
              runGeneration:
                description: That run's generation, so that nothing which is added to it later is released.
                format: int64
                nullable: true
                type: integer
              runUid:
                description: That run's UID, so that a later run of the same name is not released.
                maxLength: 64
                nullable: true
                type: string
              target:
                description: >-
                  The one object to let changes into. With neither target nor run, the whole
                  namespace.
                nullable: true
                properties:
                  group:
                    description: The API group; any if not given.
                    maxLength: 253
                    nullable: true
                    type: string
                  kind:
                    description: The kind, such as Deployment.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              until:
                description: >-
                  When the override ends, in RFC 3339. Each window's maxOverride may end it
                  sooner.
                format: date-time
                type: string
            required:
            - createdBy
            - reason
            - until
            type: object
            x-kubernetes-validations:
            - message: an override cannot be edited; create another
              rule: self == oldSelf
            - message: give a target or a run, not both
              rule: "!(has(self.target) && has(self.run))"
          status:
            description: Who has approved the override, and what the controller last observed.
            nullable: true
            properties:
              active:
                default: false
                description: True from when the controller has seen the override until it ends.
                type: boolean
              approvals:
                description: >-
                  The users who have approved it. Each may add only their own name, and needs the
                  right to override here.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 20
                type: array
              observedApprovals:
                description: How many of them the controller has seen.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: MaintenanceOverride
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacedmaintenancewindows.kubemaint.dev
spec:
  group: kubemaint.dev
  names:
    categories:
    - maint
    kind: NamespacedMaintenanceWindow
    plural: namespacedmaintenancewindows
    shortNames:
    - nmw
    singular: namespacedmaintenancewindow
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.nextOpen
      name: Next open
      type: string
    - jsonPath: .status.nextClose
      name: Next close
      type: string
    - jsonPath: .status.queued
      name: Queued
      type: integer
    - jsonPath: .spec.timeZone
      name: Zone
      priority: 1
      type: string
    - jsonPath: .spec.whenClosed
      name: When closed
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A NamespacedMaintenanceWindow is a window that guards its own namespace only,
          and can only add to what the cluster's windows hold.
        properties:
          spec:
            description: >-
              When changes are let in, which changes are guarded, and how queued ones are
              paced.
            properties:
              allowRollbacksFor:
                default: 0s
                description: >-
                  For this long after a guarded change has gone in, its exact reverse is
                  admitted, even in a freeze.
                type: string
              closeBuffer:
                default: 6m
                description: Nothing new starts this long before any closing.
                type: string
              exempt:
                description: Who may make guarded changes at any time, as far as this window is concerned.
                properties:
                  groups:
                    description: Group names. A trailing * matches any rest.
                    items:
                      type: string
                    type: array
                  users:
                    description: User names. A trailing * matches any rest.
                    items:
                      type: string
                    type: array
                type: object
              freezes:
                description: The window is shut while any freeze holds, whatever the schedule says.
                items:
                  description: "A stretch of time in one of three forms: days, start and stop; cron and duration; or from and until."
                  properties:
                    calendar:
                      description: >-
                        The calendar that `freeze --import` took this freeze from. The next import of
                        that calendar replaces it.
                      nullable: true
                      type: string
                    cron:
                      description: >-
                        When the span starts, in five fields, such as "0 8 * * SAT#2"; or @daily,
                        @weekly and the like.
                      nullable: true
                      type: string
                    days:
                      description: >-
                        The days on which the span starts, such as Mon-Fri or Sat. None means daily;
                        days alone mean whole days.
                      items:
                        type: string
                      type: array
                    duration:
                      description: The elapsed time from each cron start, such as 4h.
                      nullable: true
                      type: string
                    everyWeeks:
                      description: >-
                        The span repeats only in every so many weeks, from 1 to 52. The first week is
                        the seven days from startingOn.
                      format: int32
                      nullable: true
                      type: integer
                    from:
                      description: "The start of a span that happens once: a date, a local time such as \"2027-01-09 08:00\", or RFC 3339."
                      nullable: true
                      type: string
                    offsetDays:
                      description: Moves each start so many days later, or earlier if negative; at most 31.
                      format: int32
                      nullable: true
                      type: integer
                    reason:
                      description: Why. A freeze's reason is shown in denials and in status.
                      nullable: true
                      type: string
                    start:
                      description: The local time at which the span starts, such as 22:00 or 9pm.
                      nullable: true
                      type: string
                    startingOn:
                      description: The first date on which the days or the cron line count, such as 2027-01-09.
                      nullable: true
                      type: string
                    stop:
                      description: |-
                        The local time at which the span stops. One earlier than the start is on the next day; "Sun 18:00" is on
                        the next such day.
                      nullable: true
                      type: string
                    until:
                      description: The end of a span that happens once. A date alone includes that whole day.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: start and stop go together
                    rule: has(self.start) == has(self.stop)
                  - message: cron and duration go together
                    rule: has(self.cron) == has(self.duration)
                maxItems: 200
                type: array
              keptFreezes:
                description: |-
                  A copy of the freezes that `kubectl maint freeze` has set. They hold even if a sync takes them out of freezes,
                  until `unfreeze` lifts them. Leave this out of your files.
                items:
                  description: "A stretch of time in one of three forms: days, start and stop; cron and duration; or from and until."
                  properties:
                    calendar:
                      description: >-
                        The calendar that `freeze --import` took this freeze from. The next import of
                        that calendar replaces it.
                      nullable: true
                      type: string
                    cron:
                      description: >-
                        When the span starts, in five fields, such as "0 8 * * SAT#2"; or @daily,
                        @weekly and the like.
                      nullable: true
                      type: string
                    days:
                      description: >-
                        The days on which the span starts, such as Mon-Fri or Sat. None means daily;
                        days alone mean whole days.
                      items:
                        type: string
                      type: array
                    duration:
                      description: The elapsed time from each cron start, such as 4h.
                      nullable: true
                      type: string
                    everyWeeks:
                      description: >-
                        The span repeats only in every so many weeks, from 1 to 52. The first week is
                        the seven days from startingOn.
                      format: int32
                      nullable: true
                      type: integer
                    from:
                      description: "The start of a span that happens once: a date, a local time such as \"2027-01-09 08:00\", or RFC 3339."
                      nullable: true
                      type: string
                    offsetDays:
                      description: Moves each start so many days later, or earlier if negative; at most 31.
                      format: int32
                      nullable: true
                      type: integer
                    reason:
                      description: Why. A freeze's reason is shown in denials and in status.
                      nullable: true
                      type: string
                    start:
                      description: The local time at which the span starts, such as 22:00 or 9pm.
                      nullable: true
                      type: string
                    startingOn:
                      description: The first date on which the days or the cron line count, such as 2027-01-09.
                      nullable: true
                      type: string
                    stop:
                      description: |-
                        The local time at which the span stops. One earlier than the start is on the next day; "Sun 18:00" is on
                        the next such day.
                      nullable: true
                      type: string
                    until:
                      description: The end of a span that happens once. A date alone includes that whole day.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: start and stop go together
                    rule: has(self.start) == has(self.stop)
                  - message: cron and duration go together
                    rule: has(self.cron) == has(self.duration)
                maxItems: 200
                type: array
              match:
                default: {}
                description: Which changes to which objects are guarded.
                properties:
                  namespaceSelector:
                    description: Guard only namespaces with these labels.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  namespaces:
                    description: |-
                      The namespaces to guard. One * in a name matches any text, but never kube-system. None means all but
                      kube-system. maint-system is never guarded.
                    items:
                      type: string
                    type: array
                  objectSelector:
                    description: Guard only objects with these labels, before or after the change.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  presets:
                    description: |-
                      Ready-made rules: workloads, nodes, evictions, karpenter, bottlerocket, dns, oran, helm, argo-cd, flux,
                      kubectl-apply, argo-rollouts, cluster-api, cloudnative-pg. With neither presets nor resources, workloads is used.
                      That implies helm, argo-cd and flux, and holds a plain apply whole.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 20
                    type: array
                    x-kubernetes-validations:
                    - message: >-
                        a namespaced window cannot guard cluster-scoped kinds or evictions; its presets
                        are workloads, dns, helm, argo-cd, flux, argo-rollouts, cluster-api,
                        cloudnative-pg, kubectl-apply
                      rule: >-
                        self.all(name, name.trim().lowerAscii() in
                        ["workloads","dns","helm","argo-cd","flux","argo-rollouts","cluster-api","cloudnative-pg","kubectl-apply"])
                  resources:
                    description: Rules of your own, for any kind.
                    items:
                      description: The changes to one kind that start an update.
                      properties:
                        decrease:
                          description: Guard a field only when its number goes down. No value counts as 0.
                          type: boolean
                        done:
                          description: >-
                            How to tell that a run has ended. Without it a run is done at the write, unless
                            its target is a workload.
                          nullable: true
                          properties:
                            condition:
                              description: The type of the condition that is True when the run is done, such as Ready.
                              nullable: true
                              type: string
                            failedReasons:
                              description: The reasons of that condition which mean that the run has failed.
                              items:
                                type: string
                              type: array
                            failedValues:
                              description: The values of that field which mean that the run has failed.
                              items:
                                type: string
                              type: array
                            field:
                              description: The field to follow instead of a condition, such as status.phase.
                              nullable: true
                              type: string
                            unchangedAfter:
                              description: |-
                                For a kind with no observedGeneration: a field that has not moved for this long after the write, or for half of
                                runTimeout, counts as it is. Without this, it must first take another value.
                              nullable: true
                              type: string
                            values:
                              description: The values of that field which mean that the run is done.
                              items:
                                type: string
                              type: array
                          type: object
                        exceptTerminating:
                          description: If true, this rule leaves alone objects that have a deletionTimestamp.
                          type: boolean
                        exceptUsers:
                          description: Users that this rule leaves alone. One * in a name matches any text.
                          items:
                            type: string
                          type: array
                        fields:
                          description: |-
                            The guarded fields, such as spec.version, spec.rules[].host or metadata.annotations["example.com/*"].
                            None means everything but metadata and status.
                          items:
                            type: string
                          type: array
                        from:
                          description: Guard a field only when it had one of these values. "" stands for no value.
                          items:
                            type: string
                          type: array
                        gains:
                          description: >-
                            Guard a field only when it gains one of these values, as a list does that had
                            no such item.
                          items:
                            type: string
                          type: array
                        group:
                          description: The API group, such as apps. Empty for the core group.
                          type: string
                        having:
                          description: >-
                            Apply this rule only to objects that have one of these fields, before or after
                            the change.
                          items:
                            type: string
                          type: array
                        objectSelector:
                          description: Apply this rule only to objects with these labels.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        operations:
                          description: |-
                            Any of CREATE, UPDATE and DELETE; UPDATE if none is given. With fields, a creation or a deletion is guarded
                            when the object has one of them.
                          items:
                            type: string
                          type: array
                        queue:
                          description: >-
                            Whether a denied update may be queued; true if not given. Secrets and nodes are
                            never queued.
                          nullable: true
                          type: boolean
                        resource:
                          description: The plural name of the resource, such as deployments.
                          type: string
                        to:
                          description: Guard a field only when it gets one of these values. "" stands for no value.
                          items:
                            type: string
                          type: array
                      required:
                      - resource
                      type: object
                    type: array
                type: object
              maxOverride:
                default: 4h
                description: The longest that an override counts, from its creation. 0s forbids overrides.
                type: string
              notify:
                description: Who is told of failed runs, freezes and the like.
                items:
                  description: Who is told, and of what.
                  properties:
                    announceBefore:
                      description: How long before each opening the event Upcoming says what will ship, such as 6h.
                      nullable: true
                      type: string
                    events:
                      description: |-
                        Any of the run states, RolledBack, Froze, Unfroze, Overrode, WindowChanged and Summary. None means Failed,
                        Conflicted, Expired, Froze, Unfroze and Overrode, and with announceBefore also Summary.
                      items:
                        type: string
                      type: array
                    format:
                      default: slack
                      description: slack, teams or cloudevents. Mattermost and Google Chat take slack.
                      type: string
                    namespaces:
                      description: >-
                        Tell only of these namespaces, and of the window itself. One * in a name
                        matches any text.
                      items:
                        type: string
                      type: array
                    secretName:
                      default: ""
                      description: >-
                        A Secret in maint-system whose key url is the address to post to. It may have a
                        CA in ca.crt.
                      type: string
                  type: object
                type: array
              overrideApprovals:
                description: >-
                  An override counts only once so many other users, each with the right to
                  override there, have approved it.
                format: int32
                maximum: 10.0
                minimum: 0.0
                type: integer
              queue:
                default:
                  expireAfter: 14d
                  managers:
                  - kubectl*
                  - Reloader
                  maxConcurrent: 1
                  minInterval: 1m
                  onFailure: Continue
                  paceDirectChanges: false
                  runTimeout: 10m
                  soak: 0s
                description: How runs are paced.
                properties:
                  expireAfter:
                    default: 14d
                    description: A run that has not started this long after it was queued expires.
                    type: string
                  gates:
                    description: Queued runs wait while any of these objects.
                    items:
                      description: Holds queued runs while something is wrong.
                      properties:
                        alertmanager:
                          default:
                            matchers: []
                            sameNamespace: false
                            url: ""
                          description: >-
                            Runs wait while a matching alert is active and neither silenced nor inhibited,
                            and while it cannot be asked.
                          properties:
                            matchers:
                              default: []
                              description: At least one, such as severity="critical". An alert must match them all.
                              items:
                                type: string
                              type: array
                            sameNamespace:
                              default: false
                              description: If true, only alerts whose label namespace is the run's namespace count.
                              type: boolean
                            secretName:
                              description: |-
                                A Secret in maint-system. Its keys may be token, or username and password; tenant for the header
                                X-Scope-OrgID; and ca.crt.
                              nullable: true
                              type: string
                            url:
                              default: ""
                              description: Its address, such as http://alertmanager.monitoring:9093.
                              type: string
                          type: object
                      type: object
                    type: array
                  haltScope:
                    description: "Whose runs a halt stops: those in the Namespace of the failed objects, which is the default, or of the whole Window."
                    maxLength: 32
                    nullable: true
                    type: string
                  managers:
                    default:
                    - kubectl*
                    - Reloader
                    description: The field managers whose changes may be replayed. A trailing * matches any rest.
                    items:
                      type: string
                    type: array
                  maxConcurrent:
                    default: 1
                    description: The most runs in progress at once.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  minInterval:
                    default: 1m
                    description: The least time between the starts of two runs.
                    type: string
                  onFailure:
                    default: Continue
                    description: "What a failed rollout does to the queue: Continue, or Halt until somebody resumes it."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - messageExpression: "'\"' + self + '\" is not Continue or Halt'"
                      rule: self.trim().lowerAscii() in ['continue', 'halt']
                  paceDirectChanges:
                    default: false
                    description: >-
                      If true, a change made in the open window takes a slot too, or is treated as in
                      a closed one.
                    type: boolean
                  rollbackOnFailure:
                    description: |-
                      If true, a run that fails is undone as its author, also after the window has closed. If not given, what we
                      have written is undone, unless its guarded change is to another kind than a workload.
                    nullable: true
                    type: boolean
                  runTimeout:
                    default: 10m
                    description: A rollout that takes longer than this has failed.
                    type: string
                  soak:
                    default: 0s
                    description: >-
                      After its rollout a run stays Running this long. It fails if a gate's alert
                      fires or its workload is not available.
                    type: string
                  superviseDirectChanges:
                    description: |-
                      If true, a change made in the open window waits for the gates too, and is followed, soaked and undone as a run.
                      If not given, a gate, a soak, a receiver or rollbackOnFailure: true turns it on.
                    nullable: true
                    type: boolean
                type: object
              schedule:
                description: The window is open when any span holds. With no spans it is always open.
                items:
                  description: "A stretch of time in one of three forms: days, start and stop; cron and duration; or from and until."
                  properties:
                    calendar:
                      description: >-
                        The calendar that `freeze --import` took this freeze from. The next import of
                        that calendar replaces it.
                      nullable: true
                      type: string
                    cron:
                      description: >-
                        When the span starts, in five fields, such as "0 8 * * SAT#2"; or @daily,
                        @weekly and the like.
                      nullable: true
                      type: string
                    days:
                      description: >-
                        The days on which the span starts, such as Mon-Fri or Sat. None means daily;
                        days alone mean whole days.
                      items:
                        type: string
                      type: array
                    duration:
                      description: The elapsed time from each cron start, such as 4h.
                      nullable: true
                      type: string
                    everyWeeks:
                      description: >-
                        The span repeats only in every so many weeks, from 1 to 52. The first week is
                        the seven days from startingOn.
                      format: int32
                      nullable: true
                      type: integer
                    from:
                      description: "The start of a span that happens once: a date, a local time such as \"2027-01-09 08:00\", or RFC 3339."
                      nullable: true
                      type: string
                    offsetDays:
                      description: Moves each start so many days later, or earlier if negative; at most 31.
                      format: int32
                      nullable: true
                      type: integer
                    reason:
                      description: Why. A freeze's reason is shown in denials and in status.
                      nullable: true
                      type: string
                    start:
                      description: The local time at which the span starts, such as 22:00 or 9pm.
                      nullable: true
                      type: string
                    startingOn:
                      description: The first date on which the days or the cron line count, such as 2027-01-09.
                      nullable: true
                      type: string
                    stop:
                      description: |-
                        The local time at which the span stops. One earlier than the start is on the next day; "Sun 18:00" is on
                        the next such day.
                      nullable: true
                      type: string
                    until:
                      description: The end of a span that happens once. A date alone includes that whole day.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: start and stop go together
                    rule: has(self.start) == has(self.stop)
                  - message: cron and duration go together
                    rule: has(self.cron) == has(self.duration)
                maxItems: 200
                type: array
              timeZone:
                default: UTC
                description: The IANA time zone of every local time in this window, such as Europe/Berlin.
                type: string
              whenClosed:
                default: Queue
                description: "What happens to a guarded change outside the window: Queue, Deny or Warn."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - messageExpression: "'\"' + self + '\" is not Queue, Deny or Warn'"
                  rule: self.trim().lowerAscii() in ['queue', 'deny', 'warn']
            type: object
            x-kubernetes-validations:
            - message: a window holds at most 200 spans and freezes
              rule: "(has(self.schedule) ? size(self.schedule) : 0) + (has(self.freezes) ? size(self.freezes) : 0) <= 200"
            - message: "spec.match.namespaces: a namespaced window guards its own namespace only, and cannot name any"
              rule: "!(size(self.?match.?namespaces.orValue([])) > 0)"
            - message: "spec.match.namespaceSelector: a namespaced window guards its own namespace only, and cannot select any"
              rule: "!(size(self.?match.?namespaceSelector.?matchLabels.orValue({})) > 0 || size(self.?match.?namespaceSelector.?matchExpressions.orValue([])) > 0)"
            - message: "spec.match.resources: a namespaced window cannot have rules of its own; use presets"
              rule: "!(size(self.?match.?resources.orValue([])) > 0)"
            - message: "spec.queue.gates: a namespaced window cannot have gates, since the controller would call their addresses"
              rule: "!(size(self.?queue.?gates.orValue([])) > 0)"
            - message: "spec.notify: a namespaced window cannot have receivers, whose Secrets belong to the cluster"
              rule: "!(size(self.?notify.orValue([])) > 0)"
          status:
            description: What the controller last observed. The state is never read back.
            nullable: true
            properties:
              closedAt:
                description: When the window last closed on runs that were waiting.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: >-
                  Valid, Enforced, ResourcesFound and CanReplay; with gates GatesReachable, and
                  with receivers CanNotify.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              draining:
                description: |-
                  The nodes that were cordoned or tainted for a drain while the window was open, and still are. Their pods
                  may be evicted.
                items:
                  type: string
                type: array
              forecast:
                description: |-
                  When the first runs are expected to start, for readers who may not see them all. Only while several
                  namespaces have runs waiting.
                items:
                  description: When one run is expected to start.
                  properties:
                    at:
                      description: Absent if it will expire first.
                      format: date-time
                      nullable: true
                      type: string
                    run:
                      description: The start of the run's UID.
                      type: string
                  required:
                  - run
                  type: object
                type: array
              freezeAuthors:
                description: Who has set the freezes. Only the controller may write them.
                items:
                  description: Who has set one of a window's freezes.
                  properties:
                    freeze:
                      description: A digest of the freeze.
                      type: string
                    user:
                      description: The user, as the API server authenticated them.
                      type: string
                  required:
                  - freeze
                  - user
                  type: object
                type: array
              gates:
                description: What each of the gates last said, in their order.
                items:
                  description: What a gate last said.
                  properties:
                    firing:
                      description: The first few names of the matching alerts.
                      items:
                        type: string
                      type: array
                    namespaces:
                      description: "Under sameNamespace: the namespaces of those alerts."
                      items:
                        type: string
                      type: array
                    problem:
                      description: Why the gate cannot be asked.
                      nullable: true
                      type: string
                  type: object
                type: array
              helmUpgrades:
                description: Left by an earlier version. The controller moves them to MaintenanceRecords.
                items:
                  properties:
                    namespace:
                      description: The namespace in which it counts.
                      type: string
                    phase:
                      description: How far it has come.
                      enum:
                      - Checked
                      - Upgrading
                      - Failed
                      - RollingBack
                      - Uninstalling
                      type: string
                    release:
                      description: The Helm release's name, or for a sync KIND NAMESPACE/NAME.
                      type: string
                    revision:
                      description: Helm's revision. For a sync 1, or 0 while Flux has only sent dry runs.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    until:
                      description: When it stops counting.
                      format: date-time
                      type: string
                    user:
                      description: A digest of who may finish it.
                      type: string
                  required:
                  - namespace
                  - phase
                  - release
                  - revision
                  - since
                  - until
                  - user
                  type: object
                type: array
              lastValid:
                description: >-
                  The latest valid spec without its times, as JSON. An Invalid window stays shut
                  for what this guards.
                nullable: true
                type: string
              nextClose:
                description: >-
                  The end of the present opening, or else of the next one. closeBuffer is not
                  subtracted.
                format: date-time
                nullable: true
                type: string
              nextOpen:
                description: The start of the next opening that is longer than closeBuffer.
                format: date-time
                nullable: true
                type: string
              notices:
                description: Left by an earlier version. The controller moves them to MaintenanceRecords.
                items:
                  description: Something that has happened, and that people may want to be told of.
                  properties:
                    action:
                      description: What happened.
                      enum:
                      - WindowChanged
                      - Froze
                      - Unfroze
                      - Overrode
                      - RolledBack
                      - Queued
                      - Running
                      - Succeeded
                      - Failed
                      - Conflicted
                      - Superseded
                      - Cancelled
                      - Expired
                      - Blocked
                      - Test
                      - Approved
                      - Warned
                      - Upcoming
                      - Summary
                      type: string
                    actor:
                      description: Who did it, or whose change it is about, as the API server authenticated them.
                      type: string
                    command:
                      description: The command to run next.
                      type: string
                    id:
                      description: The same however often it is sent.
                      type: string
                    namespace:
                      description: Where; absent for what concerns a window as a whole.
                      nullable: true
                      type: string
                    reason:
                      description: Why.
                      type: string
                    subject:
                      description: To what, such as deployment/web.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                  required:
                  - action
                  - actor
                  - id
                  - reason
                  - subject
                  - time
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              open:
                description: Whether guarded changes are admitted.
                nullable: true
                type: boolean
              opening:
                description: The latest opening, if a receiver is told of Upcoming or Summary.
                nullable: true
                properties:
                  from:
                    description: When it began.
                    format: date-time
                    type: string
                  until:
                    description: When it ended, if it has.
                    format: date-time
                    nullable: true
                    type: string
                required:
                - from
                type: object
              pacing:
                description: The record of starts, slots and failures. Only the controller may write it.
                properties:
                  failure:
                    description: The failed rollout that halts the queue.
                    nullable: true
                    properties:
                      at:
                        description: When it failed.
                        format: date-time
                        type: string
                      id:
                        description: >-
                          The run's UID. A window whose annotation kubemaint.dev/resume says this is no
                          longer halted by it.
                        type: string
                      run:
                        description: >-
                          The run, as namespace/name. Empty if etcd has been restored, which takes runs
                          back that may have shipped.
                        type: string
                    required:
                    - at
                    - id
                    - run
                    type: object
                  halts:
                    description: >-
                      Halts of namespaces that an earlier version has left here. The controller moves
                      them to MaintenanceRecords.
                    items:
                      description: A failed rollout.
                      properties:
                        at:
                          description: When it failed.
                          format: date-time
                          type: string
                        id:
                          description: >-
                            The run's UID. A window whose annotation kubemaint.dev/resume says this is no
                            longer halted by it.
                          type: string
                        run:
                          description: >-
                            The run, as namespace/name. Empty if etcd has been restored, which takes runs
                            back that may have shipped.
                          type: string
                      required:
                      - at
                      - id
                      - run
                      type: object
                    type: array
                  lastStart:
                    description: When the latest change was known to be written.
                    format: date-time
                    nullable: true
                    type: string
                  rollbackFailed:
                    description: Whether a rollback has failed, which halts the queue whatever onFailure says.
                    type: boolean
                  rolloutSeconds:
                    description: How long the latest rollouts have taken, for the forecast.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  slots:
                    description: One for each change in progress.
                    items:
                      description: A place among the `maxConcurrent` changes in progress.
                      properties:
                        change:
                          description: |-
                            The digest of a direct change, so that a retried request finds its own reservation. For a run, the
                            resourceVersion at which its attempt was recorded.
                          nullable: true
                          type: string
                        id:
                          description: The run's UID, or the id of a direct change's reservation.
                          type: string
                        since:
                          description: When the slot was taken.
                          format: date-time
                          type: string
                        started:
                          default: false
                          description: Whether the change is known to be written.
                          type: boolean
                        unfollowed:
                          description: True if no run follows the change, so that the slot simply runs out.
                          type: boolean
                      required:
                      - id
                      - since
                      type: object
                    type: array
                type: object
              queued:
                description: How many runs wait for this window.
                format: int32
                nullable: true
                type: integer
              reversible:
                description: Left by an earlier version. The controller moves them to MaintenanceRecords.
                items:
                  description: >-
                    A guarded change that has gone in, and whose exact reverse is admitted for
                    allowRollbacksFor.
                  properties:
                    at:
                      description: When it was admitted.
                      format: date-time
                      type: string
                    digest:
                      description: A digest of the object's UID and of the guarded fields before and after.
                      type: string
                    namespace:
                      description: The namespace in which it was made.
                      type: string
                    whole:
                      description: The release that it is a part of, if that has changed other objects too.
                      nullable: true
                      properties:
                        parts:
                          description: How many objects it has changed.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        run:
                          description: Its run, as NAMESPACE/NAME.
                          type: string
                      required:
                      - parts
                      - run
                      type: object
                  required:
                  - at
                  - digest
                  - namespace
                  type: object
                type: array
              state:
                description: The state of the window's state machine.
                enum:
                - Invalid
                - Finishing
                - Frozen
                - Closed
                - Closing
                - Halted
                - Running
                - CoolingDown
                - Open
                - null
                nullable: true
                type: string
              testMessage:
                description: >-
                  The value of the annotation kubemaint.dev/test-message, once that message has
                  reached every receiver.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: NamespacedMaintenanceWindow
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancehistories.kubemaint.dev
spec:
  group: kubemaint.dev
  names:
    kind: MaintenanceHistory
    plural: maintenancehistories
    singular: maintenancehistory
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A MaintenanceHistory records who let what in. `kubectl maint history` shows it.
        properties:
          spec:
            description: One page of a namespace's history. Only the controller may write or delete it.
            properties:
              entries:
                default: []
                description: The earliest first.
                items:
                  description: Something that has happened once, or several times.
                  properties:
                    action:
                      description: What happened.
                      enum:
                      - WindowChanged
                      - Froze
                      - Unfroze
                      - Overrode
                      - RolledBack
                      - Queued
                      - Running
                      - Succeeded
                      - Failed
                      - Conflicted
                      - Superseded
                      - Cancelled
                      - Expired
                      - Blocked
                      - Test
                      - Approved
                      - Warned
                      - Upcoming
                      - Summary
                      type: string
                    actor:
                      description: Who did it, or whose run it is about, as the API server authenticated them.
                      type: string
                    count:
                      description: How often it has happened.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    covers:
                      description: "For the edit of one of the cluster's windows: the namespaces that it listed before or after, where * is any text."
                      items:
                        type: string
                      type: array
                    firstTime:
                      description: When it first happened.
                      format: date-time
                      type: string
                    id:
                      description: The same for every report of the same thing.
                      type: string
                    namespace:
                      description: Where; absent for what concerns one of the cluster's windows as a whole.
                      nullable: true
                      type: string
                    reason:
                      description: Why.
                      type: string
                    run:
                      description: The run that it is about, if any.
                      nullable: true
                      type: string
                    subject:
                      description: To what, such as deployment/web.
                      type: string
                    time:
                      description: When it last happened.
                      format: date-time
                      type: string
                  required:
                  - action
                  - actor
                  - count
                  - firstTime
                  - id
                  - reason
                  - subject
                  - time
                  type: object
                type: array
              keptDays:
                description: For how many days entries are kept; 7 if absent.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: MaintenanceHistory
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancerecords.kubemaint.dev
spec:
  group: kubemaint.dev
  names:
    kind: MaintenanceRecord
    plural: maintenancerecords
    singular: maintenancerecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.window
      name: Window
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A MaintenanceRecord is one thing that a window remembers about a namespace.
          Only the controller writes it.
        properties:
          spec:
            description: One thing that a window remembers about one namespace.
            oneOf:
            - required:
              - inProgress
            - required:
              - reversible
            - required:
              - halt
            - required:
              - notice
            properties:
              halt:
                description: The failure that halts the namespace's runs. Deleting the record resumes them.
                properties:
                  at:
                    description: When it failed.
                    format: date-time
                    type: string
                  id:
                    description: >-
                      The run's UID. A window whose annotation kubemaint.dev/resume says this is no
                      longer halted by it.
                    type: string
                  run:
                    description: >-
                      The run, as namespace/name. Empty if etcd has been restored, which takes runs
                      back that may have shipped.
                    type: string
                required:
                - at
                - id
                - run
                type: object
              inProgress:
                description: An upgrade or a sync that may finish, also after a closing.
                properties:
                  phase:
                    description: How far it has come.
                    enum:
                    - Checked
                    - Upgrading
                    - Failed
                    - RollingBack
                    - Uninstalling
                    type: string
                  revision:
                    description: The revision that Helm is writing, or that has failed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  since:
                    description: When it began.
                    format: date-time
                    type: string
                  subject:
                    description: >-
                      The Helm release's name, NAMESPACE/NAME of the Application or Kustomization, or
                      a digest of a deployer's user.
                    type: string
                  tool:
                    description: Whose it is.
                    enum:
                    - Flux
                    - ArgoCd
                    - Deployer
                    - Helm
                    type: string
                  until:
                    description: When this record stops counting.
                    format: date-time
                    type: string
                  user:
                    description: >-
                      A digest of the name of the user who may finish it. For Argo CD, of its
                      controller's namespace.
                    type: string
                required:
                - phase
                - since
                - subject
                - tool
                - until
                - user
                type: object
              namespace:
                description: >-
                  The namespace that it is about. The record is in maint-system if it cannot be
                  stored there.
                type: string
              notice:
                description: An edit or an admitted rollback that the window's receivers are to be told of.
                properties:
                  action:
                    description: What happened.
                    enum:
                    - WindowChanged
                    - Froze
                    - Unfroze
                    - Overrode
                    - RolledBack
                    - Queued
                    - Running
                    - Succeeded
                    - Failed
                    - Conflicted
                    - Superseded
                    - Cancelled
                    - Expired
                    - Blocked
                    - Test
                    - Approved
                    - Warned
                    - Upcoming
                    - Summary
                    type: string
                  actor:
                    description: Who did it, or whose change it is about, as the API server authenticated them.
                    type: string
                  command:
                    description: The command to run next.
                    type: string
                  id:
                    description: The same however often it is sent.
                    type: string
                  namespace:
                    description: Where; absent for what concerns a window as a whole.
                    nullable: true
                    type: string
                  reason:
                    description: Why.
                    type: string
                  subject:
                    description: To what, such as deployment/web.
                    type: string
                  time:
                    description: When it happened.
                    format: date-time
                    type: string
                required:
                - action
                - actor
                - id
                - reason
                - subject
                - time
                type: object
              reversible:
                description: A change whose exact reverse is admitted for allowRollbacksFor.
                properties:
                  at:
                    description: When it was admitted.
                    format: date-time
                    type: string
                  digest:
                    description: A digest of the object's UID and of the guarded fields before and after.
                    type: string
                  whole:
                    description: The release that it is a part of, if that has changed other objects too.
                    nullable: true
                    properties:
                      parts:
                        description: How many objects it has changed.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      run:
                        description: Its run, as NAMESPACE/NAME.
                        type: string
                    required:
                    - parts
                    - run
                    type: object
                required:
                - at
                - digest
                type: object
              window:
                description: The window, as NAME or NAMESPACE/NAME.
                type: string
              windowUid:
                description: Its UID. A window that is deleted and made again does not inherit the record.
                type: string
            required:
            - namespace
            - window
            - windowUid
            type: object
        required:
        - spec
        title: MaintenanceRecord
        type: object
    served: true
    storage: true
