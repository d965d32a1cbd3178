//! Field paths never panic, and the clean form reads back the same.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(path) = text.parse::<maint_core::json::FieldPath>() {
        assert_eq!(path.to_string().parse(), Ok(path));
    }
});
