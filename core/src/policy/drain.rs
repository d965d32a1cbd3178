//! How to tell that a node is being emptied.

use k8s_openapi::api::core::v1::Node;

/// Karpenter, the cluster autoscaler and EKS's managed node groups do not cordon first. They add a taint with one of
/// these keys, and with the value if one is given.
const DRAIN_TAINTS: [(&str, Option<&str>); 3] = [
    ("karpenter.sh/disrupted", None),
    ("ToBeDeletedByClusterAutoscaler", None),
    ("eks.amazonaws.com/nodegroup", Some("unschedulable")),
];

/// The sign that a node is to be emptied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drain {
    /// Cordoned, or tainted for removal.
    Marked,
    /// Being deleted, which cannot be taken back.
    Terminating,
}

impl Drain {
    pub fn of(node: &Node) -> Option<Self> {
        if node.metadata.deletion_timestamp.is_some() {
            return Some(Self::Terminating);
        }
        let spec = node.spec.as_ref()?;
        let is_tainted = spec.taints.iter().flatten().any(|taint| {
            let fits = |(key, value): &(&str, Option<&str>)| {
                taint.key == *key && value.is_none_or(|value| taint.value.as_deref() == Some(value))
            };
            DRAIN_TAINTS.iter().any(fits)
        });
        (spec.unschedulable == Some(true) || is_tainted).then_some(Self::Marked)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_cordon_a_drainers_taint_or_a_deletion_is_a_drain() {
        let of = |node: Value| Drain::of(&serde_json::from_value(node).unwrap());
        let tainted =
            |key, value| of(json!({"spec": {"taints": [{"key": key, "value": value, "effect": "NoSchedule"}]}}));
        assert_eq!(of(json!({"spec": {"unschedulable": true}})), Some(Drain::Marked));
        assert_eq!(tainted("karpenter.sh/disrupted", ""), Some(Drain::Marked));
        assert_eq!(tainted("eks.amazonaws.com/nodegroup", "unschedulable"), Some(Drain::Marked));
        assert_eq!(tainted("eks.amazonaws.com/nodegroup", "gpu"), None);
        assert_eq!(tainted("node.kubernetes.io/not-ready", ""), None);
        assert_eq!(of(json!({"metadata": {"deletionTimestamp": "2027-01-08T10:00:00Z"}})), Some(Drain::Terminating));
    }
}
