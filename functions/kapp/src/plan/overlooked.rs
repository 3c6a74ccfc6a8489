//! Compares the fields that a seal is blind to.
//!
//! kapp holds every exclusion rule for every object, and a seal must be as kapp computes it. So where a rule does not
//! match, its field is compared with the live object here.

use super::Verdict;
use crate::config::{Config, Path};
use crate::error::Result;
use crate::keys;
use crate::object::{Live, Object};
use crate::options::Settings;
use crate::strategy::UpdateStrategy;

/// The verdict on an object that is sealed, and whose manifest is the same in all other fields. `were_applied` is
/// false if the last deploy left the `fields` out, as kapp does.
pub fn judge(
    (config, settings): (&Config, &Settings),
    fields: &[&Path],
    were_applied: bool,
    update: Object,
    live: &Live,
) -> Result<Verdict> {
    let mut wanted = update.clone();
    config.strip_excluded(&mut wanted);
    if fields.iter().all(|field| field.is_met(&wanted.body(), &live.body())) {
        return Ok(Verdict::Same);
    }
    let strategy = UpdateStrategy::of(&update, settings.update_strategy)?;
    let recreates = strategy == UpdateStrategy::Replace || update.has(keys::VERSIONED);
    let restarts = !Path::of("spec template").is_met(&wanted.body(), &live.body());
    Ok(match (were_applied, recreates) {
        // The server may only have put the value in its own form, and a wrong guess would recreate it in every deploy.
        (true, true) => Verdict::Same,
        (false, _) if recreates || restarts => Verdict::Deferred,
        _ => Verdict::Differs { update, before: live.object.clone(), doubtful: true },
    })
}
