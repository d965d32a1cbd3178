//! JSON that is borrowed from a request, and paths into it.

mod path;
mod raw;
mod reader;
mod weight;

pub use path::FieldPath;
pub(crate) use path::PathStep;
pub(crate) use raw::{Fields, Object, Raw};
pub(crate) use reader::Reader;
pub use weight::{HEAVIEST_OBJECT, weight};
