//! Decides whether a live object needs an update.

use std::sync::Arc;

use serde_json::Value;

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
    /// `before` is what `update` was compared with.
    Differs {
        update: Arc<Object>,
        before: Object,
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
        original.as_ref().is_some_and(|original| same(&original.body, &applied.body)) && !applied.has(keys::NOOP);
    if unchanged && live.seal.is_none() && count(live.metadata("generation")) <= 1 {
        return Ok(Verdict::Unsealed);
    }
    let original = original.filter(sealed);
    if unchanged && original.is_some() {
        return Ok(Verdict::Same);
    }

    let update = config.rebase(applied, live)?;
    if update.has(keys::NOOP) {
        return Ok(Verdict::Noop);
    }
    let before = match original {
        Some(original) => config.rebase(&original, live)?,
        None => live.object.clone(),
    };
    let (before, after) = (comparable(config, before), comparable(config, update.clone()));
    Ok(if as_deployed && same(&before.body, &after.body) {
        Verdict::Same
    } else {
        Verdict::Differs { update: Arc::new(update), before }
    })
}

pub fn comparable(config: &Config, mut object: Object) -> Object {
    config.strip_ignored(&mut object);
    if object.metadata("annotations").as_object().is_none_or(serde_json::Map::is_empty) {
        take(object.metadata_mut(), "annotations");
    }
    object
}
