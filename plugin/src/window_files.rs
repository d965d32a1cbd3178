//! Windows in files. They are held to the CRD's schema, so that a misspelt field is never silently ignored.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSONSchemaProps, JSONSchemaPropsOrArray};
use kube::CustomResourceExt;
use maint_core::{
    api::MaintenanceWindow,
    problem::{BadValue, Problem, nearest},
};
use serde_json::Value;

use crate::{
    failure::{Failure, Result},
    manifest::Manifest,
    values,
    view::Window,
};

const KIND: &str = "MaintenanceWindow";
const NAMESPACED_KIND: &str = "NamespacedMaintenanceWindow";
const TOP_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

#[derive(Default)]
struct Findings {
    problems: Vec<Problem>,
    /// What can be understood here, but the API server would refuse.
    warnings: Vec<Problem>,
}

/// The valid windows among `manifests`, and warnings about them. Other kinds are passed over.
pub fn windows(manifests: Vec<Manifest>) -> Result<(Vec<Window>, Vec<String>)> {
    let schema = MaintenanceWindow::crd()
        .spec
        .versions
        .into_iter()
        .find_map(|version| version.schema?.open_api_v3_schema?.properties?.remove("spec"));
    let schema = schema.unwrap_or_default();
    let (mut windows, mut warnings) = (Vec::<Window>::new(), Vec::new());
    for Manifest { source, object } in manifests {
        let mut findings = Findings::default();
        let window = findings.read(object, &schema);
        if !findings.problems.is_empty() {
            return Err(Failure::problems(&source, &findings.problems));
        }
        let Some(window) = window else { continue };
        findings.warnings.extend(window.policy.schedule().into_iter().flat_map(|schedule| schedule.warnings()));
        warnings.extend(findings.warnings.iter().map(|warning| format!("{source}: {warning}")));
        // As with kubectl apply, the later of two windows of one name wins.
        windows.retain(|earlier| earlier.name() != window.name());
        windows.push(window);
    }
    if windows.is_empty() {
        return Err(Failure::Input(format!("the input holds no {KIND}")));
    }
    Ok((windows, warnings))
}

impl Findings {
    fn read(&mut self, mut object: Value, schema: &JSONSchemaProps) -> Option<Window> {
        let kind = object["kind"].as_str()?.trim();
        let is_ours = object["apiVersion"].as_str().is_none_or(|version| version.to_lowercase().contains("kubemaint"));
        let is_namespaced = kind.eq_ignore_ascii_case(NAMESPACED_KIND);
        if !kind.eq_ignore_ascii_case(KIND) && !is_namespaced {
            if is_ours && nearest(kind, [KIND, "MaintenanceRun", "MaintenanceOverride"]) == Some(KIND) {
                self.problems.push(BadValue::new(kind, format!("is not a kind; did you mean {KIND}?")).at("kind"));
            }
            return None;
        }
        if !is_ours {
            let complaint = "is another product's; did you mean kubemaint.dev/v1alpha1?";
            self.problems.push(BadValue::new(object["apiVersion"].as_str()?, complaint).at("apiVersion"));
        }
        for key in object.as_object()?.keys().filter(|key| !TOP_FIELDS.contains(&key.as_str())) {
            self.unknown("the window", key, TOP_FIELDS);
        }
        let name = match &object["metadata"]["name"] {
            Value::String(name) => name.trim().to_lowercase(),
            Value::Number(name) => name.to_string(),
            _ => String::new(),
        };
        let mut spec = object["spec"].take();
        for (field, missing) in [("metadata.name", name.is_empty()), ("spec", spec.is_null())] {
            self.problems.extend(missing.then(|| Problem::new(field, "is missing")));
        }
        self.problems.extend(values::name(&name).err().filter(|_| !name.is_empty()).map(|bad| bad.at("metadata.name")));
        self.conform(&mut spec, schema, "spec");
        if !self.problems.is_empty() {
            return None;
        }
        let spec = serde_path_to_error::deserialize(spec);
        let spec =
            spec.map_err(|error| self.problems.push(Problem::new(format!("spec.{}", error.path()), error.inner())));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let key = if is_namespaced { format!("{namespace}/{name}") } else { name };
        let window = Window::from(MaintenanceWindow::with_key(&key, spec.ok()?));
        self.problems.extend(window.policy.problems.iter().cloned());
        Some(window)
    }

    fn unknown<'a>(&mut self, place: &str, key: &str, known: impl IntoIterator<Item = &'a str>) {
        let known: Vec<&str> = known.into_iter().collect();
        let hint = nearest(key.trim(), known.iter().copied());
        let hint =
            hint.map_or_else(|| format!("the fields are {}", known.join(", ")), |name| format!("did you mean {name}?"));
        self.problems.push(BadValue::new(key, format!("is not a field; {hint}")).at(place));
    }

    /// Drops nulls, as the API server does, and gives each value the type that the schema asks for, if it can.
    fn conform(&mut self, value: &mut Value, schema: &JSONSchemaProps, place: &str) {
        let wanted = schema.type_.as_deref().unwrap_or_default();
        let retyped = match (wanted, &*value) {
            ("string", Value::Number(_) | Value::Bool(_)) => Some(Value::String(value.to_string())),
            ("array", Value::String(_) | Value::Object(_)) => Some(Value::Array(vec![value.clone()])),
            ("integer" | "boolean", Value::String(text)) => serde_json::from_str(&text.to_lowercase()).ok(),
            _ => None,
        };
        if let Some(retyped) = retyped {
            self.warnings.push(Problem::new(place, format!("the cluster will refuse {value}; write {retyped}")));
            *value = retyped;
        }
        match (value, &schema.properties, &schema.items) {
            (Value::Object(fields), Some(known), _) => {
                for (key, field) in fields.iter_mut() {
                    match known.get(key) {
                        Some(schema) => self.conform(field, schema, &format!("{place}.{key}")),
                        None => self.unknown(place, key, known.keys().map(String::as_str)),
                    }
                }
                fields.retain(|_, field| !field.is_null());
            }
            (Value::Array(items), _, Some(JSONSchemaPropsOrArray::Schema(schema))) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.conform(item, schema, &format!("{place}[{index}]"));
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(kind: &str, spec: &str) -> Result<(Vec<Window>, Vec<String>)> {
        let text = format!("apiVersion: kubemaint.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}\n");
        let objects = crate::manifest::parse(&text).unwrap();
        windows(objects.into_iter().map(|object| Manifest { source: "w.yaml".into(), object }).collect())
    }

    #[test]
    fn what_is_misspelt_is_quoted_with_the_nearest_right_form() {
        let error = |kind, spec| read(kind, spec).unwrap_err().to_string();
        assert_eq!(
            error(KIND, "{timezone: UTC}"),
            r#"w.yaml: spec: "timezone" is not a field; did you mean timeZone?"#
        );
        assert_eq!(
            error(KIND, "{schedule: [{strat: '9', stop: '10'}]}"),
            r#"w.yaml: spec.schedule[0]: "strat" is not a field; did you mean start?"#
        );
        assert!(error("MaintenaceWindow", "{}").ends_with("did you mean MaintenanceWindow?"));
    }

    #[test]
    fn a_value_of_the_wrong_type_is_understood_but_draws_a_warning() {
        let (windows, warnings) = read(KIND, "{schedule: [{days: Sat}], freezes: null}").unwrap();
        assert_eq!(windows[0].stored.spec.schedule[0].days, ["Sat"]);
        assert_eq!(warnings, [r#"w.yaml: spec.schedule[0].days: the cluster will refuse "Sat"; write ["Sat"]"#]);
    }
}
