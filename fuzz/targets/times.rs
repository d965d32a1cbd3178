//! Times of day, dates, zones and cron lines never panic, and a clean form reads back the same.
#![no_main]

use maint_core::time::Cron;
use maint_core::time::Moment;
use maint_core::time::TimeOfDay;
use maint_core::time::Zone;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(time) = text.parse::<TimeOfDay>() {
        assert_eq!(time.to_string().parse(), Ok(time));
    }
    if let Ok(moment) = text.parse::<Moment>() {
        let zone: Zone = "Australia/Lord_Howe".parse().unwrap();
        assert!(moment.start(&zone) <= moment.end(&zone));
        assert_eq!(moment.to_string().parse(), Ok(moment));
    }
    if let Ok(cron) = text.parse::<Cron>() {
        assert!(!cron.minutes().is_empty());
    }
    // Suggesting a zone is slow, so only some inputs are tried as one.
    if let Some(zone) = text.strip_prefix("Z=").and_then(|name| name.parse::<Zone>().ok()) {
        assert!(!zone.name().is_empty());
    }
});
