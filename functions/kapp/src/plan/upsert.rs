//! Pairs what a package wants with what the cluster has.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Action, Change, Verdict, compare, may_wait, renew, versions};
use crate::call::Call;
use crate::cluster::Found;
use crate::config::Config;
use crate::error::Result;
use crate::keys;
use crate::object::{Live, Object};
use crate::package::Wanted;
use crate::strategy::{CreateStrategy, UpdateStrategy};

/// The changes for the `wanted` objects. What stays in `existing` is no longer wanted.
pub fn upserts(
    call: &Call,
    config: &Config,
    wanted: Vec<Wanted>,
    existing: &mut BTreeMap<String, Found>,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (Wanted { kind, mut object }, previous) in versions::resolve(call, config, wanted, existing)? {
        call.check_cancelled()?;
        let live = existing.remove(&object.id.key()).map(|found| found.live);
        let id = object.id.clone();
        if !object.has(keys::VERSIONED) {
            renew::renew(&mut object, live.as_deref().map(|live| &live.object)).map_err(|cause| cause.at(&id))?;
        }
        if let Some((action, before)) = decide(call, config, object, live).map_err(|cause| cause.at(&id))? {
            changes.push(Change { before: before.or(previous), ..Change::new(kind, action) });
        }
    }
    Ok(changes)
}

fn decide(
    call: &Call,
    config: &Config,
    object: Object,
    live: Option<Arc<Live>>,
) -> Result<Option<(Action, Option<Object>)>> {
    let applied = Arc::new(object);
    if applied.has(keys::NOOP) {
        return Ok(None);
    }
    let live = match (live, applied.has(keys::EXISTS)) {
        (Some(live), false) => live,
        (Some(live), true) => return Ok(Some((Action::Keep { applied, live }, None))),
        (None, true) => return Ok(Some((Action::Expect { applied }, None))),
        (None, false) => {
            // Both are checked now, so that a mistake stops the deploy before its first write.
            UpdateStrategy::of(&applied, UpdateStrategy::Update)?;
            crate::strategy::orphans(&applied)?;
            return Ok(Some((Action::Create { strategy: CreateStrategy::of(&applied)?, applied }, None)));
        }
    };
    let verdict = compare(config, &call.settings, &applied, &live)?;
    Ok(Some(match verdict {
        Verdict::Noop => return Ok(None),
        // It will never be ready, but can be made again once it has gone.
        _ if live.is_terminating() && may_wait(call, &applied) => {
            (Action::Update { update: applied.clone(), applied, live, strategy: UpdateStrategy::Replace }, None)
        }
        Verdict::Same => (Action::Keep { applied, live }, None),
        Verdict::Unsealed => (Action::Seal { applied, live }, None),
        Verdict::Differs { update, before } => {
            let strategy = UpdateStrategy::of(&update, call.settings.update_strategy)?;
            (Action::Update { applied, live, update, strategy }, Some(before))
        }
    }))
}
