# Prometheus alerting rules. They expect each pod's port 8080 to be scraped under the job maint-webhook.
# Every replica reports the same windows, so those alerts are taken over all replicas and fire once.
groups:
  - name: maint-webhook
    rules:
      - alert: MaintWebhookDown
        expr: absent(up{job="maint-webhook"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the maintenance webhook is up
          description: Guarded changes fail, even in an open window. Run `kubectl maint doctor`; `kubectl maint fail-open` lets them in.

      # While the webhook is down there are no samples, and only MaintWebhookDown fires.
      - alert: MaintNoLeader
        expr: max(maint_leader) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica runs the maintenance controller
          description: Queued runs do not start, and new windows are not enforced. Look at the Lease maint-webhook and the pods' logs.

      - alert: MaintReplicaCutOff
        expr: min(maint_cache_current) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A replica of the maintenance webhook cannot read the windows
          description: It gives no verdicts, and guarded changes fail if no other does. Its log says why; check its RBAC and its way to the API server.

      - alert: MaintWindowNotEnforced
        expr: max by (window) (maint_window_condition{condition="Enforced"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Window {{ $labels.window }} is not enforced
          description: Changes may get in while it is closed. `kubectl maint doctor` says why.

      - alert: MaintFailOpen
        expr: max(maint_fail_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Failures of the maintenance webhook are being ignored
          description: The webhook runs, but the API server has not reached it since `kubectl maint fail-open`. Check the network between them.

      - alert: MaintCannotReplay
        expr: max by (window) (maint_window_condition{condition="CanReplay"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Window {{ $labels.window }} cannot replay changes
          description: Nothing in its queue will be applied. `kubectl maint doctor` says why. In a deny-only installation, set whenClosed to Deny.

      - alert: MaintWindowInvalid
        expr: max by (window) (maint_window_state{state="Invalid"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Window {{ $labels.window }} is invalid
          description: It stays shut until it is mended. `kubectl maint status {{ $labels.window }}` names the problem.

      - alert: MaintWindowHalted
        expr: max by (window) (maint_window_state{state="Halted"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Window {{ $labels.window }} is halted by a failed rollout
          description: No queued run starts until `kubectl maint resume {{ $labels.window }}`.

      # These two have the run's namespace, so that Alertmanager can route them to its team.
      - alert: MaintRunsNotApplied
        expr: max by (namespace, state) (label_replace(maint_recent_runs_not_applied, "namespace", "$1", "run_namespace", "(.*)")) > 0
        labels: {severity: warning}
        annotations:
          summary: A queued change in {{ $labels.namespace }} ended as {{ $labels.state }}
          description: Its author may think that it is live. Find it with `kubectl maint run list -n {{ $labels.namespace }}`.

      - alert: MaintRollbackFailed
        expr: max by (namespace) (label_replace(maint_recent_failed_rollbacks, "namespace", "$1", "run_namespace", "(.*)")) > 0
        labels: {severity: critical}
        annotations:
          summary: A rollout in {{ $labels.namespace }} failed, and so did its rollback
          description: The workload may be broken, and its window is halted. Start with `kubectl maint status -n {{ $labels.namespace }}`.

      - alert: MaintGateUnreachable
        expr: max by (window) (maint_window_condition{condition="GatesReachable"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A gate of window {{ $labels.window }} cannot be asked
          description: Its queued runs wait meanwhile. `kubectl maint doctor` says why.

      - alert: MaintCannotNotify
        expr: max by (window) (maint_window_condition{condition="CanNotify"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A receiver of window {{ $labels.window }} gets no messages
          description: They are kept, and sent once it is mended. `kubectl maint doctor` says why.

      - alert: MaintStoreFailures
        expr: sum(increase(maint_store_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A denied change could not be queued
          description: The webhook could not store a run, and told the author so. Check quotas, its RBAC and the API server's health.

      - alert: MaintCertificateExpiring
        expr: min(maint_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The maintenance webhook's certificate expires within a week
          description: Guarded changes will then fail. Renew a mounted certificate; otherwise the leader's log says why it does not rotate.

      # The buckets grow fourfold, so this is the share above the bound of 1.6384 s.
      - alert: MaintAdmissionSlow
        expr: |
          1 - sum by (entry) (rate(maint_admission_duration_seconds_bucket{le=~"1\\.638.*"}[5m]))
            / sum by (entry) (rate(maint_admission_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.entry }} entry takes over 1.6 s for more than 5% of calls
          description: The API server gives up after 10 s. Check the pods' CPU and the API server's own latency.
