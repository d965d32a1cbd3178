//! The files that are made from the code.

use std::{fmt::Display, fs, process::ExitCode};

use maint_core::{
    api::definitions,
    machine::{Machine, RUN, STAGES, WINDOW},
};
use maint_tests::repository;
use serde_json::Value;

const NOTICE: &str = "Made by `make generate`; do not edit.";

pub fn run(check: bool) -> ExitCode {
    let yaml = |definition| format!("---\n{}", serde_saphyr::to_string(definition).expect("a CRD as YAML"));
    let crds = format!("# {NOTICE}\n{}", definitions().iter().map(yaml).collect::<String>());
    let page = |text: String| format!("<!-- {NOTICE} -->\n{text}");
    let files = [
        ("manifests/base/crds.yaml", crds),
        ("docs/generated/window-machine.md", page(format!("# The window's state machine\n\n{}", machine(&WINDOW)))),
        ("docs/generated/run-machine.md", page(run_machine())),
        ("docs/generated/status.svg", status_picture()),
        ("docs/generated/fields.md", page(fields())),
        ("docs/generated/commands.md", page(kubectl_maint::reference())),
    ];
    let mut code = ExitCode::SUCCESS;
    for (name, text) in files {
        let path = repository().join(name);
        if fs::read_to_string(&path).is_ok_and(|stored| stored == text) {
            continue;
        }
        if check {
            eprintln!("{name} is not current; run `make generate`");
            code = ExitCode::FAILURE;
        } else {
            fs::create_dir_all(path.parent().expect("a folder")).and_then(|()| fs::write(&path, text)).expect(name);
            println!("wrote {name}");
        }
    }
    code
}

/// What `status` prints, as its snapshot test has recorded it, in a terminal.
fn status_picture() -> String {
    let snapshot = fs::read_to_string(repository().join("plugin/src/render/snapshots/status_closed_100.snap"))
        .expect("the snapshot");
    let output = snapshot.splitn(3, "---\n").last().unwrap_or_default();
    let lines: Vec<&str> = ["$ kubectl maint status"].into_iter().chain(output.lines()).collect();
    let row = |(at, line): (usize, &&str)| {
        format!(
            "<text x=\"16\" y=\"{}\" xml:space=\"preserve\">{}</text>\n",
            28 + 18 * at,
            line.replace('&', "&amp;").replace('<', "&lt;")
        )
    };
    let rows: String = lines.iter().enumerate().map(row).collect();
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 820 {}\" font-family=\"monospace\" font-size=\"13\" fill=\"#e6e6e6\">\n\
         <!-- {NOTICE} -->\n<rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#1c1f24\"/>\n{rows}</svg>\n",
        26 + 18 * lines.len()
    )
}

fn run_machine() -> String {
    let stages = "## Its stages\n\nA second table decides what is done next to a run that has not ended, and gives `status.stage`.";
    format!("# The run's state machine\n\n{}\n{stages}\n{}", machine(&RUN), machine(&STAGES))
}

fn machine<F: Default + Clone, S: Copy + Ord + Display, A: Display>(machine: &Machine<F, S, A>) -> String {
    let rows: String =
        machine.table().map(|row| format!("| {} | {} | {} |\n", row.when, row.state, row.action)).collect();
    format!(
        "The first row that holds wins.\n\n| when | state | action |\n| --- | --- | --- |\n{rows}\n\
         Each arrow is one fact changing while the others stay as they are.\n\n```mermaid\n{}```\n",
        machine.mermaid()
    )
}

fn fields() -> String {
    let mut text =
        "# Fields\n\nAll kinds are in `kubemaint.dev/v1alpha1`. `kubectl explain` prints the same.\n".to_owned();
    for definition in definitions() {
        let schema = serde_json::json!(definition.spec.versions[0].schema)["openAPIV3Schema"].take();
        text += &format!(
            "\n## {}\n\n{}\n\n",
            definition.spec.names.kind,
            schema["description"].as_str().unwrap_or_default()
        );
        if definition.spec.names.kind == "NamespacedMaintenanceWindow" {
            text += "It has the fields of a MaintenanceWindow, less those that [Teams](../teams.md) names.\n";
            continue;
        }
        text += "| field | type | default | meaning |\n| --- | --- | --- | --- |\n";
        for part in ["spec", "status"] {
            rows(part, &schema["properties"][part], &mut text);
        }
    }
    text
}

fn rows(path: &str, schema: &Value, text: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (item, suffix) = if field["type"] == "array" { (&field["items"], "[]") } else { (field, "") };
        let path = format!("{path}.{name}{suffix}");
        // Kubernetes documents its own types.
        let foreign = [("Selector", "label selector"), ("conditions", "condition")]
            .into_iter()
            .find(|(end, _)| name.ends_with(end));
        let kind = foreign.map_or(item["type"].as_str().unwrap_or_default(), |(_, kind)| kind);
        let default = field.get("default").filter(|value| !value.is_object()).map(|value| format!("`{value}`"));
        let meaning = field["description"].as_str().unwrap_or_default().replace('\n', " ").replace('*', "\\*");
        *text += &format!("| `{path}` | {kind} | {} | {meaning} |\n", default.unwrap_or_default());
        if foreign.is_none() {
            rows(&path, item, text);
        }
    }
}
