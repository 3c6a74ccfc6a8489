//! The record, on each object, of what was last applied to it.
//!
//! A server adds defaults, so a live object never equals its manifest. Two annotations tell defaults from drift. The
//! *original* is the manifest. The *seal* is a hash of how the object differed from it just after the write. While the
//! difference still has that hash, nobody has touched the object, and the original can stand in for it.

mod patch;

use md5::{Digest, Md5};
use serde::{Serialize, Serializer};
use serde_json::Value;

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

/// Compact JSON as Go writes it, so that the annotation is the same whichever tool wrote it.
fn go_json(value: &Value) -> String {
    let mut json = serde_json::to_string(&Sorted(value)).unwrap_or_default();
    // These characters can only be inside strings.
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        if json.contains(special) {
            json = json.replace(special, &format!("\\u{:04x}", u32::from(special)));
        }
    }
    json
}

struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().map(|(key, value)| (key, Sorted(value))).collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(entries)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
