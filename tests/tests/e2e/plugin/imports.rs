//! `freeze --import`.

use chrono::{TimeDelta, Utc};
use maint_tests::Team;
use serde_json::{Value, json};

use super::exits;

/// A calendar of all-day events, each with its summary and how many days from now it starts and ends.
fn calendar(name: &str, events: &[(&str, i64, i64)]) -> String {
    let date = |days| (Utc::now() + TimeDelta::days(days)).format("%Y%m%d");
    let event = |(summary, start, end): &(&str, i64, i64)| {
        let times = format!("DTSTART;VALUE=DATE:{}\r\nDTEND;VALUE=DATE:{}", date(*start), date(*end));
        format!("BEGIN:VEVENT\r\nUID:{summary}\r\nSUMMARY:{summary}\r\n{times}\r\nEND:VEVENT\r\n")
    };
    let events: String = events.iter().map(event).collect();
    format!("BEGIN:VCALENDAR\r\nX-WR-CALNAME:{name}\r\n{events}END:VCALENDAR\r\n")
}

#[test]
fn a_calendar_freezes_a_window_and_keeps_it_current() {
    let team = Team::new("import");
    team.deploy("web");
    let planned = json!({"from": "2099-01-01", "until": "2099-01-02", "reason": "by hand"});
    team.open_with(&json!({"timeZone": "Europe/Berlin", "freezes": [planned]}));
    let import =
        |flags: &str, file: &str| team.cluster.shell.feed(&format!("kubectl maint freeze {flags} --import -"), file);
    let window = || team.cluster.window("import");
    let reasons = || -> Vec<Value> {
        window()["spec"]["freezes"].as_array().unwrap().iter().map(|freeze| freeze["reason"].clone()).collect()
    };
    let events = [("Sale", -2, 3), ("Eve", 20, 21), ("Feast", 21, 22), ("Audit", 30, 31), ("Past", -9, -8)];
    let file = calendar("Changes", &events);

    let past = "import --dry-run -o json --from 2027-12-01 --until 2027-12-31";
    let example =
        std::fs::read_to_string(maint_tests::repository().join("core/tests/data/calendars/changes.ics")).unwrap();
    let christmas = json!({
        "window": "import", "from": "2027-12-23T23:00:00Z", "until": "2027-12-26T23:00:00Z",
        "reason": "Christmas Eve; Christmas",
    });
    assert_eq!(import(past, &example).json()["freezes"], json!([christmas]));
    assert_eq!(reasons(), ["by hand"]);

    let printed = exits(import("import", &file), 0, "Changes: 3 added, 0 removed, 0 kept");
    assert!(
        printed.contains(": Eve; Feast") && printed.contains("not imported: 1 entry outside the range"),
        "{printed}"
    );
    team.alice("delete deploy web").fails("is frozen (Sale)");
    import("import", &calendar("Holidays", &[("May Day", 40, 41)])).ok();
    let generation = window()["metadata"]["generation"].clone();
    exits(import("import", &file), 0, "import unchanged");
    let endless = file.replace("UID:Audit", "UID:Audit\r\nRRULE:FREQ=DAILY;INTERVAL=1;BYEASTER=1");
    exits(import("import", &endless), 2, r#"standard input: the event "Audit""#);
    exits(import("import", "kind: MaintenanceWindow"), 2, "this is not an iCalendar file");
    assert_eq!(window()["metadata"]["generation"], generation);

    // Our own export, which has the openings too, gives another window the same freezes.
    let copy = Team::new("import-copy");
    copy.open_with(&json!({}));
    let show = |window: &str, format: &str| {
        let [from, until] = [-5, 60].map(|days| (Utc::now() + TimeDelta::days(days)).format("%FT00:00:00Z"));
        team.cluster
            .shell
            .run(&format!("kubectl maint calendar {window} --from {from} --until {until} -o {format}"))
            .ok()
    };
    import("import-copy", &show("import", "ics")).warns("exported as a window's opening");
    let freezes =
        |window| serde_json::from_str::<Value>(&show(window, "json").replace(window, "")).unwrap()["freezes"].take();
    assert_eq!(freezes("import-copy"), freezes("import"));

    let printed = exits(import("import", &calendar("Changes", &events[1..])), 0, "0 added, 1 removed, 2 kept");
    assert!(printed.lines().any(|line| line.contains("Removed") && line.ends_with(": Sale")), "{printed}");
    assert_eq!(reasons(), ["by hand", "Eve; Feast", "Audit", "May Day"]);
    team.alice("delete deploy web").ok();
}
