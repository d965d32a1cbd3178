//! The components of a file.
//!
//! `icalendar` reads each content line. The nesting is followed here, because its own reader recurses without a limit
//! and cannot say on which line a fault is.

use super::{ImportError, quote};

/// Real files go three deep: a calendar, an event and its alarm.
const DEEPEST: usize = 8;

/// The properties that say whether and when something takes place. A blemish in any other changes no freeze.
const TIMES: [&str; 16] = [
    "BEGIN",
    "END",
    "DTSTART",
    "DTEND",
    "DURATION",
    "RRULE",
    "RDATE",
    "EXRULE",
    "EXDATE",
    "RECURRENCE-ID",
    "STATUS",
    "SEQUENCE",
    "METHOD",
    "TZID",
    "TZOFFSETFROM",
    "TZOFFSETTO",
];

/// Names are in upper case.
#[derive(Debug, Default)]
pub struct Component {
    pub name: String,
    pub line: usize,
    properties: Vec<Property>,
    pub children: Vec<Component>,
    /// Why a line that could change its times cannot be read.
    pub fault: Option<ImportError>,
}

#[derive(Debug)]
pub struct Property {
    pub name: String,
    pub value: String,
    parameters: Vec<(String, String)>,
}

impl Component {
    pub fn all<'a>(&'a self, name: &'static str) -> impl Iterator<Item = &'a Property> {
        self.properties.iter().filter(move |property| property.name == name)
    }

    pub fn value(&self, name: &'static str) -> Option<&str> {
        self.all(name).next().map(|property| property.value.as_str())
    }

    /// Whether the property has this value, in any letter case.
    pub fn says(&self, name: &'static str, value: &str) -> bool {
        self.value(name).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }
}

impl Property {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_at(line.find([':', ';']).filter(|_| line.contains(':'))?);
        let name = name.trim().to_ascii_uppercase();
        // The crate knows which values are text, and so have escapes, by their names in upper case.
        let line = format!("{name}{rest}");
        let read = icalendar::parser::Property::try_from(line.as_str()).ok()?;
        let parameters = read.params.iter().filter_map(|parameter| {
            Some((parameter.key.as_str().to_owned(), parameter.val.as_ref()?.as_str().trim().to_owned()))
        });
        let (value, parameters) = (read.val.as_str().trim().to_owned(), parameters.collect());
        (read.name.as_str() == name).then_some(Self { name, value, parameters })
    }
}

/// Each content line, unfolded, with the number of its first line.
fn content_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let physical = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    for (index, line) in physical.enumerate() {
        match (line.strip_prefix([' ', '\t']), lines.last_mut()) {
            (Some(more), Some((_, last))) => last.push_str(more),
            _ if line.trim().is_empty() => {}
            _ => lines.push((index + 1, line.trim_start().to_owned())),
        }
    }
    lines
}

/// The file's calendars.
pub fn parse(text: &str) -> Result<Vec<Component>, ImportError> {
    let mut calendars = Vec::new();
    let mut open: Vec<Component> = Vec::new();
    // A stray line may be the rest of the one before it.
    let mut follows_times = false;
    for (line, content) in content_lines(text) {
        let fault = |what: String| ImportError(format!("line {line}: {what}"));
        let (keyword, name) = content.split_once(':').unwrap_or_default();
        let (keyword, name) = (keyword.trim().to_ascii_uppercase(), name.trim().to_ascii_uppercase());
        let depth = open.len();
        match (keyword.as_str(), open.last_mut()) {
            ("BEGIN", None) if name == "VCALENDAR" => open.push(Component { name, line, ..Component::default() }),
            (_, None) => {
                let found = quote(&content);
                return Err(fault(format!("this is not an iCalendar file: expected BEGIN:VCALENDAR, found {found}")));
            }
            ("BEGIN", Some(parent)) if depth == DEEPEST || name == "VCALENDAR" || (name == "VEVENT" && depth > 1) => {
                return Err(fault(format!("{} begins inside {}", quote(&name), describe(parent))));
            }
            ("BEGIN", _) => open.push(Component { name, line, ..Component::default() }),
            ("END", Some(current)) if current.name != name => {
                return Err(fault(format!("{} does not end {}", quote(&content), describe(current))));
            }
            ("END", _) => {
                let ended = open.pop();
                open.last_mut().map_or(&mut calendars, |parent| &mut parent.children).extend(ended);
            }
            (_, Some(current)) => {
                match Property::parse(&content) {
                    // Feeds write the fields that they have no value for, such as an empty RRULE.
                    Some(property) => current.properties.extend(Some(property).filter(|it| !it.value.is_empty())),
                    None if is_about_times(&content) || (follows_times && !content.starts_with("X-")) => {
                        current.fault.get_or_insert(fault(format!("{} is not NAME:VALUE", quote(&content))));
                    }
                    None => {}
                }
            }
        }
        follows_times = is_about_times(&content) && !["BEGIN", "END"].contains(&keyword.as_str());
    }
    match open.last() {
        Some(unended) => Err(ImportError(format!("the file is cut short: {} has no END", describe(unended)))),
        None if calendars.is_empty() => Err(ImportError("this is not an iCalendar file: it is empty".into())),
        None => Ok(calendars),
    }
}

fn is_about_times(line: &str) -> bool {
    let name = line.split(|c: char| !c.is_ascii_alphabetic() && c != '-').next().unwrap_or_default();
    TIMES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// `bytes` with each letter whole that a fold has cut in two. The lines keep their numbers.
pub fn mend_folds(bytes: &[u8]) -> Vec<u8> {
    let mut mended = bytes.to_vec();
    for at in 0..mended.len() {
        let fold = [&b"\r\n "[..], b"\r\n\t", b"\n ", b"\n\t"].into_iter().find(|it| mended[at..].starts_with(it));
        let is_continuation = |fold: &&[u8]| mended.get(at + fold.len()).is_some_and(|byte| byte & 0xc0 == 0x80);
        if let Some(fold) = fold.filter(is_continuation) {
            mended[at..=at + fold.len()].rotate_right(1);
        }
    }
    mended
}

fn describe(component: &Component) -> String {
    format!("the {} of line {}", quote(&component.name), component.line)
}
