//! An admission request, read only as far as a verdict needs.

use std::{borrow::Cow, sync::OnceLock};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Author, Labels, Revision, Target, Tool},
    json::{Fields, Object, Raw, Reader},
    names,
    text::digest,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}

/// Why a body is not an admission request. It never quotes the body, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("not an admission review: {0}")]
pub struct Unreadable(String);

/// One request to change one object.
#[derive(Clone, Debug)]
pub struct Review<'a> {
    /// To be repeated in the answer. It differs between the entries that one request reaches.
    pub uid: Cow<'a, str>,
    pub operation: Operation,
    /// The object, with the labels that it has before the change, if it exists by then.
    pub target: Target,
    /// Empty for the object itself.
    pub subresource: Cow<'a, str>,
    /// The labels after an update.
    pub new_labels: Option<Labels>,
    /// False for a subresource whose request does not carry the object's labels.
    pub labels_known: bool,
    /// For an eviction: the pod's node, once it has been looked up.
    pub node: Option<String>,
    /// For one of Helm's Secrets: the HelmRelease that it is written for, once that has been looked up.
    pub(crate) helm_release_object: Option<Target>,
    /// For one of Helm's Secrets: the namespaces of its release, the release's own first. Finding them unpacks it.
    pub(crate) helm_namespaces: OnceLock<Vec<String>>,
    pub author: Author,
    /// False once it is known that the installation may not act as the author.
    pub(crate) is_replayable: bool,
    pub dry_run: bool,
    /// The field manager, if the client named one.
    pub manager: Option<Cow<'a, str>>,
    /// Whether `kubectl maint apply` sends it, which has judged its release as a whole; see `Call::request`.
    pub(crate) is_of_whole_release: bool,
    /// Whether a deletion is only for the object with a certain UID.
    pub(crate) names_uid: bool,
    /// Set if `target` names the namespace in which this tool's request counts, instead of the object's own.
    pub(crate) relocated_by: Option<Tool>,
    /// Whether `old` and `new` have only the parts that change, as in a run's step.
    pub(crate) is_partial: bool,
    pub(crate) old: Option<Object<'a>>,
    pub(crate) new: Option<Object<'a>>,
}

struct Request<'a> {
    old: Option<Object<'a>>,
    new: Option<Object<'a>>,
    others: Fields<'a>,
}

impl<'a> Request<'a> {
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let mut request = Self { old: None, new: None, others: Fields::roomy() };
        reader.each_field(|reader, name| match &*name {
            "oldObject" => reader.nullable(Reader::object).map(|object| request.old = object),
            "object" => reader.nullable(Reader::object).map(|object| request.new = object),
            _ => reader.add_to(&mut request.others, name),
        })?;
        Some(request)
    }

    fn of_review(text: &'a str) -> Result<Self, Unreadable> {
        let (mut request, mut kind) = (None, None);
        let field = |reader: &mut Reader<'a>, name: Cow<str>| match &*name {
            "request" => reader.nullable(Self::read).map(|found| request = found),
            "kind" => reader.value().map(|found| kind = found.parse::<String>()),
            _ => reader.value().map(drop),
        };
        Reader::whole(text, |reader| reader.each_field(field))
            .map_err(|at| Unreadable(format!("malformed JSON, or a field of the wrong type, after {at} bytes")))?;
        // A CRD's conversion webhook can be pointed at us too.
        if kind.is_some_and(|kind| kind != "AdmissionReview") {
            return Err(Unreadable("it is of another kind".into()));
        }
        request.ok_or_else(|| Unreadable("request is missing".into()))
    }
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    group: String,
    version: String,
    resource: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Options {
    field_manager: Option<String>,
    field_validation: Option<String>,
    preconditions: Value,
    dry_run: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
    name: String,
    controller: Option<bool>,
}

/// Reads a part that is small in every real request.
fn part<'a, T: Deserialize<'a>>(raw: Option<Raw<'a>>, name: &str) -> Result<T, Unreadable> {
    raw.and_then(Raw::parse).ok_or_else(|| Unreadable(format!("request.{name} is missing, malformed or too large")))
}

