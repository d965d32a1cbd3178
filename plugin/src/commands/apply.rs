//! `apply`.

use std::path::Path;

use maint_core::{index::naming::release_target, problem::BadValue, text::some_of};

use super::{check::warn_of_other_namespaces, shipping::Shipping};
use crate::{
    cluster::{Cluster, release::Options},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    manifest::{Manifest, Sources},
    values,
    view::release::Survey,
};

/// What the value of a label may be.
const LONGEST_NAME: usize = 63;

/// Apply a set of objects as a whole: now if no window holds any of them, and otherwise all together at the opening
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("input").args(["filename", "kustomize"]).required(true))]
#[command(after_help = "Examples:
  # Apply a folder now, or queue all of it
  kubectl maint apply -f manifests/ -n shop
  # In a pipeline: follow it to the end of its rollouts
  kubectl maint apply -k overlays/prod --name shop --wait --timeout 8h
  # A day after staging has succeeded
  kubectl maint apply -k prod --name shop --after staging/shop --after-soak 24h

  # Also delete what has left the files
  kubectl maint apply -f manifests/ --name shop --prune
  # See what would happen
  kubectl maint apply -f manifests/ -R --dry-run")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The release; a later apply of the same name takes a queued one's place [default: the folder's or file's name]
    #[arg(long, value_parser = release_name)]
    name: Option<String>,
    /// Take over fields that other field managers own, as in `kubectl apply --server-side`
    #[arg(long)]
    force_conflicts: bool,
    /// Delete the objects that the last `--prune` of this release had and this one lacks, once it has succeeded
    #[arg(long, requires = "name")]
    prune: bool,
    /// Let --prune delete every workload of the release, although its files bring nothing new
    #[arg(long, requires = "prune")]
    prune_all_workloads: bool,
    #[command(flatten)]
    shipping: Shipping,
}

fn release_name(input: &str) -> Result<String, BadValue> {
    Some(values::name(input)?)
        .filter(|name| name.len() <= LONGEST_NAME)
        .ok_or_else(|| BadValue::new(input, "is longer than 63 characters"))
}

/// After the folder or the file. Standard input has no name, so there it is that of the first workload or object.
fn default_name(path: &Path, manifests: &[Manifest]) -> Option<String> {
    let given = if path == Path::new("-") {
        let workload = manifests.iter().find(|manifest| manifest.object["spec"]["template"].is_object());
        workload.or(manifests.first())?.object["metadata"]["name"].as_str()?.to_owned()
    } else if path.is_file() {
        path.file_stem()?.to_string_lossy().into_owned()
    } else {
        // `.` and `..` have no name of their own.
        let named = if path.file_name().is_some() { path.to_owned() } else { path.canonicalize().ok()? };
        named.file_name()?.to_string_lossy().into_owned()
    };
    let words: Vec<&str> = given.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(LONGEST_NAME).collect();
    release_name(name.trim_end_matches('-')).ok()
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let manifests = self.sources.read()?;
        let path = self.sources.first().unwrap_or(Path::new("-"));
        let name = self.name.clone().or_else(|| default_name(path, &manifests));
        if let Some(namespace) = flags.given_namespace() {
            warn_of_other_namespaces(&manifests, namespace);
        }
        let unnamed = || Failure::Input(format!("{}: this gives the release no name; use --name", path.display()));
        let name = name.ok_or_else(unnamed)?;
        let cluster = Cluster::connect(flags)?;
        let survey = async || {
            let options = Options { force: self.force_conflicts, prune: self.prune };
            cluster.survey(release_target(cluster.namespace(), &name), &manifests, options).await
        };
        self.shipping.ship(&cluster, survey, |survey| self.check_intent(survey)).await
    }

    /// Refuses what a guessed name or a truncated pipe would do.
    fn check_intent(&self, survey: &Survey) -> Result<()> {
        let wiped = survey.plan.wiped_workloads();
        if !wiped.is_empty() && !self.prune_all_workloads {
            return Err(Failure::Input(format!(
                "nothing was applied: these files have no workload and nothing new, so they may be cut short. They would prune {}.\nIf that is meant, add --prune-all-workloads.",
                some_of(&wiped, 20)
            )));
        }
        if let Some(run) = survey.namesake_of_other_objects().filter(|_| self.name.is_none()) {
            let (name, run) = (&survey.target.name, run.name());
            return Err(Failure::Input(format!(
                "nothing was applied: run {run} is also of a release called {name}, and has other objects. Give this one a --name."
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_is_named_after_its_folder_or_else_its_workload() {
        let objects =
            [json!({"metadata": {"name": "a"}}), json!({"metadata": {"name": "b"}, "spec": {"template": {}}})];
        let manifests = objects.map(|object| Manifest { source: String::new(), object });
        let name = |path: &str| default_name(Path::new(path), &manifests);
        assert_eq!(name("deploy/My Shop_v2/").as_deref(), Some("my-shop-v2"));
        assert_eq!(name("Cargo.toml").as_deref(), Some("cargo"));
        assert_eq!(name(".").as_deref(), Some("plugin"));
        assert_eq!(name("-").as_deref(), Some("b"));
        assert_eq!(name("年末"), None);
    }
}
