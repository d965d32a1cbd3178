//! Looking after the webhook fails no request, lets nothing through and loses nothing.

use maint_tests::eventually;

use crate::{node::Node, traffic::unharmed_by};

#[test]
fn a_rolling_upgrade_gives_every_write_its_right_answer() {
    let node = Node::installed();
    let image = node.tag("next");
    let next =
        node.kubectl("kustomize manifests").ok().replace(concat!("maint-webhook:", env!("CARGO_PKG_VERSION")), &image);
    unharmed_by(&node, "upgrade", || {
        node.shell.feed("kubectl apply -f -", next).ok();
        node.await_serving();
    });
    assert!(node.pods("maint-system").iter().all(|pod| pod["spec"]["containers"][0]["image"] == image));
    assert!(node.replicas().iter().all(|replica| replica.restarts == 0));
}

#[test]
fn a_rotation_of_the_ca_gives_every_write_its_right_answer() {
    let node = Node::installed();
    let replicas = node.replicas();
    unharmed_by(&node, "rotation", || {
        // The second rotation drops the first CA from the bundle.
        for _ in 0..2 {
            let old_bundle = node.bundle();
            node.kubectl("delete secret maint-webhook-tls -n maint-system").ok();
            eventually("a new CA on every replica", || {
                // The API server's pooled connections would hide a certificate that it does not trust.
                for replica in &replicas {
                    let trusted = replica.call(&node.bundle()).map(drop);
                    assert!(trusted.is_ok(), "{} is not trusted: {trusted:?}", replica.name);
                }
                let replaced = replicas.iter().all(|replica| replica.call(&old_bundle).is_err());
                replaced.then_some(())
            });
        }
    });
    assert!(node.replicas().iter().all(|replica| replica.restarts == 0));
}
