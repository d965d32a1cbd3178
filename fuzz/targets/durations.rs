//! Durations never panic, and the clean form reads back the same.
#![no_main]

use maint_core::time::format_duration;
use maint_core::time::parse_duration;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(duration) = parse_duration(text) {
        assert!(duration >= chrono::TimeDelta::zero());
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }
});
