//! The record, on each object, of what was last applied to it.
//!
//! A server adds defaults, so a live object never equals its manifest. Two annotations tell defaults from drift. The
//! *original* is the manifest. The *seal* is a hash of how the object differed from it just after the write. While the
//! difference still has that hash, nobody has touched the object, and the original can stand in for it.

mod patch;

use md5::{Digest, Md5};
use pkgfn_yaml::json::go_json;

use crate::config::Config;
use crate::error::Result;
use crate::keys;
use crate::object::Object;
use crate::value::text;

/// The most that Kubernetes allows for all the annotations of an object.
const ANNOTATION_BYTES: usize = 256 * 1024;

/// The seal of `live`, which is the result of applying `applied`.
pub fn seal(config: &Config, live: &Object, applied: &Object) -> Result<String> {
    let mut live = live.clone();
    config.unsealed_fields.iter().for_each(|path| path.remove(&mut live.body));
    config.strip_ignored(&mut live);
    let rebased = config.rebase(applied, &live)?;
    Ok(hex::encode(Md5::digest(patch::between(&live.body, &rebased.body))))
}

/// The original to store for `applied`, unless it opts out, or `sent` has no room for it.
pub fn original(applied: &Object, sent: &Object) -> Option<String> {
    if sent.has(keys::DISABLE_ORIGINAL) {
        return None;
    }
    let original = go_json(&applied.body);
    let annotations = sent.metadata("annotations").as_object().into_iter().flatten();
    let declared: usize = annotations.map(|(key, value)| key.len() + text(value).len()).sum();
    let ours = keys::ORIGINAL.len() + keys::SEAL.len() + 32 + keys::IDENTITY.len() + sent.id.identity().len();
    (declared + ours + original.len() <= ANNOTATION_BYTES).then_some(original)
}
