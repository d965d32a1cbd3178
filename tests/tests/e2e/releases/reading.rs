//! Files give the objects that they give kubectl.

use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;

/// A ConfigMap in one of the spellings on which readers of YAML disagree.
fn document(rng: &mut StdRng, number: usize) -> Vec<u8> {
    const VALUES: [&str; 12] = [
        "12e45678",
        "2027-01-08",
        "1:30",
        "0o9",
        "Größe",
        "'on'",
        "!!str 010",
        "!!binary aGk=",
        "\"\\x41\\N\"",
        "1_a",
        "=",
        "0x",
    ];
    const KEYS: [&str; 6] = ["a", "a", "on", "1", "0x10", "1.50"];
    let mut pair = || format!("{}: {}", KEYS.choose(rng).unwrap(), VALUES.choose(rng).unwrap());
    let data = [
        format!("{{{}, {}}}", pair(), pair()),
        format!("\n  <<: {{{}}}\n  <<: {{{}}}\n  {}", pair(), pair(), pair()),
        format!("\n  {}\n  <<: [{{{}}}, {{{}}}]", pair(), pair(), pair()),
    ];
    let object =
        format!("metadata: {{name: c{number}, labels: {{x: one, x: two}}}}\ndata: {}\n", data.choose(rng).unwrap());
    let forms = [
        format!("apiVersion: v1\nkind: ConfigMap\n{object}"),
        format!("apiVersion: v1\nkind: ConfigMapList\nitems:\n- {}\n", object.replace('\n', "\n  ")),
        format!("apiVersion: v1\nkind: ConfigMap\n{object}").replace('\n', "\r\n"),
    ];
    let leads: [&[u8]; 3] = [b"---\n", b"--- # Gr\xf6\xdfe\n", b"---\n---\n"];
    [leads.choose(rng).unwrap(), forms.choose(rng).unwrap().as_bytes()].concat()
}

#[test]
fn generated_yaml_gives_the_same_objects_as_with_kubectl() {
    let [team, twin] = ["reading", "reading-twin"].map(Team::new);
    let folder = folder(&team, "files", &[("empty.yaml", String::new())]);
    let rng = &mut StdRng::seed_from_u64(1);
    for file in 0..10 {
        let text: Vec<u8> = (0..6).flat_map(|number| document(rng, file * 6 + number)).collect();
        fs::write(folder.join(format!("{file}, \"quoted\".yaml")), text).unwrap();
    }
    team.alice(&format!("maint apply -f {}", folder.display())).ok();
    twin.admin(&format!("apply --server-side -f {}", folder.display())).ok();
    let [ours, theirs] = [&team, &twin].map(|team| {
        team.cluster.api.list(&team.path("/api/v1", "configmaps")).into_iter().map(essence).collect::<Vec<_>>()
    });
    assert_eq!((ours.len(), &ours), (60, &theirs));

    fs::write(folder.join("kindless.yaml"), "stringData: {token: hunter2}").unwrap();
    let said = team.alice(&format!("maint apply -f {}", folder.display())).fails("'Kind' is missing");
    assert!(said.contains("kindless.yaml") && !said.contains("hunter2"), "{said}");
}
