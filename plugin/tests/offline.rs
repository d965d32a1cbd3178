//! The plugin as a process, in everything that needs no cluster.

use std::{
    io::{BufReader, Write},
    net::TcpListener,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

struct Ending {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// `line` is split at spaces, but not between single quotes.
fn command(line: &str) -> Command {
    let parts = line.split('\'').enumerate();
    let words =
        parts.flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-maint"));
    command.args(words).env_clear().env("KUBECONFIG", "no-such-file");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn feed(line: &str, input: &str) -> Ending {
    let mut child = command(line).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ending { code: output.status.code(), stdout, stderr }
}

fn ok(line: &str, input: &str) -> String {
    let ending = feed(line, input);
    assert_eq!(ending.code, Some(0), "{line}: {}", ending.stderr);
    ending.stdout
}

fn window(spec: Value) -> String {
    json!({
        "apiVersion": "kubemaint.dev/v1alpha1",
        "kind": "MaintenanceWindow",
        "metadata": {"name": "a"},
        "spec": spec,
    })
    .to_string()
}

#[test]
fn flags_as_people_type_them_give_the_same_window_as_the_clean_form() {
    let set = |flags: &str| ok(&format!("window set {flags} --dry-run -o yaml"), "");
    let clean = set(
        "a --days Mon-Fri --start 21:00 --stop 09:00 --timezone Europe/Berlin --close-buffer 1h30m --when-closed Deny --preset dns,helm",
    );
    for typed in [
        "A --days weekdays --start 9pm --stop 9:0:0 --timezone ' europe/berlin ' --close-buffer 90m --when-closed DENY --preset 'DNS, helm'",
        "a --days 'monday – FRIDAY' --start ' 9 PM' --stop 9am --timezone Europe/Berlin --close-buffer 1.5h --when-closed deny --preset dns --preset helm",
        "a --days 'mon, tue' --days Wed—Fri --start 21:0 --stop 9 --timezone Europe/Berlin --close-buffer '1h 30m' --when-closed Deny --preset dns,helm,dns",
    ] {
        assert_eq!(set(typed), clean, "{typed}");
    }
    let openings = ok("calendar -f - --from 2027-01-09 --until 2027-01-10 -o json", &clean);
    let expected = json!([{"window": "a", "start": "2027-01-08T23:00:00Z", "stop": "2027-01-09T08:00:00Z"}]);
    assert_eq!(serde_json::from_str::<Value>(&openings).unwrap()["openings"], expected);
}

#[test]
fn wrong_or_ambiguous_input_exits_with_2_and_suggests_the_right_form() {
    for (line, message) in [
        (
            "window set --timezone PST",
            r#""PST" is an abbreviation, not a time zone; did you mean America/Los_Angeles?"#,
        ),
        ("window set --timezone Europe/Berln", "did you mean Europe/Berlin?"),
        ("window set --start 2200 --stop 2am", r#""2200" is not a time of day; did you mean 22:00?"#),
        ("window set --start 9pm --stop 21:00", r#"spec.schedule[0].stop: "21:00" equals the start"#),
        ("window set --start 9:00 --stop 9:05 --dry-run", "no opening is longer than closeBuffer"),
        ("window set --start 9pm", "--stop <TIME>"),
        ("window set --days Sun --cron '0 1 * * *' --duration 1h", "cannot be used with"),
        ("window set --preset workload", "did you mean workloads?"),
        ("window set --from-brupop '0 0 10 * * Mon *'", "has no equal"),
        ("freeze --reason x --until 03/04/2027", "write 2027-03-04 or 2027-04-03"),
        ("freeze --reason x --until '20 Dec 2027'", "did you mean 2027-12-20?"),
        ("override --for 30 --reason x", "as in 30m or 30h"),
        ("calendar -f no-such-file", "cannot read no-such-file"),
        ("staus", "'status'"),
    ] {
        let ending = feed(line, "");
        assert_eq!((ending.code, ending.stdout.as_str()), (Some(2), ""), "{line}: {}", ending.stderr);
        assert!(ending.stderr.contains(message), "{line}: {}", ending.stderr);
    }
}

#[test]
fn no_cluster_exits_with_3_in_one_sentence() {
    let ending = feed("status", "");
    assert_eq!(ending.code, Some(3));
    assert_eq!(
        ending.stderr,
        "error: no cluster is configured; set KUBECONFIG or a current context, or pass --context\n"
    );
}

#[test]
fn a_server_that_never_answers_exits_with_3_within_seconds() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (server, start) = (format!("https://{}", silent.local_addr().unwrap()), Instant::now());
    let ending = feed(&format!("status --server {server} --insecure-skip-tls-verify"), "");
    assert_eq!(ending.code, Some(3));
    assert_eq!(ending.stderr, format!("error: cannot reach the cluster at {server}: no answer within 5s\n"));
    assert!(start.elapsed() < Duration::from_secs(20));
}

#[test]
fn brupops_sunday_is_our_sunday() {
    let manifest = ok("window set --from-brupop '* * 1-4 * * 1 *' --dry-run -o json", "");
    let calendar: Value = serde_json::from_str(&ok("calendar -f - --from 2027-01-04 -o json", &manifest)).unwrap();
    assert_eq!(
        calendar["openings"],
        json!([{"window": "default", "start": "2027-01-10T01:00:00Z", "stop": "2027-01-10T05:00:00Z"}])
    );
}

#[test]
fn an_icalendar_parser_reads_back_the_openings_and_a_hostile_reason_stays_text() {
    let reason = format!("a;b,c\r\nEND:VEVENT\x1b[2J {}", "ü ".repeat(90).trim());
    let freezes = json!([{"from": "2027-01-05", "until": "2027-01-05", "reason": reason}]);
    let manifest = window(json!({"schedule": [{"start": "22:00", "stop": "23:00"}], "freezes": freezes}));
    let file = ok("calendar -f - --from 2027-01-04 --until 2027-01-06 -o ics", &manifest);
    assert!(file.split("\r\n").all(|line| line.len() <= 75 && !line.contains(char::is_control)), "{file:?}");
    let calendar = ical::IcalParser::new(BufReader::new(file.as_bytes())).next().unwrap().unwrap();
    let read = |event: &ical::parser::ical::component::IcalEvent| {
        ["DTSTART", "DTEND", "SUMMARY"]
            .map(|name| event.properties.iter().find(|found| found.name == name).unwrap().value.clone().unwrap())
    };
    let summary = format!(r"Freeze of a: a\;b\,c  END:VEVENT�[2J {}", "ü ".repeat(90).trim());
    assert_eq!(
        calendar.events.iter().map(read).collect::<Vec<_>>(),
        [
            ["20270104T220000Z", "20270104T230000Z", "Maintenance window a"],
            ["20270106T220000Z", "20270106T230000Z", "Maintenance window a"],
            ["20270105T000000Z", "20270106T000000Z", &summary],
        ]
    );
}

#[test]
fn a_pipe_gets_no_colour_and_no_control_character() {
    let manifest = window(json!({"freezes": [{"reason": "x\x1b]0;title\x07\u{9b}y"}]}));
    for line in ["calendar -f -", "calendar -f - -o json", "calendar -f - -o yaml"] {
        let text = ok(line, &manifest);
        assert!(text.contains("title") && !text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    let complaint = feed("window set --timezone '\x1b[2J\x07'", "").stderr;
    assert!(complaint.contains("time zone") && !complaint.contains(['\x1b', '\x07']), "{complaint:?}");
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command("install --dry-run -o yaml").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]));
}

#[test]
fn commands_flags_and_values_are_completed_in_kubectls_protocol() {
    let complete = |words: &str| {
        let lines = ok(&format!("__complete {words}"), "");
        lines.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(complete("un"), ["unfreeze", "uninstall", ":4"]);
    assert_eq!(complete("window set --min"), ["--min-interval", ":4"]);
    assert_eq!(complete("window set --preset no"), ["nodes", ":4"]);
    assert_eq!(complete("calendar --output=i"), ["ics", ":4"]);
    assert_eq!(complete("status ''"), [":4"]);
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(ok(&format!("completion {shell}"), "").contains("from-brupop"), "{shell}");
    }
}

#[test]
fn an_exported_event_keeps_its_uid_and_an_empty_calendar_has_a_component() {
    let freezes = json!([{"from": "2027-01-05", "until": "2027-01-07", "reason": "a"}, {"from": "2027-01-20"}]);
    let manifest = window(json!({"schedule": [{"start": "Fri 18:00", "stop": "Sun 18:00"}], "freezes": freezes}));
    let export = |from: &str, until: &str| {
        let file = ok(&format!("calendar -f - --from {from} --until {until} -o ics"), &manifest);
        ical::IcalParser::new(BufReader::new(file.as_bytes())).next().unwrap().unwrap()
    };
    let uids = |from, until| -> Vec<String> {
        let properties = export(from, until).events.into_iter().flat_map(|event| event.properties);
        properties.filter(|property| property.name == "UID").filter_map(|property| property.value).collect()
    };
    // The openings of January 8th and 15th, and the two freezes.
    let whole = uids("2027-01-04", "2027-01-31");
    assert_eq!(whole.iter().collect::<std::collections::HashSet<_>>().len(), 4);
    assert_eq!(uids("2027-01-06", "2027-01-09"), [&*whole[0], &*whole[2]]);
    assert_eq!(uids("2027-01-16", "2027-01-21"), [&*whole[1], &*whole[3]]);
    assert_eq!(uids("2028-06-01", "2028-06-02"), [&*whole[3]]);
    let empty = export("2027-01-12", "2027-01-13");
    assert_eq!((empty.events.len(), empty.timezones.len()), (0, 1));
}

#[test]
fn the_flags_for_fortnights_and_offsets_reach_the_span_and_the_calendar() {
    let flags = "--days Sat --every-weeks 2 --starting-on 2027/1/9 --offset-days -1";
    let manifest = ok(&format!("window set {flags} --dry-run -o json"), "");
    let span = json!({"days": ["Sat"], "everyWeeks": 2, "startingOn": "2027-01-09", "offsetDays": -1});
    assert_eq!(serde_json::from_str::<Value>(&manifest).unwrap()["spec"]["schedule"], json!([span]));
    let calendar = ok("calendar -f - --from 2026-12-01 --until 2027-01-31 -o json", &manifest);
    let openings = serde_json::from_str::<Value>(&calendar).unwrap()["openings"].take();
    let starts: Vec<_> = openings.as_array().unwrap().iter().map(|opening| &opening["start"]).collect();
    assert_eq!(starts, ["2027-01-08T00:00:00Z", "2027-01-22T00:00:00Z"]);
    let described = ok(&format!("window set {flags} --dry-run"), "");
    assert!(described.contains("Sat all day every 2 weeks from 2027-01-09, moved 1 day earlier"), "{described}");
}
