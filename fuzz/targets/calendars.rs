//! No file makes an import panic or hang, what it stores is a valid window, and importing again changes nothing.
#![no_main]

use maint_core::api::WindowSpec;
use maint_core::calendar::Calendar;
use maint_core::schedule::Interval;
use maint_core::schedule::Schedule;
use maint_core::time::Zone;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(calendar) = Calendar::parse(text) else { return };
    let zone: Zone = "America/Santiago".parse().unwrap();
    let range = Interval::new("2027-01-01T00:00:00Z".parse().unwrap(), "2028-01-01T00:00:00Z".parse().unwrap());
    let name = calendar.name().unwrap_or_default();
    let mut spec = WindowSpec { time_zone: zone.name().into(), ..WindowSpec::default() };
    if calendar.update(&mut spec, &name, &zone, range).is_err() {
        return assert!(spec.freezes.is_empty());
    }
    Schedule::read(&spec).unwrap();
    let mut again = spec.clone();
    calendar.update(&mut again, &name, &zone, range).unwrap();
    assert_eq!(again, spec);
});
