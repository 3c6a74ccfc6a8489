//! The JSON inside an app record. kapp and kapp-controller read it too.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::keys;
use crate::object::{GroupKind, Id, split_api_version};

/// Stands among the namespaces for cluster-scoped objects.
pub const CLUSTER: &str = "(cluster)";
/// How Go writes a time that is not set.
const NEVER: &str = "0001-01-01T00:00:00Z";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub label_key: String,
    pub label_value: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_change_name: String,
    pub last_change: ChangeSpec,
    #[serde(rename = "usedGVs", skip_serializing_if = "BTreeSet::is_empty")]
    pub used_versions: BTreeSet<GroupVersion>,
    /// Absent from old records, whose objects can be of any kind.
    #[serde(rename = "usedGKs", skip_serializing_if = "Option::is_none")]
    pub used_kinds: Option<BTreeSet<GroupKind>>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChangeSpec {
    pub started_at: String,
    pub finished_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successful: Option<bool>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
}

impl Default for ChangeSpec {
    fn default() -> Self {
        let (started_at, finished_at) = (NEVER.to_owned(), NEVER.to_owned());
        Self { started_at, finished_at, successful: None, description: String::new(), namespaces: BTreeSet::new() }
    }
}

impl ChangeSpec {
    pub fn starting(description: String, namespaces: BTreeSet<String>) -> Self {
        Self { started_at: Timestamp::now().to_string(), description, namespaces, ..Self::default() }
    }

    /// Whether it has begun and not ended: it is still running, or it was killed.
    pub fn is_open(&self) -> bool {
        self.started_at != NEVER && self.successful.is_none()
    }

    pub fn close(&mut self, successful: bool) {
        self.finished_at = Timestamp::now().to_string();
        self.successful = Some(successful);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GroupVersion {
    pub group: String,
    version: String,
}

impl GroupVersion {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }
}

/// The API versions, kinds and namespaces that some objects are in.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    pub versions: BTreeSet<GroupVersion>,
    pub kinds: BTreeSet<GroupKind>,
    pub namespaces: BTreeSet<String>,
}

impl Footprint {
    pub fn add(&mut self, id: &Id) {
        let (group, version) = split_api_version(&id.api_version);
        self.versions.insert(GroupVersion { group: group.to_owned(), version: version.to_owned() });
        self.kinds.insert(id.group_kind());
        self.namespaces.insert(if id.namespace.is_empty() { CLUSTER } else { &id.namespace }.to_owned());
    }

    pub fn extend(&mut self, other: &Self) {
        self.versions.extend(other.versions.iter().cloned());
        self.kinds.extend(other.kinds.iter().cloned());
        self.namespaces.extend(other.namespaces.iter().cloned());
    }
}

impl Spec {
    pub fn new(label_value: String) -> Self {
        Self { label_key: keys::APP.to_owned(), label_value, used_kinds: Some(BTreeSet::new()), ..Self::default() }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn footprint(&self) -> Footprint {
        Footprint {
            versions: self.used_versions.clone(),
            kinds: self.used_kinds.clone().unwrap_or_default(),
            namespaces: self.last_change.namespaces.clone(),
        }
    }

    pub fn set_footprint(&mut self, footprint: Footprint) {
        self.used_versions = footprint.versions;
        self.used_kinds = Some(footprint.kinds);
        self.last_change.namespaces = footprint.namespaces;
    }

    /// The namespaces stay, since they are the app's footprint.
    pub fn set_last_change(&mut self, change: &ChangeSpec) {
        let namespaces = std::mem::take(&mut self.last_change.namespaces);
        self.last_change = ChangeSpec { namespaces, ..change.clone() };
    }

    pub fn widen(&mut self, more: &Footprint) {
        let mut footprint = self.footprint();
        footprint.extend(more);
        self.set_footprint(footprint);
    }
}
