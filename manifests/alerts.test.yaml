# For `promtool test rules`, which scripts/lint runs. Each alert is seen quiet, and then firing.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one replica down is no outage, and both are
    interval: 1m
    input_series:
      - {series: 'up{job="maint-webhook", instance="a"}', values: 0+0x20}
      - {series: 'up{job="maint-webhook", instance="b"}', values: 1+0x9 0+0x10}
    alert_rule_test:
      - {alertname: MaintWebhookDown, eval_time: 9m}
      - alertname: MaintWebhookDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of the maintenance webhook is up
              description: Guarded changes fail, even in an open window. Run `kubectl maint doctor`; `kubectl maint fail-open` lets them in.

  - name: a change of leader passes, and a lasting lack of one does not
    interval: 1m
    input_series:
      - {series: 'maint_leader{instance="a"}', values: 1+0x4 0+0x15}
      - {series: 'maint_leader{instance="b"}', values: 0+0x6 1+0x2 0+0x10}
    alert_rule_test:
      - {alertname: MaintNoLeader, eval_time: 9m}
      - alertname: MaintNoLeader
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica runs the maintenance controller
              description: Queued runs do not start, and new windows are not enforced. Look at the Lease maint-webhook and the pods' logs.

  - name: a restart of the API server passes, and a replica that stays cut off does not
    interval: 1m
    input_series:
      - {series: 'maint_cache_current{instance="a"}', values: 1 0 0 1+0x12}
      - {series: 'maint_cache_current{instance="b"}', values: 1 0 0 1+0x3 0+0x8}
    alert_rule_test:
      - {alertname: MaintReplicaCutOff, eval_time: 2m}
      - alertname: MaintReplicaCutOff
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A replica of the maintenance webhook cannot read the windows
              description: It gives no verdicts, and guarded changes fail if no other does. Its log says why; check its RBAC and its way to the API server.

  - name: only the window that is not enforced is named, once
    interval: 1m
    input_series:
      - {series: 'maint_window_condition{instance="a", window="nightly", condition="Enforced"}', values: 0+0x10}
      - {series: 'maint_window_condition{instance="b", window="nightly", condition="Enforced"}', values: 0+0x10}
      - {series: 'maint_window_condition{instance="a", window="dns", condition="Enforced"}', values: 1+0x10}
      - {series: 'maint_window_condition{instance="a", window="dns", condition="CanReplay"}', values: 0+0x10}
    alert_rule_test:
      - {alertname: MaintWindowNotEnforced, eval_time: 4m}
      - alertname: MaintWindowNotEnforced
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, window: nightly}
            exp_annotations:
              summary: Window nightly is not enforced
              description: Changes may get in while it is closed. `kubectl maint doctor` says why.

  - name: fail-open that does not end by itself
    interval: 1m
    input_series:
      - {series: 'maint_fail_open{instance="a"}', values: 0+0x4 1+0x10}
    alert_rule_test:
      - {alertname: MaintFailOpen, eval_time: 8m}
      - alertname: MaintFailOpen
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Failures of the maintenance webhook are being ignored
              description: The webhook runs, but the API server has not reached it since `kubectl maint fail-open`. Check the network between them.

  - name: a window that cannot replay
    interval: 1m
    input_series:
      - {series: 'maint_window_condition{window="nightly", condition="CanReplay"}', values: 0+0x20}
      - {series: 'maint_window_condition{window="dns", condition="CanReplay"}', values: 1+0x20}
    alert_rule_test:
      - {alertname: MaintCannotReplay, eval_time: 14m}
      - alertname: MaintCannotReplay
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, window: nightly}
            exp_annotations:
              summary: Window nightly cannot replay changes
              description: Nothing in its queue will be applied. `kubectl maint doctor` says why. In a deny-only installation, set whenClosed to Deny.

  - name: an invalid window, and not a closed one
    interval: 1m
    input_series:
      - {series: 'maint_window_state{window="nightly", state="Invalid"}', values: 1+0x5}
      - {series: 'maint_window_state{window="dns", state="Closed"}', values: 1+0x5}
    alert_rule_test:
      - {alertname: MaintWindowInvalid, eval_time: 1m}
      - alertname: MaintWindowInvalid
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, window: nightly}
            exp_annotations:
              summary: Window nightly is invalid
              description: It stays shut until it is mended. `kubectl maint status nightly` names the problem.

  - name: a halted window, and not a running one
    interval: 1m
    input_series:
      - {series: 'maint_window_state{window="nightly", state="Halted"}', values: 1+0x5}
      - {series: 'maint_window_state{window="dns", state="Running"}', values: 1+0x5}
    alert_rule_test:
      - {alertname: MaintWindowHalted, eval_time: 1m}
      - alertname: MaintWindowHalted
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, window: nightly}
            exp_annotations:
              summary: Window nightly is halted by a failed rollout
              description: No queued run starts until `kubectl maint resume nightly`.

  - name: a failed run, under its own namespace and not the pod's, once for both replicas
    interval: 1m
    input_series:
      - {series: 'maint_recent_runs_not_applied{instance="a", namespace="maint-system", run_namespace="shop", state="Failed"}', values: _x5 1+0x5}
      - {series: 'maint_recent_runs_not_applied{instance="b", namespace="maint-system", run_namespace="shop", state="Failed"}', values: _x5 1+0x5}
      - {series: 'maint_recent_failed_rollbacks{namespace="maint-system", run_namespace="shop"}', values: _x8 1+0x2}
    alert_rule_test:
      - {alertname: MaintRunsNotApplied, eval_time: 4m}
      - alertname: MaintRunsNotApplied
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, state: Failed}
            exp_annotations:
              summary: A queued change in shop ended as Failed
              description: Its author may think that it is live. Find it with `kubectl maint run list -n shop`.
      - {alertname: MaintRollbackFailed, eval_time: 6m}
      - alertname: MaintRollbackFailed
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop}
            exp_annotations:
              summary: A rollout in shop failed, and so did its rollback
              description: The workload may be broken, and its window is halted. Start with `kubectl maint status -n shop`.

  - name: a dead gate and a dead receiver, but not for a moment
    interval: 1m
    input_series:
      - {series: 'maint_window_condition{window="nightly", condition="GatesReachable"}', values: 0+0x15}
      - {series: 'maint_window_condition{window="nightly", condition="CanNotify"}', values: 0+0x15}
    alert_rule_test:
      - {alertname: MaintGateUnreachable, eval_time: 5m}
      - {alertname: MaintCannotNotify, eval_time: 5m}
      - alertname: MaintGateUnreachable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, window: nightly}
            exp_annotations:
              summary: A gate of window nightly cannot be asked
              description: Its queued runs wait meanwhile. `kubectl maint doctor` says why.
      - alertname: MaintCannotNotify
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, window: nightly}
            exp_annotations:
              summary: A receiver of window nightly gets no messages
              description: They are kept, and sent once it is mended. `kubectl maint doctor` says why.

  - name: a new store failure, and not an old one
    interval: 1m
    input_series:
      - {series: 'maint_store_failures_total', values: 3+0x4 4+0x5}
    alert_rule_test:
      - {alertname: MaintStoreFailures, eval_time: 4m}
      - alertname: MaintStoreFailures
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A denied change could not be queued
              description: The webhook could not store a run, and told the author so. Check quotas, its RBAC and the API server's health.

  - name: the certificate that expires first, a week before
    interval: 1m
    input_series:
      - {series: 'maint_certificate_expiry_timestamp_seconds{instance="a"}', values: 608400+0x90}
      - {series: 'maint_certificate_expiry_timestamp_seconds{instance="b"}', values: 31536000+0x90}
    alert_rule_test:
      - {alertname: MaintCertificateExpiring, eval_time: 70m}
      - alertname: MaintCertificateExpiring
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The maintenance webhook's certificate expires within a week
              description: Guarded changes will then fail. Renew a mounted certificate; otherwise the leader's log says why it does not rotate.

  - name: a tenth of the calls are slow, and not a hundredth
    interval: 1m
    input_series:
      - {series: 'maint_admission_duration_seconds_bucket{entry="resources", le="1.6384"}', values: 0+90x20}
      - {series: 'maint_admission_duration_seconds_bucket{entry="resources", le="6.5536"}', values: 0+100x20}
      - {series: 'maint_admission_duration_seconds_count{entry="resources"}', values: 0+100x20}
      - {series: 'maint_admission_duration_seconds_bucket{entry="verdict", le="1.6384"}', values: 0+99x20}
      - {series: 'maint_admission_duration_seconds_count{entry="verdict"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: MaintAdmissionSlow, eval_time: 9m}
      - alertname: MaintAdmissionSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, entry: resources}
            exp_annotations:
              summary: The resources entry takes over 1.6 s for more than 5% of calls
              description: The API server gives up after 10 s. Check the pods' CPU and the API server's own latency.
