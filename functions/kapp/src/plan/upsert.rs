//! Pairs what a package wants with what the cluster has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Action, Change, Comparison, compare, may_wait, renew, versions, warn_deferred};
use crate::call::Call;
use crate::cluster::Found;
use crate::config::Config;
use crate::error::Result;
use crate::keys;
use crate::object::Live;
use crate::package::Wanted;
use crate::record::{Passes, one_off};
use crate::strategy::{CreateStrategy, UpdateStrategy};

pub struct Upserts {
    pub changes: Vec<Change>,
    /// The existing objects that are no longer wanted.
    pub unclaimed: BTreeMap<String, Found>,
    /// For the next pass; see [`one_off`].
    pub one_offs: BTreeSet<String>,
}

/// The changes for the `wanted` objects.
pub fn upserts(
    call: &Call,
    config: &Config,
    wanted: Vec<Wanted>,
    mut existing: BTreeMap<String, Found>,
    passes: &Passes,
) -> Result<Upserts> {
    let (mut changes, mut one_offs) = (Vec::new(), BTreeSet::new());
    for (Wanted { kind, mut object }, previous) in versions::resolve(call, config, wanted, &mut existing, passes)? {
        call.check_cancelled()?;
        let live = existing.remove(&object.id.key()).map(|found| found.live);
        if let Some(fingerprint) = one_off(&object) {
            let is_done = live.is_none() && passes.applied.contains(&fingerprint);
            one_offs.insert(fingerprint);
            if is_done {
                // Under a generated name, it is what has the same association.
                existing.retain(|_, found| found.live.label(keys::ASSOCIATION) != object.label(keys::ASSOCIATION));
                continue;
            }
        }
        let id = object.id.clone();
        if !object.has(keys::VERSIONED) {
            let live = live.as_deref().map(|live| &live.object);
            renew::renew(&mut object, live, passes).map_err(|cause| cause.at(&id))?;
        }
        if let Some(mut change) = decide(call, config, Wanted { kind, object }, live).map_err(|cause| cause.at(&id))? {
            change.before = change.before.or(previous);
            changes.push(change);
        }
    }
    Ok(Upserts { changes, unclaimed: existing, one_offs })
}

fn decide(call: &Call, config: &Config, wanted: Wanted, live: Option<Arc<Live>>) -> Result<Option<Change>> {
    let applied = Arc::new(wanted.object);
    let change = |action| Change::new(wanted.kind, action);
    if applied.has(keys::NOOP) {
        return Ok(None);
    }
    let live = match (live, applied.has(keys::EXISTS)) {
        (Some(live), false) => live,
        (Some(live), true) => return Ok(Some(change(Action::Keep { applied, live }))),
        (None, true) => return Ok(Some(change(Action::Expect { applied }))),
        (None, false) => {
            // Both are checked now, so that a mistake stops the deploy before its first write.
            UpdateStrategy::of(&applied, UpdateStrategy::Update)?;
            crate::strategy::orphans(&applied)?;
            return Ok(Some(change(Action::Create { strategy: CreateStrategy::of(&applied)?, applied })));
        }
    };
    let comparison = compare(config, &call.settings, &applied, &live)?;
    Ok(Some(match comparison {
        Comparison::Noop => return Ok(None),
        // It will never be ready, but can be made again once it has gone.
        _ if live.is_terminating() && may_wait(call, &applied) => {
            change(Action::Update { update: applied.clone(), applied, live, strategy: UpdateStrategy::Replace })
        }
        Comparison::Same => change(Action::Keep { applied, live }),
        Comparison::Deferred => {
            warn_deferred(call, &applied);
            change(Action::Keep { applied, live })
        }
        Comparison::MissingDiffMd5 => change(Action::WriteDiffMd5 { applied, live }),
        Comparison::Differs { mut update, mut before, needs_dry_run } => {
            call.memory.hold(&mut update)?;
            call.memory.hold(&mut before)?;
            let update = Arc::new(*update);
            let strategy = UpdateStrategy::of(&update, call.settings.update_strategy)?;
            Change {
                before: Some(*before),
                needs_dry_run,
                ..change(Action::Update { applied, live, update, strategy })
            }
        }
    }))
}
