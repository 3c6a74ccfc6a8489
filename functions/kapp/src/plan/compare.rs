//! Decides whether a live object needs an update.

use serde_json::Value;

use super::overlooked;
use crate::config::Config;
use crate::error::Result;
use crate::object::{Live, Object};
use crate::options::Settings;
use crate::value::{count, same, take};
use crate::{history, keys, mask};

pub enum Verdict {
    Same,
    /// It was created from this very manifest, by a deploy that died before writing the seal.
    Unsealed,
    /// The package wants it left alone.
    Noop,
    /// It lacks fields that kapp left out, and setting them now would restart or recreate it.
    Deferred,
    /// `before` is what `update` was compared with. If it is `doubtful`, only the server can tell whether they differ.
    Differs {
        update: Object,
        before: Object,
        doubtful: bool,
    },
}

pub fn compare(config: &Config, settings: &Settings, applied: &Object, live: &Live) -> Result<Verdict> {
    judge(config, settings, applied, live).map_err(|error| mask::scrub(error, [applied, &live.object]))
}

fn judge(config: &Config, settings: &Settings, applied: &Object, live: &Live) -> Result<Verdict> {
    let as_deployed = live.identity.as_ref().is_some_and(|identity| *identity == applied.id.identity());
    let original = live.original.as_ref().filter(|_| as_deployed && settings.against_last_applied);
    let mut original =
        original.and_then(|json| serde_json::from_str(json).ok()).filter(Value::is_object).map(Object::new);
    if let Some(original) = &mut original {
        config.strip_ignored(original);
    }
    // A rule that fails on an old original only means that the original cannot be trusted.
    let sealed = |original: &Object| live.seal.is_some() && history::seal(config, live, original).ok() == live.seal;
    let unchanged =
        original.as_ref().is_some_and(|original| same(&original.body(), &applied.body())) && !applied.has(keys::NOOP);
    if unchanged && live.seal.is_none() && count(live.metadata("generation")) <= 1 {
        return Ok(Verdict::Unsealed);
    }
    let original = original.filter(sealed);
    let overlooked = config.overlooked_fields(applied);
    if unchanged && original.is_some() && overlooked.is_empty() {
        return Ok(Verdict::Same);
    }

    let update = config.rebase(applied, live)?;
    if update.has(keys::NOOP) {
        return Ok(Verdict::Noop);
    }
    if let Some(original) = original.as_ref().filter(|_| !overlooked.is_empty())
        && (unchanged || history::is_kapps_form(config, live, original, applied))
    {
        return overlooked::judge((config, settings), &overlooked, unchanged, update, live);
    }
    let before = match original {
        Some(original) => config.rebase(&original, live)?,
        None => live.object.clone(),
    };
    let (before, after) = (comparable(config, before), comparable(config, update.clone()));
    Ok(if as_deployed && same(&before.body(), &after.body()) {
        Verdict::Same
    } else {
        Verdict::Differs { update, before, doubtful: false }
    })
}

pub fn comparable(config: &Config, mut object: Object) -> Object {
    config.strip_ignored(&mut object);
    if object.metadata("annotations").as_object().is_none_or(serde_json::Map::is_empty) {
        take(object.metadata_mut(), "annotations");
    }
    object
}
