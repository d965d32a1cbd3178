//! The fixed names and limits that the plugin, the webhook and the manifests share.

/// The API group of our resources.
pub const GROUP: &str = "kubemaint.dev";
/// Where the product is installed, and where runs and overrides of cluster-scoped targets live. Never guarded.
pub const SYSTEM_NAMESPACE: &str = "maint-system";
/// The service account, Deployment, Service, Lease, admission policy and webhook configuration.
pub const COMPONENT: &str = "maint-webhook";
/// The API group under which the aggregation layer passes reviews on to us, and its APIService.
pub const ADMISSION_GROUP: &str = "admission.kubemaint.dev";
pub const API_SERVICE: &str = "v1.admission.kubemaint.dev";
/// With `--url`: the ExternalName Service in maint-system by which the aggregation layer finds the webhook.
pub const OUTSIDE_SERVICE: &str = "maint-webhook-outside";
/// Where a review is trusted if its caller proves to be the API server. The write that is being judged already has a
/// deadline and a seat in the API server's flow control, and a request for a `proxy` is not given them a second time.
pub const TRUSTED_PATH: &str = "/apis/admission.kubemaint.dev/v1/reviews/admission/proxy";
/// Where anybody gets a bare verdict.
pub const BARE_PATH: &str = "/validate";
/// The user that the controller is to the API server.
pub const CONTROLLER_USER: &str = "system:serviceaccount:maint-system:maint-webhook";
/// The field manager of writes that are ours and not an author's. Flux takes over those that start with `kubectl`.
pub const FIELD_MANAGER: &str = "maint";

/// The field manager of `kubectl apply --server-side`, under which a release is written.
pub const RELEASE_MANAGER: &str = "kubectl";
/// The impersonated extra that tells the webhook which run a request belongs to.
pub const RUN_EXTRA: &str = "kubemaint.dev/run";
/// On a target: the name of its queued run. A workload also has it as a label, which the API server selects by at no cost.
pub const QUEUED_MARK: &str = "kubemaint.dev/queued";
/// The group of the kinds that get that label.
pub(crate) const LABELLED_GROUP: &str = "apps";
/// On a target: the UID of the run whose change it holds, written together with that change.
pub const RECEIPT_MARK: &str = "kubemaint.dev/applied";
/// On a target: changed to keep an earlier write, whose fate is unknown, from landing.
pub const FENCE_MARK: &str = "kubemaint.dev/fence";
/// On any object: with "false", no run waits for it.
pub const WAIT_ANNOTATION: &str = "kubemaint.dev/wait";
/// On a workload: with "false", its rollout has all of runTimeout, however stuck its pods are.
pub const FAIL_EARLY_ANNOTATION: &str = "kubemaint.dev/fail-early";
/// On a hook: tells the Job or the Pod that a release has made from an earlier one of the same name.
pub(crate) const HOOK_MARK: &str = "kubemaint.dev/hook-id";
/// On a run: the `kubectl rollout undo` that withdrew it, and when, so that a retry of that request is recognised.
pub const UNDO_ANNOTATION: &str = "kubemaint.dev/undo";
/// On a run: asks for its cancellation. The value says why.
pub const CANCEL_ANNOTATION: &str = "kubemaint.dev/cancel";
/// On a run that is written: asks that it ends without its rollout being followed any further.
pub const ABANDON_ANNOTATION: &str = "kubemaint.dev/abandon";
/// On a queued run: keeps it from starting. The value says why.
pub const HOLD_ANNOTATION: &str = "kubemaint.dev/hold";
/// Beside that: when the hold ends, in RFC 3339.
pub const HOLD_UNTIL_ANNOTATION: &str = "kubemaint.dev/hold-until";
/// On a window: asks for a test message to its receivers. The value is the time of asking.
pub const TEST_ANNOTATION: &str = "kubemaint.dev/test-message";
/// On a window: the id of the failure that somebody has resumed from.
pub const RESUME_ANNOTATION: &str = "kubemaint.dev/resume";
/// On the webhook configuration: failures are ignored until a probe gets through. The value says why.
pub const FAIL_OPEN_ANNOTATION: &str = "kubemaint.dev/fail-open";
/// On a Secret: it is the payload of the release of this name. Also the type of that Secret.
pub const RELEASE_LABEL: &str = "kubemaint.dev/release";
/// On the Lease, which everybody may read: the image in which `kubectl maint helm upgrade` runs Helm.
pub const HELM_IMAGE_ANNOTATION: &str = "kubemaint.dev/helm-image";
/// Where client-side apply keeps the manifest it last applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// What `kubectl rollout restart` sets on a pod template.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// The largest request body that the webhook reads.
pub const MAX_BODY_BYTES: usize = 32 << 20;
/// The largest run that is stored.
pub const MAX_RUN_BYTES: usize = 512 << 10;
/// The most unfinished runs in one namespace.
pub const MAX_UNFINISHED_RUNS: usize = 1000;
/// The most spans and freezes, together, in one window.
pub const MAX_SPANS: usize = 200;

/// These must be able to delete anything, or namespaces hang in Terminating and orphans pile up.
pub(crate) const COLLECTORS: [&str; 3] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];

/// The cluster's own controllers delete finished Jobs and the like, whoever made them.
pub(crate) const CONTROLLERS: &str = "system:serviceaccount:kube-system:";
pub(crate) const SERVICE_ACCOUNT: &str = "system:serviceaccount:";

/// The group of a run's target if that is a Helm release, which is no object.
pub(crate) const HELM_GROUP: &str = "helm.sh";

/// Whether `text` could name a namespace or a resource.
pub(crate) fn is_dns_label(text: &str) -> bool {
    is_word(text, "-") && !text.contains(|c: char| c.is_ascii_uppercase())
}

pub(crate) fn is_word(text: &str, inner: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || inner.contains(c))
}
