//! The one place that keeps Secrets out of what a run says.
//!
//! Each step's input is noted here as it is, which costs next to nothing. It is read only once there is a message.

mod diff;
mod public;

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use pkgfn_planner::Step;
use pkgfn_redact::{Redactor, Values, secret_data};
use pkgfn_sdk::proto::{Problem, reference::Kind};
use pkgfn_sdk::{Bytes, Error, Event, ResourceId, Stage};
use pkgfn_wire::Input;
use public::Public;
use serde_json::Value;

use super::{stream, values};

/// The one key of a Secret that holds public keys, which an error about a host must be able to show.
const KNOWN_HOSTS: &str = "ssh-knownhosts";

/// How closely some data is kept. Each level is hidden wherever the one before is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// The package's own values, and a ConfigMap's: hidden in what template steps say.
    Package,
    /// A file of values that the user gave: hidden in all messages.
    Given,
    /// A Secret's: hidden in diffs too.
    Secret,
}

/// What one run has seen.
#[derive(Default)]
pub struct Secrets(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    data: BTreeMap<Bytes, Level>,
    /// The rendered documents that are Secrets, or hold some.
    manifests: BTreeSet<Bytes>,
    public: Public,
    is_templating: bool,
    /// For all from this level up, until more is noted.
    redactor: Option<(Level, Redactor)>,
}

impl Secrets {
    /// The data of the Secrets that have been noted.
    pub fn data(&self) -> Vec<Bytes> {
        let seen = self.0.lock();
        let noted = seen.data.iter().filter(|(_, level)| **level == Level::Secret).map(|(data, _)| data.clone());
        noted.chain(seen.rendered()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Notes all that a step is about to get.
    pub fn enter(&self, step: &Step, input: &Input) {
        let mut seen = self.0.lock();
        seen.public.enter(step, input);
        // A template step brings files of its own.
        if seen.is_templating || step.stage == Stage::Template {
            seen.redactor = None;
        }
        seen.is_templating = step.stage == Stage::Template;
        for secret in input.references.iter().filter(|reference| reference.kind() == Kind::Secret) {
            let keys = secret.data.iter().filter(|(key, _)| *key != KNOWN_HOSTS);
            keys.for_each(|(_, data)| seen.add(data.clone(), Level::Secret));
        }
        input.values.iter().for_each(|file| seen.add(file.data.clone(), Level::Given));
        values::own_values(step, input).into_iter().for_each(|file| seen.add(file.data, Level::Package));
        for manifest in stream::secrets(input.yaml.as_deref().unwrap_or_default()) {
            if !seen.manifests.contains(manifest) {
                seen.manifests.insert(Bytes::copy_from_slice(manifest));
                seen.redactor = None;
            }
        }
    }

    /// Notes a key of a Secret, or a decrypted file.
    pub fn add(&self, data: Bytes) {
        self.0.lock().add(data, Level::Secret);
    }

    /// Notes the Secrets among objects that a function has asked for.
    pub fn observed(&self, objects: &[Value]) {
        objects.iter().flat_map(secret_data).for_each(|data| self.add(data.into()));
    }

    pub fn hide(&self, message: &mut String) {
        let mut seen = self.0.lock();
        let level = if seen.is_templating { Level::Package } else { Level::Given };
        *message = seen.hide(message, level);
    }

    pub fn hide_error(&self, error: &Error) -> Error {
        let hide = |mut problem: Problem| {
            [&mut problem.message, &mut problem.file, &mut problem.help].into_iter().for_each(|text| self.hide(text));
            problem
        };
        Error::from_problems(error.problems().iter().cloned().map(hide).collect())
    }

    pub fn hide_event(&self, event: &mut Event) {
        match event {
            Event::Log(log) => self.hide(&mut log.message),
            Event::Change(change) => {
                change.resource.iter_mut().for_each(|id| self.hide_id(id));
                let mut seen = self.0.lock();
                change.diff = diff::hide(&change.diff, |line| seen.hide(line, Level::Secret));
            }
            Event::Resource(resource) => {
                resource.id.iter_mut().for_each(|id| self.hide_id(id));
                self.hide(&mut resource.message);
            }
            Event::Record(_) => {}
        }
    }

    fn hide_id(&self, id: &mut ResourceId) {
        self.0.lock().public.add_id(id);
        let names = [&mut id.name, &mut id.namespace].into_iter();
        names.filter(|name| !public::is_plain_name(name)).for_each(|name| self.hide(name));
    }
}

impl Seen {
    fn add(&mut self, data: Bytes, level: Level) {
        if self.data.get(&data).is_none_or(|before| *before < level) {
            self.data.insert(data, level);
            self.redactor = None;
        }
    }

    fn hide(&mut self, message: &str, level: Level) -> String {
        if message.is_empty() {
            return String::new();
        }
        let kept = self.redactor.take().filter(|(own, _)| *own == level);
        let redactor = kept.map_or_else(|| self.values(level).into(), |(_, redactor)| redactor);
        let shown = redactor.hide(message, &mut |words| self.public.has(words, &|file| self.data.contains_key(file)));
        self.redactor = Some((level, redactor));
        shown
    }

    /// The data of the Secrets among the steps' documents.
    fn rendered(&self) -> impl Iterator<Item = Bytes> {
        self.manifests.iter().flat_map(|manifest| match pkgfn_yaml::json::parse_all(manifest) {
            Ok(documents) => documents.iter().flat_map(secret_data).map(Bytes::from).collect(),
            Err(_) => vec![manifest.clone()],
        })
    }

    fn values(&self, level: Level) -> Values {
        let mut values = Values::default();
        for (data, _) in self.data.iter().filter(|(_, own)| **own >= level) {
            // An overlay is in a Secret because a PackageInstall takes it no other way, and a diff is to show its effect.
            match level == Level::Secret && values::is_overlay(data) {
                true => values.add_random_words(&String::from_utf8_lossy(data)),
                false => values.add(data),
            }
        }
        if level == Level::Package {
            self.public.sources().filter(|file| values::holds_values(file)).for_each(|file| values.add(&file));
        }
        self.rendered().for_each(|data| values.add(&data));
        values
    }
}
