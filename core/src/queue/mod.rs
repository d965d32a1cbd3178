//! Which run a change joins, and which run starts when. Each decision is a function from observed facts to what should
//! be done next; the webhook gathers the facts and carries out the answers, and the plugin asks the same questions.

pub mod intake;
pub mod retention;
pub mod run_status;
pub mod schedule;