fn optional<'a, T: Deserialize<'a> + Default>(raw: Option<Raw<'a>>, name: &str) -> Result<T, Unreadable> {
    raw.map_or(Ok(T::default()), |_| part(raw, name))
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Unreadable> {
        let text = str::from_utf8(body).map_err(|_| Unreadable("the body is not UTF-8".into()))?;
        let Request { old, new, others: request } = Request::of_review(text)?;
        let operation: Operation = part(request.get("operation"), "operation")?;
        let subject = match (operation, &old, &new) {
            (Operation::Create, _, Some(subject))
            | (Operation::Update, Some(subject), Some(_))
            | (Operation::Delete, Some(subject), _) => subject,
            _ => return Err(Unreadable("request.object or request.oldObject is missing".into())),
        };
        let Resource { group, version, resource } = part(request.get("resource"), "resource")?;
        let subresource: String = optional(request.get("subResource"), "subResource")?;
        let name: String = optional(request.get("name"), "name")?;
        let namespace: String = optional(request.get("namespace"), "namespace")?;
        let is_eviction = resource == "pods" && subresource == "eviction";
        let is_namespace = group.is_empty() && resource == "namespaces";
        // A dry-run eviction says so only in its body.
        let delete_options = subject.top.get("deleteOptions").filter(|_| is_eviction);
        let dry_eviction = optional::<Options>(delete_options, "object.deleteOptions")?.dry_run;
        let labels = |object: &Object<'a>| optional::<Labels>(object.metadata.get("labels"), "object.metadata.labels");
        let options: Options = optional(request.get("options"), "options")?;
        let is_kubectl = options.field_manager.as_deref() == Some(names::RELEASE_MANAGER);
        let target = Target {
            kind: if is_eviction { "Pod".into() } else { part::<Kind>(request.get("kind"), "kind")?.kind },
            namespace: Some(namespace).filter(|namespace| !namespace.is_empty() && !is_namespace),
            // The deletion of a whole collection names each object only in its body.
            name: if name.is_empty() { subject.metadata.text("name").unwrap_or_default().into() } else { name },
            uid: subject.metadata.text("uid").unwrap_or_default().into(),
            labels: labels(subject)?,
            group,
            version,
            resource,
        };
        Ok(Self {
            uid: part(request.get("uid"), "uid")?,
            operation,
            target,
            new_labels: new.as_ref().filter(|_| operation == Operation::Update).map(labels).transpose()?,
            labels_known: matches!(subresource.as_str(), "" | "status" | "finalize"),
            subresource: subresource.into(),
            node: None,
            is_replayable: true,
            helm_release_object: None,
            helm_namespaces: OnceLock::new(),
            relocated_by: None,
            is_partial: false,
            author: part(request.get("userInfo"), "userInfo")?,
            dry_run: optional(request.get("dryRun"), "dryRun")? || dry_eviction.is_some_and(|flags| !flags.is_empty()),
            is_of_whole_release: is_kubectl && options.field_validation.as_deref() == Some("Warn"),
            names_uid: options.preconditions["uid"].is_string(),
            manager: options.field_manager.map(Cow::Owned),
            old: old.filter(|_| operation != Operation::Create),
            new: new.filter(|_| operation != Operation::Delete),
        })
    }

    /// The body that the API server would send if `author` turned `old` into `new`, for [`Self::parse`].
    pub fn body(target: &Target, author: &Author, old: Option<&Value>, new: Option<&Value>) -> Vec<u8> {
        let operation = match (old, new) {
            (None, _) => Operation::Create,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        };
        let request = json!({
            "uid": "",
            "kind": {"kind": target.kind},
            "resource": {"group": target.group, "version": target.version, "resource": target.resource},
            "name": target.name,
            "namespace": target.namespace,
            "operation": operation.as_str(),
            "userInfo": author,
            "oldObject": old,
            "object": new,
        });
        json!({ "request": request }).to_string().into_bytes()
    }

    pub(crate) fn is_relocated(&self) -> bool {
        self.relocated_by.is_some()
    }

    /// The namespace that the object is in, also if the request has been relocated.
    pub(crate) fn own_namespace(&self) -> Option<String> {
        let stated = self.new.as_ref().or(self.old.as_ref()).and_then(|object| object.metadata.text("namespace"));
        stated.map(Cow::into_owned).or_else(|| self.target.namespace.clone())
    }

    pub(crate) fn deletes_namespace(&self) -> bool {
        self.operation == Operation::Delete
            && self.target.group.is_empty()
            && self.target.resource == "namespaces"
            && !self.is_terminating()
    }

    pub fn is_eviction(&self) -> bool {
        self.target.resource == "pods" && self.subresource == "eviction"
    }

    /// For a request of the controller's: the run that it belongs to, as `namespace/name/uid`.
    pub fn run(&self) -> Option<&str> {
        self.author.extra.get(names::RUN_EXTRA)?.first().map(String::as_str)
    }

    /// The controller that owns the object, as `Kind/name`.
    pub fn owner(&self) -> Option<String> {
        let owners: Vec<Owner> = self.old.as_ref()?.metadata.get("ownerReferences")?.parse()?;
        let owner = owners.into_iter().find(|owner| owner.controller == Some(true))?;
        Some(format!("{}/{}", owner.kind, owner.name))
    }

    pub fn is_terminating(&self) -> bool {
        self.old.as_ref().is_some_and(|old| old.metadata.get("deletionTimestamp").is_some())
    }

    /// The object before the change. It has a generation only if the change raises it.
    pub fn base(&self) -> Revision {
        let generation = |object: &Option<Object>| object.as_ref()?.metadata.get("generation")?.parse::<i64>();
        let version = self.old.as_ref().and_then(|old| old.metadata.text("resourceVersion"));
        Revision {
            resource_version: version.unwrap_or_default().into(),
            generation: generation(&self.old).filter(|old| generation(&self.new) > Some(*old)),
            signal: None,
        }
    }

    /// A digest of what is asked for. Every entry gets the same, and so does the request when it is retried.
    pub fn change_id(&self) -> String {
        let key = self.target.key();
        let head = [key.as_str(), self.operation.as_str(), &self.author.username];
        let content = self.new.iter().flat_map(|new| {
            let top = new.top.0.iter().filter(|(key, _)| key != "status").map(|(_, value)| *value);
            top.chain(new.metadata.get("labels")).chain(new.metadata.get("annotations")).map(|raw| raw.0)
        });
        digest(head.into_iter().chain(content))
    }

    /// A digest of what is asked for and of the version that it is asked of.
    pub fn request_id(&self) -> String {
        digest([self.change_id().as_str(), &self.target.uid, &self.base().resource_version])
    }

    /// The same for every try that the API server makes of one patch, while controllers write the object's status.
    pub fn attempts_id(&self) -> String {
        let of = |generation: i64| {
            digest([&self.author.username, &self.target.uid, &generation.to_string()].map(String::as_str))
        };
        self.base().generation.map_or_else(|| self.request_id(), of)
    }

    /// If this is a `kubectl rollout undo`: a digest of who asks for which template. That command names no field
    /// manager, and so is recorded under kubectl's own name.
    pub fn undo_id(&self) -> Option<String> {
        if self.manager.is_some() || self.target.group != "apps" || !self.subresource.is_empty() {
            return None;
        }
        let template = |object: &Option<Object<'a>>| object.as_ref()?.top.get("spec")?.fields()?.get("template");
        let (old, new) = template(&self.old).zip(template(&self.new))?;
        let entries: Vec<Raw> = self.new.as_ref()?.metadata.get("managedFields")?.parse()?;
        let before = self.old.as_ref()?.metadata.get("managedFields").map_or("", |entries| entries.0);
        let is_kubectl = |entry: &Raw| {
            let fields = entry.fields().unwrap_or_default();
            fields.text("manager").as_deref() == Some("kubectl")
                && fields.text("operation").as_deref() == Some("Update")
        };
        // The writer's entry has a new time, unless it also wrote within the same second.
        let wrote = |entry: &&Raw| !before.contains(entry.0);
        let is_undo = entries.iter().any(is_kubectl)
            && (entries.iter().filter(wrote).any(is_kubectl) || !entries.iter().any(|entry| wrote(&entry)));
        (is_undo && !old.same(new)).then(|| digest([self.author.username.as_str(), &self.target.uid, new.0]))
    }

    /// The old and the new object in full, unless they have so many parts that this would take a lot of memory.
    pub fn objects(&self) -> Option<(Value, Value)> {
        Some((whole(self.old.as_ref()?)?, self.object()?))
    }

    /// The old object in full, on the same terms.
    pub fn old_object(&self) -> Option<Value> {
        whole(self.old.as_ref()?)
    }

    /// The new object in full, on the same terms.
    pub fn object(&self) -> Option<Value> {
        whole(self.new.as_ref()?)
    }
}

fn whole(object: &Object) -> Option<Value> {
    const MOST_PARTS: usize = 20_000;
    const MOST_BYTES: usize = 8 << 20;
    let all = || object.top.0.iter().chain(&object.metadata.0).map(|(_, raw)| raw.0);
    let parts = |text: &str| text.bytes().filter(|byte| matches!(byte, b',' | b'{' | b'[')).count();
    if all().map(str::len).sum::<usize>() > MOST_BYTES || all().map(parts).sum::<usize>() > MOST_PARTS {
        return None;
    }
    let read = |(key, raw): &(Cow<str>, Raw)| Some((key.to_string(), serde_json::from_str::<Value>(raw.0).ok()?));
    let mut top: serde_json::Map<String, Value> = object.top.0.iter().map(read).collect::<Option<_>>()?;
    top.insert("metadata".into(), Value::Object(object.metadata.0.iter().map(read).collect::<Option<_>>()?));
    Some(top.into())
}
