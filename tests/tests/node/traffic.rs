//! Steady guarded writes, of which some must be admitted, some denied and some queued.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use maint_tests::eventually;
use serde_json::{Value, json};

use crate::node::Node;

/// The queued writes are spread over this many Deployments.
const TARGETS: usize = 8;
/// The writes of each sort that are made before a disturbance, and again after it.
const MARGIN: usize = 20;

/// One sort of write, in a namespace and under a window of its own.
struct Writer {
    namespace: String,
    /// The least time from the start of one write to the next.
    pace: Duration,
    made: AtomicUsize,
}

/// The status code and the message of a write that failed.
type Answer = Result<(), (u16, String)>;

impl Writer {
    fn new(node: &Node, namespace: String, targets: usize, pace: u64) -> Self {
        node.namespace(&namespace);
        (0..targets).for_each(|index| node.deploy(&namespace, &format!("web-{index}"), 0));
        Self { namespace, pace: Duration::from_millis(pace), made: AtomicUsize::new(0) }
    }

    fn path(&self, target: usize) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments/web-{target}", self.namespace)
    }

    /// `change` gives the target and the template's annotations for each write in turn.
    fn write(&self, node: &Node, stop: &AtomicBool, change: fn(usize) -> (usize, Value)) -> Vec<Answer> {
        let mut answers = Vec::new();
        while !stop.load(Ordering::Relaxed) {
            let (began, (target, annotations)) = (Instant::now(), change(answers.len()));
            let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
            let path = format!("{}?fieldManager=kubectl-patch", self.path(target));
            answers.push(node.api.send("PATCH", &path, &patch).map(drop));
            self.made.store(answers.len(), Ordering::Relaxed);
            thread::sleep(self.pace.saturating_sub(began.elapsed()));
        }
        answers
    }

    fn annotations(&self, node: &Node, target: usize) -> Value {
        node.api.must("GET", &self.path(target), &Value::Null)["spec"]["template"]["metadata"]["annotations"].clone()
    }
}

/// Runs `disturb` under steady writes. Asserts that each got its right answer, and that every queued one is applied.
pub fn unharmed_by(node: &Node, name: &str, disturb: impl FnOnce()) {
    under_writes(
        node,
        name,
        disturb,
        [
            |answer| denial(answer).is_some_and(|message| message.contains("NOT QUEUED")),
            |answer| run_named(answer).is_some(),
        ],
    );
}

/// [`unharmed_by`] for an upgrade to the trusted route, during which a write may be denied without being queued.
pub fn enforced_through(node: &Node, name: &str, upgrade: impl FnOnce()) {
    under_writes(node, name, upgrade, [|answer| denial(answer).is_some(); 2]);
}

fn under_writes(
    node: &Node,
    name: &str,
    disturb: impl FnOnce(),
    [is_rightly_refused, is_rightly_held]: [fn(&Answer) -> bool; 2],
) {
    let open = Writer::new(node, format!("{name}-open"), 1, 50);
    let shut = Writer::new(node, format!("{name}-shut"), 1, 20);
    let queue = Writer::new(node, format!("{name}-queue"), TARGETS, 100);
    node.open_with(&open.namespace, &json!({}));
    node.close(&shut.namespace, "Deny");
    node.close(&queue.namespace, "Queue");

    let stop = AtomicBool::new(false);
    let await_margin = || {
        let made = || [&open, &shut, &queue].map(|writer| writer.made.load(Ordering::Relaxed));
        let before = made();
        eventually("more writes", || made().iter().zip(before).all(|(now, then)| *now >= then + MARGIN).then_some(()));
    };
    let [admitted, denied, queued] = thread::scope(|scope| {
        let writers = [
            // Two templates in turn, so that each write is a change and yet no ReplicaSets pile up.
            scope.spawn(|| open.write(node, &stop, |n| (0, json!({"side": (n % 2).to_string()})))),
            scope.spawn(|| shut.write(node, &stop, |n| (0, json!({"write": n.to_string()})))),
            scope.spawn(|| queue.write(node, &stop, |n| (n % TARGETS, json!({format!("write-{n}"): "yes"})))),
        ];
        let disturbed = catch_unwind(AssertUnwindSafe(|| {
            await_margin();
            disturb();
            await_margin();
        }));
        stop.store(true, Ordering::Relaxed);
        disturbed.unwrap_or_else(|panic| resume_unwind(panic));
        writers.map(|writer| writer.join().expect("a writer"))
    });

    let wrong = |answers: &[Answer], right: fn(&Answer) -> bool| {
        Vec::from_iter(answers.iter().filter(|answer| !right(answer)).map(|answer| format!("{answer:?}")))
    };
    let wrong = [wrong(&admitted, Result::is_ok), wrong(&denied, is_rightly_refused), wrong(&queued, is_rightly_held)];
    let counts = [&admitted, &denied, &queued].map(Vec::len);
    println!("{name}: {counts:?} writes to admit, deny and queue; {:?} wrong answers", wrong.each_ref().map(Vec::len));
    assert!(wrong.iter().all(Vec::is_empty), "{wrong:#?}");
    assert_eq!(shut.annotations(node, 0), Value::Null);
    assert!((0..TARGETS).all(|target| queue.annotations(node, target).is_null()), "a queued write got in early");

    node.open_with(&queue.namespace, &json!({}));
    for run in BTreeSet::from_iter(queued.iter().filter_map(run_named)) {
        node.await_run(&queue.namespace, run, "Succeeded");
    }
    let live = Vec::from_iter((0..TARGETS).map(|target| queue.annotations(node, target)));
    let is_live = |n: &usize| live[n % TARGETS][format!("write-{n}")] == "yes";
    let is_refused = |n: &usize| denial(&queued[*n]).is_some_and(|message| message.contains("NOT QUEUED"));
    assert_eq!((0..queued.len()).filter(is_refused).find(is_live), None, "it was told that it was not queued");
    let lost = Vec::from_iter((0..queued.len()).filter(|n| run_named(&queued[*n]).is_some() && !is_live(n)));
    assert!(lost.is_empty(), "these writes were told that they were queued, and are lost: {lost:?}");
}

fn denial(answer: &Answer) -> Option<&str> {
    let (code, message) = answer.as_ref().err()?;
    (*code == 403 && message.contains("NOT APPLIED: maintenance window")).then_some(message)
}

fn run_named(answer: &Answer) -> Option<&str> {
    Some(denial(answer)?.split_once("The change is queued as run ")?.1.split_once(". ")?.0)
}
