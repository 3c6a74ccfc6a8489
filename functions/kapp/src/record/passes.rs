//! What the earlier passes of one deploy have done, so that a later pass does not do it again.

use std::collections::BTreeSet;

use jiff::Timestamp;
use md5::{Digest, Md5};
use pkgfn_yaml::json::go_json;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Record;
use crate::call::Call;
use crate::keys;
use crate::object::Object;

/// The default is that of a deploy's first pass.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Passes {
    id: String,
    /// When the first pass that changed anything began.
    since: Option<Timestamp>,
    /// The deploy's entry in the app's history.
    pub(super) entry: String,
    /// The [`one_off`] objects that a pass has applied with success.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub applied: BTreeSet<String>,
    /// Whether the app's last change succeeded, and so left no work for this one.
    #[serde(skip)]
    pub follows_success: bool,
}

impl Passes {
    /// Whether `time`, which has only whole seconds, is in this deploy.
    pub fn include(&self, time: Option<Timestamp>) -> bool {
        self.since.zip(time).is_some_and(|(since, time)| time.as_second() >= since.as_second())
    }
}

/// A fingerprint, if the next pass may not find the object: its name is generated, or it is a Job that expires.
pub fn one_off(object: &Object) -> Option<String> {
    let expires = object.id.is("batch", "Job") && object.body()["spec"]["ttlSecondsAfterFinished"].is_number();
    (expires || object.id.is_generated()).then(|| {
        // Not the whole manifest: a hash of a Secret's data would let others guess it.
        let text = go_json(&json!([object.label(keys::ASSOCIATION), object.body()["spec"]]));
        hex::encode(&Md5::digest(text)[..8])
    })
}

impl Record {
    pub fn passes(&self, call: &Call) -> Passes {
        let noted = self.config_map.annotation(keys::DEPLOY).and_then(|json| serde_json::from_str::<Passes>(json).ok());
        // The next deploy has another id.
        let own = noted.filter(|passes| passes.id == call.deploy_id).inspect(|_| call.api.distrust_reads());
        let passes = own.unwrap_or_default();
        Passes { follows_success: self.spec.last_change.successful == Some(true), ..passes }
    }

    /// Has the next write note what this pass adds.
    pub fn note_pass(&mut self, call: &Call, change: impl FnOnce(&mut Passes)) {
        let mut passes = Passes { id: call.deploy_id.clone(), ..self.passes(call) };
        passes.since.get_or_insert(call.started);
        change(&mut passes);
        self.annotate(keys::DEPLOY, Some(json!(passes).to_string()));
    }
}
