//! How a rule tells that the update of its kind has ended.

use chrono::TimeDelta;

use crate::{
    api::Done,
    json::FieldPath,
    problem::{BadValue, Problem},
    time::parse_duration,
};

/// A rule's `done`, read and checked.
#[derive(Clone, Debug, PartialEq)]
pub enum Signal {
    /// For a custom kind that no rule gives one: its condition Ready, if it has that.
    Ready,
    Condition {
        name: String,
        failed_reasons: Vec<String>,
    },
    Field {
        keys: Vec<String>,
        done: Vec<String>,
        failed: Vec<String>,
        settles_after: Option<TimeDelta>,
    },
}

impl Signal {
    /// How long after the write a value that has not moved counts all the same.
    pub(crate) fn settles_after(&self) -> Option<TimeDelta> {
        match self {
            Self::Field { settles_after, .. } => *settles_after,
            Self::Ready => Some(TimeDelta::seconds(15)),
            Self::Condition { .. } => None,
        }
    }

    pub(crate) fn read(done: &Done, field: &str) -> Result<Self, Problem> {
        let trimmed = |values: &[String]| values.iter().map(|value| value.trim().to_owned()).collect();
        match (&done.condition, &done.field) {
            (Some(name), None)
                if done.values.is_empty() && done.failed_values.is_empty() && done.unchanged_after.is_none() =>
            {
                Ok(Self::Condition { name: name.trim().to_owned(), failed_reasons: trimmed(&done.failed_reasons) })
            }
            (None, Some(text)) if !done.values.is_empty() && done.failed_reasons.is_empty() => {
                let at = |bad: BadValue| bad.at(format!("{field}.field"));
                let path: FieldPath = text.parse().map_err(at)?;
                let keys = path.keys().ok_or_else(|| at(BadValue::new(text, "must name a single field")))?;
                let keys = keys.into_iter().map(str::to_owned).collect();
                let settles_after = done.unchanged_after.as_deref().map(parse_duration).transpose();
                let settles_after = settles_after.map_err(|bad| bad.at(format!("{field}.unchangedAfter")))?;
                Ok(Self::Field {
                    keys,
                    done: trimmed(&done.values),
                    failed: trimmed(&done.failed_values),
                    settles_after,
                })
            }
            _ => Err(Problem::new(field, "needs either condition, with failedReasons; or field and values")),
        }
    }
}
