//! What carrying out the actions for a run takes, whether it has one object or a release.

use maint_core::api_error::{ApiError, ErrorKind};

use super::{Term, target_watches::TargetWatches};
use crate::{
    api::{ApiResult, ImpersonatedClient, Schemas},
    store::Store,
};

pub struct RunTask<'a> {
    pub store: &'a Store,
    pub schemas: &'a Schemas,
    pub term: &'a Term,
    /// None if nothing may be done as the run's author.
    pub author: Option<ImpersonatedClient>,
    pub watches: TargetWatches,
}

pub fn signed(author: &Option<ImpersonatedClient>) -> ApiResult<&ImpersonatedClient> {
    author.as_ref().ok_or_else(|| ApiError::new(ErrorKind::Refused, "the run has no signature"))
}
