//! A hook: a Job or a Pod that is made anew, and that the release waits for.
//!
//! It runs once. Its turn is stored before anything is done, what is created has a mark of that turn, and a creation
//! fails if the name is taken. Once the status says that it has been seen, it is never created again.

use serde_json::Value;

use super::PayloadWriter;
use crate::{
    api::HookStatus,
    api_error::ApiError,
    change::Call,
    lifecycle::{
        ActiveRun, Purpose, TargetRead,
        active::Context,
        objects::Need,
        request::Request,
        writer::payload::{
            check::{Check, Checked},
            reading::about,
        },
    },
    machine::Reason,
    release::{Payload, hooks, qualified_name},
};

fn uid(live: &Value) -> String {
    live["metadata"]["uid"].as_str().unwrap_or_default().to_owned()
}

impl PayloadWriter {
    /// Its author must be allowed to create it, and to delete an earlier one of its name.
    pub(in crate::lifecycle) fn check_hook(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        payload: &Payload,
        live: Option<&Value>,
    ) -> Result<Checked, ApiError> {
        let item = &payload.items[at];
        // It has a check before its last visit only once the deletion has been tried.
        if let Some(live) = live.filter(|_| !self.checks.contains_key(&at)) {
            match active.objects.written(at, Purpose::DryRun) {
                None => return Ok(Checked::Needs(Need::Call(Purpose::DryRun, Call::Delete(uid(live))))),
                Some(Err(error)) if !error.is_stale() => return Err(error),
                Some(_) => active.objects.forget_writes(at),
            }
            self.checks.insert(at, Check::default());
        }
        match active.objects.written(at, Purpose::DryRun) {
            None => Ok(Checked::Needs(Need::Call(Purpose::DryRun, Call::Create(item.manifest())))),
            Some(Err(error)) if !payload.may_skip_dry_run(item, &error) => Err(error),
            Some(_) => Ok(Checked::Done(Check::default())),
        }
    }

    pub(in crate::lifecycle) fn run_hook(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        payload: &Payload,
        context: &Context,
    ) -> Option<Request> {
        let (item, id) = (&payload.items[at], payload.id_of(at));
        let name = qualified_name(&item.target);
        let Some(hook) = active.progress().hook.clone().filter(|hook| hook.object as usize == at) else {
            let user = hooks::user(&item.target, &item.manifest());
            active.progress().hook = Some(HookStatus { object: at as u32, created: false, user });
            active.progress().since = Some(context.now);
            active.status.message = format!("starting hook {name}");
            return active.save();
        };
        // One look makes one request: it deletes an earlier hook, or it creates this one.
        let answer = active.objects.written(at, Purpose::Replay);
        let live = match (answer.clone(), active.namesake(at)) {
            (Some(Err(error)), _) => return self.try_again(active, about(item, &error), context),
            (Some(Ok(answered)), _) => Some(answered),
            (_, None) => return Need::Read.request(at),
            (_, Some(TargetRead::Failed(error))) => return self.try_again(active, about(item, &error), context),
            (_, Some(TargetRead::Found(live, _))) => Some(live),
            (_, Some(TargetRead::Gone)) => None,
        };
        let log = hooks::log_command(&item.target);
        let awaited = match live {
            Some(live) if hooks::has_mark(&live, &id) => {
                active.progress().hook = Some(HookStatus { created: true, ..hook });
                active.status.abandoned_at = None;
                active.status.failures = 0;
                match hooks::ending(&live) {
                    Some(Ok(())) => return self.end_hook(active, at, context),
                    Some(Err(why)) => {
                        return active.fail(
                            Reason::HookFailed,
                            format!("hook {name} has failed: {why}. To see why: {log}"),
                            context,
                        );
                    }
                    None => format!("hook {name} is running. To follow it: {log} -f"),
                }
            }
            _ if hook.created => {
                return active.fail(
                    Reason::HookFailed,
                    format!("hook {name} was deleted before it had ended"),
                    context,
                );
            }
            None => return Need::Call(Purpose::Replay, Call::Create(hooks::marked(item.manifest(), &id))).request(at),
            Some(earlier) if answer.is_none() && earlier["metadata"]["deletionTimestamp"].is_null() => {
                return Need::Call(Purpose::Replay, Call::Delete(uid(&earlier))).request(at);
            }
            Some(_) => format!("waiting for the earlier {name} to go"),
        };
        if let Some(limit) = active.time_is_over(context) {
            let why =
                format!("hook {name} did not end within runTimeout ({limit}), and is left as it is. To see why: {log}");
            return active.fail(Reason::HookFailed, why, context);
        }
        let since = active.progress().since.unwrap_or(context.now);
        active.look_again(awaited, since, context.now)
    }

    fn end_hook(&mut self, active: &mut ActiveRun, at: usize, context: &Context) -> Option<Request> {
        active.progress().since = Some(context.now);
        active.objects.rewind(at + 1);
        self.note_written(active, at + 1);
        active.save()
    }
}
