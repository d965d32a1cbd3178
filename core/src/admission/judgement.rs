//! All that follows from one request.

use std::borrow::Cow;

use super::{
    denial::{Denial, Fate, place_of_rights},
    effects::Effect,
    facts::Caller,
    verdict::Verdict,
};
use crate::{api_error::ApiError, review::Review, time::Time};
pub struct Judgement<'a> {
    /// The request, in the namespace whose verdict decides.
    pub review: Cow<'a, Review<'a>>,
    pub verdict: Verdict,
    pub decision: Decision,
    /// In the order in which they are to be carried out.
    pub effects: Vec<Effect>,
    /// Whoever carries out the effects may add to them.
    pub warnings: Vec<String>,
    pub(super) caller: Caller,
    pub(super) now: Time,
}

pub enum Decision {
    /// The verdict says why each window lets it in.
    Admit,
    /// It is the write that this run has announced.
    Replay {
        run: String,
    },
    /// It is the write that undoes this run.
    Undo {
        run: String,
    },
    /// A dry run is let through, so that `kubectl diff` works. This is what would become of the change.
    Foretell(Fate),
    Deny(Denial),
    /// For another reason than a window's hold.
    Refuse(String),
    /// The windows could not be checked.
    Fail(String),
}

impl<'a> Judgement<'a> {
    pub(super) fn new(review: &'a Review<'a>, decision: Decision, caller: Caller, now: Time) -> Self {
        let review = Cow::Borrowed(review);
        Self { review, verdict: Verdict::default(), decision, effects: Vec::new(), warnings: Vec::new(), caller, now }
    }

    /// For a request whose facts could not be had.
    pub fn failed(review: &'a Review<'a>, error: &ApiError, now: Time) -> Self {
        Self::new(review, Decision::Fail(error.to_string()), Caller::Unknown, now)
    }

    pub fn denial_mut(&mut self) -> Option<&mut Denial> {
        if let Decision::Deny(denial) = &mut self.decision { Some(denial) } else { None }
    }

    /// The namespace in which the rights of the denial's reader count, if they may be told of them.
    pub fn place_of_rights(&self) -> Option<&str> {
        let is_told = matches!(self.decision, Decision::Deny(_)) && self.caller == Caller::ApiServer;
        // Whoever reads what a tool was told is not its user.
        (is_told && self.review.run().is_none() && self.review.sync_object().is_none())
            .then(|| place_of_rights(&self.review))
    }
}
