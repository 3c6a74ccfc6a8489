//! A server dry run: sends each write of a plan with `dryRun=All`, so that the API server judges it and stores nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use kube::api::ListParams;

use super::Applier;
use super::exports::Address;
use super::write::{CONFLICTS, way_out};
use crate::cluster::{ApiError, Kind, RestMapper, Write};
use crate::error::{Error, Result};
use crate::object::{Live, Object};
use crate::plan::{Action, Change, prerequisites, quota};
use crate::strategy::{CreateStrategy, UpdateStrategy};
use crate::value::{child_map, take};
use crate::{exported, keys, mask, preflight};

enum Verdict {
    Accepted,
    /// Only a later try could tell. The text heads a warning.
    Open(String),
    Refused(Error),
}

impl Applier {
    /// Fails with all that the server refuses. `new_record` is the app's record, if the deploy would create that.
    pub async fn validate(&self, new_record: Option<&Object>, plan: &[Arc<Change>], hooks: Vec<Change>) -> Result<()> {
        let (call, mut refusals) = (&self.call, Vec::new());
        if let Some(record) = new_record
            && let Err(error) = call.api.try_create(&Kind::known("v1", "ConfigMap"), record).await
        {
            refusals.push(Error::from(error).at("creating the app record").0);
        }
        refusals.extend(preflight::run(call, &self.config, plan).await.err().map(|error| error.0));

        let all: Vec<&Change> = plan.iter().map(|change| &**change).chain(&hooks).collect();
        let mut tries = Vec::new();
        for (index, change) in all.iter().enumerate().filter(|(_, change)| change.writes()) {
            let all = &all;
            tries.push(async move { (index, self.verdict(change, all).await) });
        }
        let verdicts: Vec<_> = stream::iter(tries).buffered(call.settings.apply_concurrency).collect().await;
        let (count, mut accepted, mut open) = (verdicts.len(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (index, verdict) in verdicts {
            let (change, id) = (all[index], &all[index].subject().id);
            match verdict {
                Verdict::Accepted => accepted.push(index),
                Verdict::Open(why) => {
                    open.entry(why).or_default().push(format!("{}/{}", id.kind.to_lowercase(), id.name))
                }
                Verdict::Refused(error) => {
                    let live = change.live().map(|live| &live.object);
                    let error = mask::scrub(error, [change.subject()].into_iter().chain(live));
                    refusals.push(error.at(format_args!("{} {id}", change.verb())).0);
                }
            }
        }
        // A hook takes its share of a quota only for a while.
        let lasting = accepted.iter().filter_map(|index| plan.get(*index)).map(|change| &**change);
        refusals.extend(self.quota_overruns(&lasting.collect::<Vec<_>>()).await);
        open.iter().for_each(|(why, names)| call.output.finding(format_args!("{why}: {}", names.join(", "))));
        let left = match open.values().map(Vec::len).sum::<usize>() {
            0 => String::new(),
            left => format!(", and {left} not fully validated"),
        };
        call.output.line(format_args!("server dry run: {} of {count} changes accepted{left}", accepted.len()));
        Error::unless_empty("the deploy would be refused", &refusals)
    }

    /// A chart's hooks, as the creates that they are.
    pub fn hook_changes(mapper: &RestMapper, hooks: Vec<Object>, is_lenient: bool) -> Vec<Change> {
        let mut seen = BTreeSet::new();
        let change = |mut hook: Object| {
            let unserved = || Arc::new(Kind::known(&hook.id.api_version, &hook.id.kind));
            let kind = mapper.exact(&hook.id).cloned().unwrap_or_else(unserved);
            if !kind.namespaced {
                hook.set_namespace("");
            }
            let action = Action::Create { applied: Arc::new(hook), strategy: CreateStrategy::OrUpdate };
            Change { is_lenient, ..Change::new(kind, action) }
        };
        hooks.into_iter().filter(|hook| seen.insert(hook.id.key())).map(change).collect()
    }

    async fn verdict(&self, change: &Change, all: &[&Change]) -> Verdict {
        let _room = match self.call.memory.room_to_write(change.subject()).await {
            Ok(room) => room,
            Err(error) => return Verdict::Refused(error),
        };
        let after = |first: &Change| {
            Verdict::Open(format!("cannot be validated before the {} of {}", first.verb(), first.subject().id))
        };
        let (mut outcome, is_replaced) = self.try_write(change).await;
        // Whatever the present schema says, another one is going to decide.
        let is_schemas = |error: &ApiError| error.is_not_found() || is_malformed(error);
        if let Some(crd) = prerequisites::new_schema(change, all)
            && outcome.as_ref().err().is_none_or(is_schemas)
        {
            return after(crd);
        }
        if let Some(namespace) = prerequisites::new_namespace(change, all)
            && outcome.as_ref().is_err_and(ApiError::is_not_found)
        {
            // A schema is the same in every namespace. Quotas and policies are not.
            let mut moved = change.subject().clone();
            moved.set_namespace(&self.call.target.record_namespace);
            outcome = match self.try_create(change, &moved, true).await {
                Ok(()) => {
                    let name = &namespace.subject().id.name;
                    return Verdict::Open(format!("only the schema is validated in the new namespace `{name}`"));
                }
                Err(error) if is_malformed(&error) => Err(error),
                Err(_) => return after(namespace),
            };
        }
        let Err(error) = outcome else { return Verdict::Accepted };
        if let Some(first) = prerequisites::lifting(change, is_replaced, &error.message, all) {
            return if std::ptr::eq(first, change) {
                Verdict::Open("cannot be validated before the object that it replaces is deleted".to_owned())
            } else {
                after(first)
            };
        }
        Verdict::Refused(match change.applied().filter(|_| error.is_immutable() && !is_replaced) {
            Some(applied) => Error::from(error).at(way_out(applied)),
            None => error.into(),
        })
    }

    /// Also says whether the object would be deleted and created anew.
    async fn try_write(&self, change: &Change) -> (Result<(), ApiError>, bool) {
        let (api, kind) = (&self.call.api, &*change.kind);
        let outcome = match &change.action {
            Action::Create { applied, strategy } => {
                let may_exist = *strategy != CreateStrategy::Create || self.creates_by_apply(applied);
                self.try_create(change, applied, may_exist).await
            }
            Action::Update { applied, live, update, strategy } => {
                let updated = match strategy {
                    UpdateStrategy::Replace => None,
                    _ => Some(self.try_update(change, applied, live, update).await),
                };
                let falls_back = |error: &ApiError| error.is_invalid() && *strategy == UpdateStrategy::OrReplace;
                match updated.filter(|updated| !updated.as_ref().is_err_and(falls_back)) {
                    Some(updated) => updated,
                    None => {
                        let deleted = api.try_delete(kind, &live.id).await;
                        return (deleted.and(self.try_create(change, applied, true).await), true);
                    }
                }
            }
            Action::Delete { live } => api.try_delete(kind, &live.id).await,
            Action::Orphan { live } | Action::WriteDiffMd5 { live, .. } => {
                let mut sent = Live::clone(live).into_stored();
                if change.removes() {
                    let labels = child_map(sent.metadata_mut(), "labels");
                    take(labels, &self.label.key);
                    labels[keys::ORPHANED] = "".into();
                }
                match api.update_with(kind, &sent, Write { dry_run: true, strict: false }).await {
                    Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error),
                    _ => Ok(()),
                }
            }
            Action::Expect { .. } | Action::Keep { .. } | Action::AwaitDeletion { .. } => Ok(()),
        };
        (outcome, false)
    }

    /// The server looks for a namesake last, so that answer says that all else is in order.
    async fn try_create(&self, change: &Change, applied: &Object, may_exist: bool) -> Result<(), ApiError> {
        let mut refused = Vec::<Address>::new();
        loop {
            let mut sent = self.with_history(applied, applied, None);
            exported::for_create(&mut sent);
            refused.iter().for_each(|address| address.remove_from(&mut sent));
            let send = |strict| self.call.api.create_with(&change.kind, &sent, Write { dry_run: true, strict });
            match self.strictly(change, applied, send).await {
                Err(error) if self.gives_up_address(applied, None, &error, &mut refused) => {}
                Err(error) if may_exist && error.is_already_exists() => return Ok(()),
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn try_update(
        &self,
        change: &Change,
        applied: &Object,
        live: &Arc<Live>,
        update: &Object,
    ) -> Result<(), ApiError> {
        let (kind, id, mut live, mut conflicts) = (&*change.kind, &update.id, live.clone(), 0);
        loop {
            let send = |strict| self.send_update(kind, applied, &live, update, Write { dry_run: true, strict });
            match self.strictly(change, applied, send).await {
                Err(error) if error.is_conflict() && conflicts < CONFLICTS => conflicts += 1,
                outcome => return outcome.map(drop),
            }
            match self.call.api.get(kind, &id.namespace, &id.name).await? {
                Some(latest) => live = Arc::new(latest),
                None => return self.try_create(change, applied, true).await,
            }
        }
    }

    /// The server holds each dry run against a quota by itself, so it misses what they exceed together.
    async fn quota_overruns(&self, accepted: &[&Change]) -> Vec<String> {
        let creates = accepted.iter().filter(|change| matches!(change.action, Action::Create { .. }));
        let namespaces: BTreeSet<&str> = creates.map(|change| change.subject().id.namespace.as_str()).collect();
        let mut overruns = Vec::new();
        for namespace in namespaces.into_iter().filter(|namespace| !namespace.is_empty()) {
            // One who may deploy need not be allowed to read quotas.
            let quotas =
                self.call.api.list_once(&Kind::known("v1", "ResourceQuota"), namespace, &ListParams::default()).await;
            let quotas = quotas.into_iter().flat_map(|listing| listing.objects);
            overruns.extend(quotas.flat_map(|quota| quota::overruns(&quota, accepted)));
        }
        overruns
    }
}

/// Whether an object is refused for its own fields, and not by a policy.
fn is_malformed(error: &ApiError) -> bool {
    error.has_unknown_fields() || (error.is_invalid() || error.code == 400) && !error.message.contains("denied")
}
