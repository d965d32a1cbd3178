//! Matchers, rollbacks that are let in, the outbox and its messages.

use chrono::TimeDelta;
use maint_core::{
    admission::{Caller, Effect, Facts, Pass, judge},
    api::{Action, Author, MaintenanceRun, MaintenanceWindow, Notice, RunSpec, RunStatus, Target},
    index::{Entry, Index},
    policy::{Format, gate_url, matcher},
    report::{
        message::{Envelope, compose},
        outbox::{Outbox, pause},
    },
    review::Review,
    time::Time,
};
use serde_json::{Value, json};

use crate::{at, policy};

fn night() -> Time {
    at("2027-01-09T02:00:00Z")
}

fn index_with(spec: Value) -> Index {
    let mut index = Index::default();
    index.windows.put(MaintenanceWindow::new("w", Default::default()), policy("w", spec), true);
    index.windows.publish();
    index
}

#[test]
fn a_matcher_is_sent_in_one_form_however_it_is_written() {
    for text in ["severity=critical", " severity = \"critical\" ", "{severity=\"critical\"}"] {
        assert_eq!(matcher(text).unwrap(), r#"severity="critical""#);
    }
    assert_eq!(matcher(r#"team=~"a\d,\"b\"""#).unwrap(), r#"team=~"a\\d,\"b\"""#);
    assert_eq!(matcher(r#"team=~"a\\d""#).unwrap(), r#"team=~"a\\d""#);
    for text in ["", "=x", "a", "a==b", "a=b,c=d", r#"a="b",c="d""#, r#"a="b"#, "a='b'", "1a=b", r#"a=~"(""#] {
        assert!(matcher(text).is_err_and(|bad| bad.to_string().contains("is not a matcher")), "{text}");
    }
}

#[test]
fn a_gate_s_address_is_plain_http_and_never_repeats_a_password() {
    assert_eq!(gate_url(" https://am.example.com/prod/api/v2/ ").unwrap(), "https://am.example.com/prod");
    assert!(["am:9093", "file:///etc", "http://", "http://am/?x=1"].iter().all(|text| gate_url(text).is_err()));
    assert!(!gate_url("http://me:hunter2@am").unwrap_err().to_string().contains("hunter2"));
}

/// Whether `later` is admitted after `earlier` has been, so many minutes before.
fn is_let_in(target: &Target, presets: &[&str], earlier: [&Value; 2], later: [&Value; 2], minutes: i64) -> bool {
    let mut index = index_with(json!({"allowRollbacksFor": "2h", "match": {"presets": presets}}));
    let [first, second] =
        [earlier, later].map(|[old, new]| Review::body(target, &Author::default(), Some(old), Some(new)));
    let [first, second] = [&first, &second].map(|body| Review::parse(body).unwrap());
    let facts = Facts::default();
    for effect in judge(&index, &first, Caller::ApiServer, &facts, night()).unwrap().effects {
        if let Effect::Remember(record) = effect {
            index.records.put(*record, false);
        }
    }
    assert_eq!(index.records.iter().count(), 1);
    let later = judge(&index, &second, Caller::ApiServer, &facts, night() + TimeDelta::minutes(minutes)).unwrap();
    later.verdict.passes.iter().any(|(_, pass)| *pass == Pass::Rollback)
}

fn target(group: &str, resource: &str, kind: &str) -> Target {
    let [group, resource, kind] = [group, resource, kind].map(str::to_owned);
    Target {
        group,
        resource,
        kind,
        version: "v1".into(),
        name: "web".into(),
        namespace: Some("shop".into()),
        ..Target::default()
    }
}

#[test]
fn only_the_exact_reverse_of_the_same_object_is_a_rollback_and_only_for_so_long() {
    let web = |uid: &str, image: &str, replicas: u32| json!({"metadata": {"uid": uid}, "spec": {"replicas": replicas, "template": {"image": image, "unset": null}}});
    let (one, two, deployment) = (web("a", "1", 1), web("a", "2", 1), target("apps", "deployments", "Deployment"));
    let is_let_in = |later, minutes| is_let_in(&deployment, &["workloads"], [&one, &two], later, minutes);
    let respelt = json!({"metadata": {"uid": "a"}, "spec": {"template": {"image": "1"}, "replicas": 9}});
    let (other, namesakes) = (web("a", "0", 1), [web("b", "2", 1), web("b", "1", 1)]);
    assert!(is_let_in([&two, &one], 119) && is_let_in([&two, &respelt], 0));
    assert!(!is_let_in([&two, &one], 120) && !is_let_in([&one, &two], 0) && !is_let_in([&two, &other], 0));
    assert!(!is_let_in([&other, &one], 0) && !is_let_in(namesakes.each_ref(), 0));
}

#[test]
fn a_sync_is_a_rollback_only_to_the_commit_that_the_last_one_replaced() {
    let idle = |commit: &str| {
        let spec = json!({"destination": {"name": "in-cluster", "namespace": "shop"}});
        json!({"metadata": {"uid": "a"}, "spec": spec, "status": {"history": [{"revision": "first"}, {"revision": commit}]}})
    };
    let syncing = |from: &str, to: &str| {
        let mut started = idle(from);
        started["operation"] = json!({"sync": {"revision": to}});
        [idle(from), started]
    };
    let (application, forward) = (target("argoproj.io", "applications", "Application"), syncing("good", "bad"));
    let goes_to =
        |commit| is_let_in(&application, &["argo-cd"], forward.each_ref(), syncing("bad", commit).each_ref(), 1);
    assert_eq!(["good", "first", "revert"].map(goes_to), [true, false, false]);
}

fn fail(index: &mut Index, number: i64, time: Time) {
    let spec = RunSpec {
        target: target("apps", "deployments", "Deployment"),
        windows: vec!["w".into()],
        ..RunSpec::default()
    };
    let mut run = MaintenanceRun::new(&format!("web-{number}"), spec);
    run.metadata.uid = Some(number.to_string());
    run.status.insert(RunStatus::default()).finish(maint_core::machine::RunState::Failed, "why".into(), time);
    let entry = Entry::new(run, true, index.windows.catalog());
    index.runs.put(entry, false, time);
}

#[test]
fn a_full_outbox_loses_nothing_and_takes_nothing_twice_and_nothing_from_before_its_receiver() {
    let (mut index, mut outbox) = (index_with(json!({"notify": [{"secretName": "chat"}]})), Outbox::default());
    fail(&mut index, -1, night() - TimeDelta::minutes(1));
    outbox.collect(&index, night());
    (0..250).for_each(|number| fail(&mut index, number, night() + TimeDelta::seconds(number)));
    let mut sent = Vec::new();
    for round in 0..20 {
        // As a new leader finds it.
        outbox = serde_json::from_value(json!(outbox)).unwrap();
        outbox.collect(&index, night() + TimeDelta::hours(1));
        if let Some(message) = compose(Envelope::new(None, ""), Format::Teams, &outbox.0["chat (slack)"].pending) {
            assert!(message.body.to_string().len() < 28_000);
            outbox.delivered("chat (slack)", &message.notices);
            sent.extend(message.notices);
        }
        if round == 15 {
            // It was stored a little after the time that it bears.
            fail(&mut index, 250, night() + TimeDelta::seconds(230));
        }
    }
    let count = sent.len();
    sent.sort();
    sent.dedup();
    assert_eq!((count, sent.len()), (251, 251));
}

fn notice() -> Notice {
    Notice {
        id: "1".into(),
        time: night(),
        action: Action::Froze,
        actor: "alice@example.com".into(),
        namespace: None,
        subject: "window w".into(),
        reason: String::new(),
        command: "kubectl maint status w".into(),
    }
}

#[test]
fn users_text_mentions_nobody_in_any_chat() {
    let notice = Notice { reason: "<!channel> <users/all> @all <at>bob</at> [x](y)\n`".into(), ..notice() };
    for format in [Format::Slack, Format::Teams] {
        let text = compose(Envelope::new(None, ""), format, std::slice::from_ref(&notice)).unwrap().body.to_string();
        assert!(["<!", "<users", "@all", "<at", "]("].iter().all(|mention| !text.contains(mention)), "{text}");
        assert!(text.contains("by alice@example.com"), "{text}");
    }
}

#[test]
fn google_chat_gets_no_entities_and_no_mention() {
    let notice = Notice { reason: "a > b & <users/all>".into(), ..notice() };
    let text = |path| {
        let message = compose(Envelope::new(None, path), Format::Slack, std::slice::from_ref(&notice));
        message.unwrap().body.to_string()
    };
    assert!(text("/services/T0/B0/x").contains("a &gt; b &amp; &lt;users/all&gt;"));
    assert!(text("/v1/spaces/A/messages").contains("a > b & ‹users/all>"));
}

#[test]
fn retry_after_is_kept_in_both_its_forms_and_within_reason() {
    let seconds = |failures, header| pause(failures, header, night()).num_seconds();
    assert_eq!([seconds(1, None), seconds(3, None), seconds(99, None), seconds(1, Some("soon"))], [1, 4, 20, 1]);
    let headers = ["90", "Sat, 09 Jan 2027 02:02:00 GMT", "0", "999999"];
    assert_eq!(headers.map(|header| seconds(1, Some(header))), [90, 120, 1, 3600]);
}
