//! One request that counts in several namespaces.

use std::borrow::Cow;

use super::verdict::{Pass, Verdict};
use crate::{policy::Guard, review::Review};

/// The request in one of the namespaces in which it counts.
pub(super) struct Place<'a> {
    pub review: Cow<'a, Review<'a>>,
    pub guards: Vec<Guard>,
    pub verdict: Verdict,
}

/// Whether the verdict in a relocated place is the answer. The verdicts are reached apart, so that an override in one
/// namespace lifts nothing in another.
fn relocated_decides(Place { verdict: own, .. }: &Place, Place { verdict: relocated, .. }: &Place) -> bool {
    let is_stricter = relocated.effect() > own.effect() && (relocated.denies() || !own.needs_slot());
    let is_guarded = !relocated.guards.is_empty()
        || (own.passes.is_empty() && relocated.passes.iter().any(|(_, pass)| *pass == Pass::Rollback));
    !own.denies() && is_guarded && (is_stricter || own.guards.is_empty())
}

/// The request where its verdict decides, that verdict, and the namespaces in which it is guarded, that one first. The first
/// of `places` is the object's own namespace.
pub(super) fn combine<'a>(places: &[Place<'a>]) -> (Cow<'a, Review<'a>>, Verdict, Vec<String>) {
    let decide = |own, other| if relocated_decides(own, other) { other } else { own };
    let mut deciding = places[1..].iter().fold(&places[0], decide);
    let guarded = || places.iter().filter(|place| !place.guards.is_empty());
    let is_whole = places.len() > 1 && deciding.review.is_first_request();
    // A release's team looks for it in its namespace, wherever its Secrets are.
    let is_home =
        |place: &&Place| place.review.is_at_helm_release() && place.verdict.denies() == deciding.verdict.denies();
    if let Some(home) = guarded().find(is_home).filter(|_| is_whole) {
        deciding = home;
    }
    let mut verdict = deciding.verdict.clone();
    let mut namespaces: Vec<String> = Vec::new();
    for place in [deciding]
        .into_iter()
        .filter(|place| !place.guards.is_empty())
        .chain(guarded().filter(|place| is_whole && !std::ptr::eq(*place, deciding)))
    {
        if !std::ptr::eq(place, deciding) {
            verdict.absorb(&place.verdict);
        }
        namespaces.push(place.review.target.home().to_owned());
    }
    (deciding.review.clone(), verdict, namespaces)
}
