//! Whom the controller may act as, and the rights that tell.

use k8s_openapi::api::authorization::v1::ResourceAttributes;

use crate::{api::Author, names::RUN_EXTRA};
/// Whom an installation may impersonate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Nobody,
    /// Those whom its roles name, by their names alone: in no group, and with no UID or extra of their own.
    Named,
    Anybody,
}

fn right(group: &str, resource: &str) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some("impersonate".into()),
        group: Some(group.into()),
        resource: Some(resource.into()),
        ..Default::default()
    }
}

impl Reach {
    /// The right that shows each reach, the widest first.
    pub fn tests() -> [(Self, ResourceAttributes); 2] {
        let run_mark =
            ResourceAttributes { subresource: Some(RUN_EXTRA.into()), ..right("authentication.k8s.io", "userextras") };
        [(Self::Anybody, right("", "users")), (Self::Named, run_mark)]
    }

    /// The identity in which `author`'s requests are sent.
    pub fn identity(self, author: Author) -> Author {
        if self == Self::Named { Author { username: author.username, ..Author::default() } } else { author }
    }
}

/// The right to act as `author` by their name alone.
pub fn right_to_act_as(author: &Author) -> ResourceAttributes {
    match author.service_account() {
        Some((namespace, name)) => {
            ResourceAttributes { namespace: Some(namespace), name: Some(name), ..right("", "serviceaccounts") }
        }
        None => ResourceAttributes { name: Some(author.username.clone()), ..right("", "users") },
    }
}
