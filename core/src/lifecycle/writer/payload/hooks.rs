//! A hook: a Job or a Pod that is made anew, and that the release waits for.
//!
//! It runs once. Its turn is stored before anything is done, what is created has a mark of that turn, and a creation
//! fails if the name is taken. Once the status says that it has been seen, it is never created again.

use std::ops::ControlFlow;

use chrono::TimeDelta;
use serde_json::Value;

use super::PayloadWriter;
use crate::{
    api::{HookStatus, Phase, PodProblem, ReleaseStatus},
    api_error::ApiError,
    change::Call,
    lifecycle::{
        Purpose, TargetRead,
        active::{ActiveRun, Context},
        objects::Need,
        request::Request,
        rollout,
        workload::Workload,
        writer::payload::{
            check::{Check, Checked},
            reading::about,
        },
    },
    machine::Reason,
    release::{Item, Payload, hide_values, hooks, is_secret, qualified_name},
    time::format_duration,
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
            Some(Err(error))
                if !payload.may_skip_dry_run(item, &error)
                    && !hooks::lacks_own_room(&error.message, live.is_some()) =>
            {
                Err(error)
            }
            Some(_) => Ok(Checked::done(Check::default())),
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
            if let ControlFlow::Break(request) = self.record_attempt(active, payload, false, context) {
                return request;
            }
            let user = hooks::user(&item.target, &item.manifest());
            active.progress().hook = Some(HookStatus { object: at as u32, user, ..HookStatus::default() });
            active.progress().since = Some(context.now);
            active.status.message = format!("starting hook {name}");
            return active.save();
        };
        if let Some(given_up) = active.objects.written(at, Purpose::Remove) {
            return match given_up {
                Err(error) if !error.is_absent() => self.try_again(active, about(item, &error), context),
                _ => active.fail_with_cause(
                    &[],
                    (Reason::HookFailed, format!("hook {name} did not start in time, and was deleted")),
                    context,
                ),
            };
        }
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
        let mut workload = None;
        let awaited = match live {
            Some(live) if hooks::has_mark(&live, &id) => {
                let is_news = !hook.created;
                active.progress().hook = Some(HookStatus { created: true, uid: uid(&live), ..hook });
                active.status.abandoned_at = None;
                active.status.failures = 0;
                if is_news && active.creates_suspended(item) {
                    active.progress().suspended.push(at as u32);
                    active.status.message = format!("hook {name} is running. To follow it: {log} -f");
                    return None;
                }
                workload = Workload::of(&item.target, &live);
                match hooks::ending(&live) {
                    Some(Ok(())) => return self.end_hook(active, at, payload, context),
                    Some(Err(why)) => {
                        if let Some(request) = active.note_cause(workload.as_slice(), context.now) {
                            return Some(request);
                        }
                        if let Some(PodProblem { termination_message: said, .. }) = &mut active.status.cause {
                            let secrets = payload.items.iter().filter(|item| is_secret(&item.target));
                            secrets.for_each(|secret| *said = hide_values(said, &secret.manifest()));
                        }
                        let advice = if hooks::goes_on_failure(&item.manifest()) {
                            "Its delete policy takes it away".into()
                        } else {
                            format!("To see why: {log}")
                        };
                        return active.fail_hook(item, (format!("hook {name} has failed: {why}"), advice), context);
                    }
                    // It could start at any time, such as noon.
                    None if !hooks::has_started(&live) && active.hook_time_is_over(context).is_some() => {
                        return active
                            .note_cause(workload.as_slice(), context.now)
                            .or_else(|| Need::Call(Purpose::Remove, Call::Delete(uid(&live))).request(at));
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
            None => {
                let manifest = hooks::marked(item.manifest(), &id);
                let manifest = if active.creates_suspended(item) { hooks::suspended(manifest) } else { manifest };
                return Need::Call(Purpose::Replay, Call::Create(manifest)).request(at);
            }
            Some(earlier)
                if answer.is_none()
                    && hooks::ending(&earlier).is_none()
                    && !hooks::was_left_suspended(&earlier)
                    && earlier["metadata"]["deletionTimestamp"].is_null() =>
            {
                if let Some(limit) = active.hook_time_is_over(context) {
                    let why = format!(
                        "hook {name} was not run: an earlier try has not ended within {limit}. Wait for it, or delete it"
                    );
                    return active.fail(Reason::HookFailed, why, context);
                }
                format!("an earlier try of hook {name} still runs")
            }
            Some(earlier) if answer.is_none() && earlier["metadata"]["deletionTimestamp"].is_null() => {
                return Need::Call(Purpose::Replay, Call::Delete(uid(&earlier))).request(at);
            }
            Some(_) => format!("waiting for the earlier {name} to go"),
        };
        if let Some(limit) = active.hook_time_is_over(context) {
            if let Some(request) = active.note_cause(workload.as_slice(), context.now) {
                return Some(request);
            }
            let why = active.with_cause(format!("hook {name} did not end within {limit}, and is left as it is"));
            return active.fail(Reason::HookFailed, format!("{why}. To see why: {log}"), context);
        }
        let since = active.progress().since.unwrap_or(context.now);
        active.look_again(awaited, since, context.now)
    }

    /// Writes the list out of its turn: before each hook, so that a failed one is never taken for done, and after the last.
    fn record_attempt(
        &mut self,
        active: &mut ActiveRun,
        payload: &Payload,
        has_succeeded: bool,
        context: &Context,
    ) -> ControlFlow<Option<Request>> {
        let Some(at) = payload.items.iter().position(|item| item.phase == Phase::List) else {
            return ControlFlow::Continue(());
        };
        match self.write_list_saying(active, (at, has_succeeded), payload, Purpose::Replay) {
            Ok(Need::Nothing) => {
                active.objects.forget(at);
                ControlFlow::Continue(())
            }
            Ok(need) => ControlFlow::Break(need.request(at)),
            Err(error) => ControlFlow::Break(self.try_again(active, about(&payload.items[at], &error), context)),
        }
    }

    /// Deletes the hook with this index, whose phase is over.
    pub(in crate::lifecycle) fn remove_hook(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        context: &Context,
    ) -> Option<Request> {
        match (active.objects.written(at, Purpose::Remove), active.namesake(at)) {
            (Some(Err(error)), _) | (None, Some(TargetRead::Failed(error)))
                if !error.is_absent() && active.goes_on() =>
            {
                let message = format!("hook {} cannot be deleted: {error}", qualified_name(active.target(at)));
                return self.try_again(active, ApiError::new(error.kind, &message), context);
            }
            (None, None) => return active.save().or_else(|| Need::Read.request(at)),
            (None, Some(TargetRead::Found(live, _))) => {
                return Need::Call(Purpose::Remove, Call::Delete(uid(&live))).request(at);
            }
            _ => {}
        }
        active.objects.forget(at);
        active.progress().temporary.retain(|other| *other as usize != at);
        active.save()
    }

    fn end_hook(&mut self, active: &mut ActiveRun, at: usize, payload: &Payload, context: &Context) -> Option<Request> {
        if payload.items[at].phase == Phase::After
            && !payload.items[at + 1..].iter().any(Item::is_hook)
            && let ControlFlow::Break(request) = self.record_attempt(active, payload, true, context)
        {
            return request;
        }
        let took = context.now - active.progress().since.unwrap_or(context.now);
        active.progress().hook_seconds += u32::try_from(took.num_seconds()).unwrap_or(0);
        active.progress().since = Some(context.now);
        active.objects.rewind(at + 1);
        self.note_written(active, at + 1);
        active.save()
    }
}

impl ActiveRun {
    /// Looks at the hook with this index without the payload, for as long as it simply runs.
    pub(super) fn await_hook(&mut self, at: usize, context: &Context) -> ControlFlow<Option<Request>> {
        let hook = self.progress().hook.clone().filter(|hook| hook.object as usize == at && !hook.uid.is_empty());
        let Some(hook) = hook.filter(|_| self.hook_time_is_over(context).is_none()) else {
            return ControlFlow::Continue(());
        };
        match self.namesake(at) {
            None => ControlFlow::Break(Need::Read.request(at)),
            Some(TargetRead::Found(live, _)) if uid(&live) == hook.uid && hooks::ending(&live).is_none() => {
                let since = self.progress().since.unwrap_or(context.now);
                ControlFlow::Break(self.look_again(self.status.message.clone(), since, context.now))
            }
            Some(_) => ControlFlow::Continue(()),
        }
    }

    /// As with Helm, the hooks that have succeeded before it go if their delete policies say so, and so does it.
    fn fail_hook(&mut self, item: &Item, (why, advice): (String, String), context: &Context) -> Option<Request> {
        let request = self.fail(Reason::HookFailed, format!("{}. {advice}", self.with_cause(why)), context);
        if !self.goes_on() {
            let ReleaseStatus { hook, temporary, written, .. } = self.progress();
            temporary.retain(|at| at < written);
            temporary.extend(hooks::goes_on_failure(&item.manifest()).then_some(*written));
            hook.iter_mut().for_each(|hook| hook.failed = true);
            self.objects.rewind(0);
            return self.save();
        }
        request
    }

    /// The limit that the present hook has reached, if any.
    fn hook_time_is_over(&self, context: &Context) -> Option<String> {
        let progress = self.status.release.as_ref()?;
        let limit = rollout::timeout(&context.observed.windows) * hooks::HOOKS_HAVE_TIMEOUTS;
        let took = TimeDelta::seconds(progress.hook_seconds.into()) + (context.now - progress.since?);
        let of_all = || (took >= limit).then(|| format!("the {} that all hooks have together", format_duration(limit)));
        self.time_is_over(context).map(|limit| format!("runTimeout ({limit})")).or_else(of_all)
    }

    /// A hook that its delete policy takes away now.
    pub(in crate::lifecycle) fn spent_hook(&self) -> Option<usize> {
        let (release, progress) = self.run.spec.kind.release().zip(self.status.release.as_ref())?;
        let is_spent = |at: &usize| {
            release.objects.get(*at).is_some_and(|it| progress.written as usize >= release.end_of(it.phase))
        };
        let mut temporary = progress.temporary.iter().map(|at| *at as usize);
        if progress.hook.as_ref().is_some_and(|hook| hook.failed) {
            temporary.next()
        } else {
            temporary.find(is_spent).filter(|_| self.goes_on())
        }
    }
}
