//! What one bridge process hands to the next, in a line before its documents.
//!
//! kapp-controller knows only its own fields, so it cannot tell that a marker's function made no documents, or that the
//! consumer's values are for a later step. It does pipe each step's stdout to the next, and keeps none of it. The line
//! is not YAML, so a stock tool refuses it, and no function may print one, so no package's files can forge it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use pkgfn_planner::{Install, Values};
use pkgfn_sdk::{Bytes, Error, Result, ValuesFile};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

pub const START: &[u8] = b"@pkgfn ";

/// What is on its way to a later step. Most steps have nothing, and print only their documents.
#[derive(Default, Deserialize, PartialEq, Serialize)]
pub struct Relay {
    /// The fetched files, while no step has made documents.
    pub root: Option<PathBuf>,
    /// The consumer's values, for the first step that takes values.
    pub values: Vec<(String, Data)>,
    /// The consumer's overlays, for the first ytt step.
    pub overlays: BTreeMap<String, Data>,
    /// The deploy stage, for kapp.
    pub deploy: Option<Carried>,
}

/// A marker, and all that kapp-controller has sent with it.
#[derive(Deserialize, PartialEq, Serialize)]
pub struct Carried {
    /// The marker's own file, and those of its Secrets and ConfigMaps.
    pub files: BTreeMap<String, Data>,
    /// The fetched files.
    pub root: PathBuf,
    /// The downward API's values. A package's author can write these.
    pub claims: Value,
}

/// Bytes, which JSON holds in base64.
#[derive(PartialEq)]
pub struct Data(pub Bytes);

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?.into()))
    }
}

impl Relay {
    /// Splits a step's stdin. There are no documents if the relay has a `root`.
    pub fn receive(stdin: &Bytes) -> Result<(Self, Option<Bytes>)> {
        if !stdin.starts_with(START) {
            return Ok((Self::default(), Some(stdin.clone())));
        }
        let garbled = || Error::new("the previous step's output is garbled");
        let end = stdin.iter().position(|byte| *byte == b'\n').ok_or_else(garbled)?;
        let relay: Self = serde_json::from_slice(&stdin[START.len()..end]).map_err(|_| garbled())?;
        let documents = relay.root.is_none().then(|| stdin.slice(end + 1..));
        Ok((relay, documents))
    }

    /// The line to print before a step's documents. It is empty if nothing is still on its way.
    pub fn line(mut self, documents: Option<&Bytes>) -> Result<Vec<u8>> {
        if let Some(documents) = documents {
            self.root = None;
            if documents.starts_with(START) {
                return Err(Error::new("the step's output is not YAML"));
            }
        }
        Ok(if self == Self::default() { Vec::new() } else { [START, &serde_json::to_vec(&self)?, b"\n"].concat() })
    }

    /// Takes on what a PackageInstall has added to a carrier.
    pub fn add(&mut self, values: Vec<ValuesFile>, overlays: BTreeMap<String, Bytes>) {
        self.values.extend(values.into_iter().map(|file| (file.name, Data(file.data))));
        self.overlays.extend(overlays.into_iter().map(|(path, data)| (path, Data(data))));
    }

    /// That as the planner takes it, with the overlays as a Secret of this name.
    pub fn install(&self, overlays: &str) -> Install {
        let mut install = Install::default();
        let files = self.values.iter().map(|(name, data)| ValuesFile { name: name.clone(), data: data.0.clone() });
        install.values.extend(files.map(Values::File));
        install.overlays.extend(self.overlays.keys().next().map(|_| overlays.into()));
        install
    }

    /// Drops what the planner has given to a step.
    pub fn keep_only(&mut self, left: &Install) {
        self.values.retain(|_| !left.values.is_empty());
        self.overlays.retain(|_, _| !left.overlays.is_empty());
    }
}
