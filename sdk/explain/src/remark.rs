//! What a function can say, and how that travels in a log line.

use std::fmt;

use pkgfn_sdk::proto::{Log, log::Level};
use pkgfn_sdk::{Event, ResourceId};
use serde::{Deserialize, Serialize};

use crate::Correction;

const START: &str = "#pkgfn-remark ";

/// One thing that a function tells a comparison. It holds no value of any field.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Remark {
    /// A correction has applied.
    Corrected(Applied),
    /// From the applier: the deploy would write to an object.
    Writes(Write),
    /// From the applier: the words of [`crate::KAPP_WOULD_HARM`] after the deploy.
    KappWouldHarm(Vec<String>),
}

/// A correction, and as much as is known of where it applied.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Applied {
    /// Which it is.
    pub name: Correction,
    /// One of the step's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// A line of that, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// An object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectId>,
    /// A field of that, or an option of the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

/// A planned write.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Write {
    /// What is done.
    pub operation: Operation,
    /// To what.
    pub object: ObjectId,
    /// The fields that change, as far as they are known.
    pub fields: Vec<String>,
    /// Why. `None` if it only follows other writes.
    pub cause: Option<Cause>,
    /// The new objects that it follows: it names a new version, or makes room for one.
    pub follows: Vec<ObjectId>,
    /// The fields that only name those.
    pub following: Vec<String>,
    /// The correction that it comes from.
    pub correction: Option<Correction>,
}

/// Why a deploy writes, from the least to the most notable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// Every deploy does, as for a `nonce`.
    Recurring,
    /// It ends a fault that kapp has left, and restarts nothing.
    Takeover,
    /// The manifest is the one that was deployed, and somebody has changed the object.
    Drift,
    /// The manifest is not the one that was deployed, or nothing shows that it is.
    Difference,
}

/// What is done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    /// It is made.
    Create,
    /// It is changed.
    Update,
    /// It is deleted, or let go of.
    Delete,
}

/// Names an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Empty for a cluster-scoped object, and for a document that names none.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Remark {
    /// The remark in an event, if it is one.
    pub fn read(event: &Event) -> Option<Self> {
        let Event::Log(log) = event else { return None };
        // What a package prints always has a level, so it cannot pass for a remark.
        serde_json::from_str(log.message.strip_prefix(START).filter(|_| log.level() == Level::Unspecified)?).ok()
    }

    /// The event that carries it.
    pub fn to_event(&self) -> Event {
        let message = format!("{START}{}", serde_json::json!(self));
        Event::Log(Log { level: Level::Unspecified.into(), message })
    }

    /// The files and fields that it names, and the objects. A package chooses these, so a host clears them of Secrets.
    pub fn names_mut(&mut self) -> (Vec<&mut String>, Vec<&mut ObjectId>) {
        match self {
            Self::Corrected(Applied { file, object, field, .. }) => {
                (file.iter_mut().chain(field).collect(), object.iter_mut().collect())
            }
            Self::Writes(Write { object, fields, follows, following, .. }) => {
                (fields.iter_mut().chain(following).collect(), follows.iter_mut().chain([object]).collect())
            }
            Self::KappWouldHarm(_) => Default::default(),
        }
    }
}

impl Applied {
    /// With no place.
    pub fn new(name: Correction) -> Self {
        Self { name, file: None, line: None, object: None, field: None }
    }

    /// In a file. An empty name and line 0 are unknown.
    pub fn in_file(name: Correction, file: &str, line: u32) -> Self {
        Self { file: (!file.is_empty()).then(|| file.into()), line: (line > 0).then_some(line), ..Self::new(name) }
    }

    /// In an object.
    pub fn in_object(name: Correction, object: impl Into<ObjectId>, field: Option<String>) -> Self {
        Self { object: Some(object.into()), field, ..Self::new(name) }
    }
}

/// Prints as `ytt-schema-default at values.yml:7`.
impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name.name())?;
        self.file.iter().try_for_each(|file| write!(f, " at {file}"))?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        self.object.iter().try_for_each(|object| write!(f, " in {object}"))?;
        self.field.iter().try_for_each(|field| write!(f, ", field {field}"))
    }
}

impl Write {
    /// One that follows no other, and of which no field is known.
    pub fn new(operation: Operation, object: impl Into<ObjectId>, cause: Cause) -> Self {
        let (fields, follows, following) = Default::default();
        Self { operation, object: object.into(), fields, cause: Some(cause), follows, following, correction: None }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        })
    }
}

impl From<ResourceId> for ObjectId {
    fn from(ResourceId { api_version, kind, namespace, name }: ResourceId) -> Self {
        Self { api_version, kind, namespace, name }
    }
}

impl From<ObjectId> for ResourceId {
    fn from(ObjectId { api_version, kind, namespace, name }: ObjectId) -> Self {
        Self { api_version, kind, namespace, name }
    }
}

/// Prints as `Deployment shop/web`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}
