//! No payload makes the way from its Secret to its run and its writes panic, and one that is accepted writes nothing to
//! an object that it calls unchanged.
#![no_main]

use std::sync::Arc;
use std::sync::LazyLock;

use maint_core::admission::releases::PayloadContext;
use maint_core::api::Author;
use maint_core::api::MaintenanceWindow;
use maint_core::api::ObjectChange;
use maint_core::change::Shape;
use maint_core::change::is_same_content;
use maint_core::change::replay;
use maint_core::change::restore_ownership;
use maint_core::index::Index;
use maint_core::index::naming::release_target;
use maint_core::policy::Policy;
use maint_core::policy::presets;
use maint_core::queue::intake::release::new_release_run;
use maint_core::release::Payload;

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let spec = serde_json::json!({"freezes": [{}], "match": {"presets": presets::names().collect::<Vec<_>>()}});
    let window = MaintenanceWindow::new("all", serde_json::from_value(spec).unwrap());
    let mut index = Index::default();
    index.windows.put(window.clone(), Arc::new(Policy::read(&window)), true);
    index.windows.publish();
    index
});

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(secrets) = serde_json::from_slice::<Payload>(json).map(|payload| payload.to_secrets("shop")) else { return };
    let Ok(secrets) = secrets else { return };
    drop(Payload::from_secrets(&secrets));
    let Some(payload) = Payload::from_secret(&secrets.main).ok().filter(|it| it.check().is_ok()) else { return };
    let (target, author) =
        (release_target("shop", &payload.name), Author { username: "a".into(), ..Author::default() });
    let (now, shape) = (Default::default(), Shape::default());
    if let Ok(guards) = PayloadContext::of(&INDEX, &payload, &target).check(&payload, &target, &author, now) {
        let run = new_release_run((&secrets.main, &payload), (&target, &author), &guards, (&[], 1), now);
        assert!(run.spec.summary.chars().count() <= 200 && !run.spec.summary.contains('\x1b'));
    }
    for item in &payload.items {
        let live = item.manifest();
        let owners = restore_ownership(item.step.as_slice(), &live, &shape);
        drop((item.plan_on(Some(&live), &shape), item.apply(Some(&live)), owners));
        if let (ObjectChange::Unchanged, Ok(merged)) = (item.change, replay(item.step.as_slice(), &live, &shape)) {
            assert!(is_same_content(&live, &merged, &shape));
        }
    }
});
