//! No body makes the way from a review to its denial and its replay panic.
#![no_main]

use std::sync::Arc;
use std::sync::LazyLock;

use maint_core::admission::Denial;
use maint_core::admission::Fate;
use maint_core::admission::NotQueued;
use maint_core::admission::Verdict;
use maint_core::api::MaintenanceWindow;
use maint_core::change::Shape;
use maint_core::change::capture;
use maint_core::change::replay;
use maint_core::change::step_differences;
use maint_core::change::summarize;
use maint_core::policy::Catalog;
use maint_core::policy::Policy;
use maint_core::policy::presets;
use maint_core::review::Review;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let spec = serde_json::json!({"freezes": [{}], "match": {"presets": presets::names().collect::<Vec<_>>()}});
    Catalog::new([Arc::new(Policy::read(&MaintenanceWindow::new("all", serde_json::from_value(spec).unwrap())))])
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(review) = Review::parse(body) else { return };
    let now = Default::default();
    let verdict = Verdict::new(&CATALOG, CATALOG.guards(&review, &Default::default()), &[], now);
    let why = verdict.may_queue(&review, now).err().unwrap_or(NotQueued::Unconfirmed);
    assert!(!Denial::new(Fate::NotQueued(why)).message(&review, &verdict, now).contains('\x1b'));
    assert_eq!(review.request_id().len(), 16);
    let shape = Shape::default();
    let Some((old, new)) = review.objects() else { return };
    if let Some(step) = capture(&old, &new, review.manager.as_deref(), &shape) {
        step_differences(&step);
        let steps = [step];
        assert!(summarize(&steps, &shape).chars().count() <= 200);
        drop(replay(&steps, &old, &shape));
    }
});
