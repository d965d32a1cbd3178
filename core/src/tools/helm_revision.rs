//! What is packed into the Secret of a Helm revision.

use std::{collections::BTreeSet, io::Read};

use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use serde::Deserialize;

use crate::{names::is_dns_label, review::Review};

/// A Helm release begins with its name, three times and its description. The rest may unpack to any size.
const DESCRIBED_WITHIN: u64 = 8 << 10;
/// A larger release counts only where its Secret is.
const LARGEST_RELEASE: u64 = 12 << 20;
const MOST_OBJECTS: usize = 2000;
const LONGEST_METADATA: usize = 16 << 10;
const MOST_NAMESPACES: usize = 50;

/// The start of the release. Helm compresses it and encodes it in base64, and the Secret encodes that again.
fn unpack(review: &Review, limit: u64) -> Option<Vec<u8>> {
    let decode = |text: &str| serde_json::from_value::<ByteString>(text.into()).ok().map(|bytes| bytes.0);
    let stored = review.new.as_ref()?.top.get("data")?.fields()?.text("release")?;
    let packed = decode(str::from_utf8(&decode(&stored)?).ok()?)?;
    let mut start = Vec::new();
    GzDecoder::new(packed.as_slice()).take(limit).read_to_end(&mut start).ok()?;
    Some(start)
}

/// The revision that a rollback goes to. Newer versions have a field for the number, and let users replace the description.
pub(crate) fn rollback_target(review: &Review) -> Option<u32> {
    let start = unpack(review, DESCRIBED_WITHIN)?;
    let start = String::from_utf8_lossy(&start);
    let number_after = |lead| start.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    number_after(r#""rollback_revision":"#).or_else(|| number_after(r#""description":"Rollback to "#))
}

/// The release's own namespace, which need not be that of its Secrets, and then the others that its objects name.
pub(super) fn namespaces<'r>(review: &'r Review) -> &'r [String] {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Release {
        namespace: String,
        manifest: String,
    }

    review.helm_namespaces.get_or_init(|| {
        let release = unpack(review, LARGEST_RELEASE).and_then(|json| serde_json::from_slice(&json).ok());
        let Release { namespace, manifest } = release.unwrap_or_default();
        let own =
            Some(namespace).filter(|name| is_dns_label(name)).or_else(|| review.own_namespace()).unwrap_or_default();
        let mut others: BTreeSet<String> =
            manifest.split("\n---").take(MOST_OBJECTS).filter_map(stated_namespace).collect();
        others.retain(|name| *name != own && is_dns_label(name));
        [own].into_iter().chain(others).take(MOST_NAMESPACES).collect()
    })
}

/// Only the metadata is parsed, where it can be told from the rest.
fn stated_namespace(document: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        namespace: String,
    }

    let text = match document.split_once("\nmetadata:") {
        Some((_, rest)) => {
            let is_inside = |(at, line): &(usize, &str)| *at == 0 || line.is_empty() || line.starts_with([' ', '#']);
            let lines: Vec<&str> = rest.lines().enumerate().take_while(is_inside).map(|(_, line)| line).collect();
            format!("metadata:{}", lines.join("\n"))
        }
        None => document.to_owned(),
    };
    if text.len() > LONGEST_METADATA || !text.contains("namespace") {
        return None;
    }
    serde_saphyr::from_str::<Object>(&text).ok().map(|object| object.metadata.namespace)
}

#[cfg(test)]
mod tests {
    use super::stated_namespace;

    #[test]
    fn only_an_objects_own_namespace_counts_however_it_is_written() {
        for (document, expected) in [
            (
                "\n# Source: a\nkind: A\nmetadata:\n  name: a\n\n# why\n  namespace: \"shop\" # here\nspec: {}",
                Some("shop"),
            ),
            ("\nkind: A\r\nmetadata: {name: a, namespace: shop}\r\nspec: {}", Some("shop")),
            ("\n# Source: a\n{\"kind\": \"A\", \"metadata\": {\"namespace\": \"shop\"}}", Some("shop")),
            ("\nmetadata:\n    labels:\n      namespace: other\nsubjects:\n- kind: A\n  namespace: other", None),
        ] {
            assert_eq!(stated_namespace(document).as_deref(), expected, "{document}");
        }
    }
}
