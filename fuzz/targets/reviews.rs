//! No body makes the way from a review to its denial and its replay panic.
#![no_main]

use std::sync::{Arc, LazyLock};

use maint_core::{
    admission::{Denial, Fate, NotQueued, Verdict},
    api::MaintenanceWindow,
    change::{Shape, capture, replay, step_differences, summarize},
    policy::{Catalog, Policy, presets},
    review::Review,
};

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
