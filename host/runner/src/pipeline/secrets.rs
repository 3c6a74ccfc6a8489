//! The one place that keeps Secrets out of what a run says.
//!
//! Each step's input is noted here as it is, which costs next to nothing. It is read only once there is a message.

mod diff;
mod files;
mod public;

use std::collections::{BTreeMap, BTreeSet};

use files::Files;
use parking_lot::Mutex;
use pkgfn_planner::Step;
use pkgfn_redact::{Redactor, Values, secret_data};
use pkgfn_sdk::proto::{Problem, reference::Kind};
use pkgfn_sdk::{Bytes, Change, Error, Event, ResourceId, Stage};
use pkgfn_wire::Input;
use public::Public;
use serde_json::Value;

use super::{stream, values};
use crate::progress::{Audience, Progress};
use crate::source::{Content, Source};

/// The one key of a Secret that holds public keys, which an error about a host must be able to show.
const KNOWN_HOSTS: &str = "ssh-knownhosts";

/// Each problem costs a look at its file, and a function can report any number.
const MOST_EXPLAINED: usize = 20;

/// How closely some data is kept. Each level is hidden wherever the one before is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// The package's own values, and a ConfigMap's: hidden in what template steps say.
    Package,
    /// A file of values that the user gave: hidden in all messages that others can read.
    Given,
    /// No data has this level. It is that of the messages for [`Audience::Author`].
    Terminal,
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
    files: Files,
    audience: Audience,
    is_templating: bool,
    /// For all from this level up, until more is noted.
    redactor: Option<(Level, Redactor)>,
}

impl Secrets {
    pub fn new(audience: Audience) -> Self {
        Self(Mutex::new(Seen { audience, ..Seen::default() }))
    }

    /// The data of the Secrets that have been noted.
    pub fn data(&self) -> Vec<Bytes> {
        let given = self.given();
        given.into_iter().chain(self.0.lock().rendered()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The same, less those among the steps' documents.
    pub fn given(&self) -> Vec<Bytes> {
        let seen = self.0.lock();
        seen.data.iter().filter(|(_, level)| **level == Level::Secret).map(|(data, _)| data.clone()).collect()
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
        let own_values = values::own_values(step, input);
        own_values.iter().for_each(|file| seen.add(file.data.clone(), Level::Package));
        seen.files = Files::new(input, own_values);
        seen.add_documents(input.yaml.as_deref().unwrap_or_default());
    }

    /// Notes the Secrets among documents that no step gets.
    pub fn add_documents(&self, yaml: &[u8]) {
        self.0.lock().add_documents(yaml);
    }

    /// Notes a key of a Secret, or a decrypted file.
    pub fn add(&self, data: Bytes) {
        self.0.lock().add(data, Level::Secret);
    }

    /// Notes the Secrets among objects that a function has asked for.
    pub fn observed(&self, objects: &[Value]) {
        objects.iter().flat_map(secret_data).for_each(|data| self.add(data.into()));
    }

    /// For a text that may be saved in the cluster, or be part of a command's result.
    pub fn hide(&self, message: &mut String) {
        let mut seen = self.0.lock();
        let level = if seen.is_templating { Level::Package } else { Level::Given };
        *message = seen.hide(message, level);
    }

    /// For a text that only the run's audience reads.
    fn hide_from_audience(&self, message: &mut String) {
        let is_author = self.0.lock().audience == Audience::Author;
        match is_author {
            true => *message = self.0.lock().hide(message, Level::Terminal),
            false => self.hide(message),
        }
    }

    pub fn hide_error(&self, error: &Error) -> Error {
        Error::from_problems(error.problems().iter().map(|problem| self.hide_problem(problem.clone())).collect())
    }

    fn hide_problem(&self, mut problem: Problem) -> Problem {
        let texts = [&mut problem.message, &mut problem.file, &mut problem.help];
        texts.into_iter().for_each(|text| self.hide_from_audience(text));
        problem
    }

    /// Like [`Self::hide_error`], for the error that ends a step. It also names a bad paste as the cause, and gives
    /// `progress` the lines at fault.
    pub fn explain(&self, error: &Error, progress: &dyn Progress) -> Error {
        let explain = |(index, problem): (usize, &Problem)| {
            let mut problem = problem.clone();
            let mut line = if index < MOST_EXPLAINED { self.0.lock().locate(&mut problem) } else { None };
            line.iter_mut().for_each(|line| self.hide_from_audience(line));
            let problem = self.hide_problem(problem);
            progress.source_line(&problem, line);
            problem
        };
        Error::from_problems(error.problems().iter().enumerate().map(explain).collect())
    }

    pub fn hide_event(&self, event: &mut Event) {
        match event {
            Event::Log(log) => self.hide_from_audience(&mut log.message),
            Event::Change(change) => self.hide_change(change),
            Event::Resource(resource) => {
                resource.id.iter_mut().for_each(|id| self.hide_id(id));
                self.hide(&mut resource.message);
            }
            Event::Record(_) => {}
        }
    }

    pub fn hide_change(&self, change: &mut Change) {
        change.resource.iter_mut().for_each(|id| self.hide_id(id));
        let mut seen = self.0.lock();
        change.diff = diff::hide(&change.diff, |line| seen.hide(line, Level::Secret));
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

    fn add_documents(&mut self, yaml: &[u8]) {
        for manifest in stream::secrets(yaml) {
            if !self.manifests.contains(manifest) {
                self.manifests.insert(Bytes::copy_from_slice(manifest));
                self.redactor = None;
            }
        }
    }

    /// Looks at the file that a problem is about, and returns what the audience may see of its line.
    fn locate(&self, problem: &mut Problem) -> Option<String> {
        if problem.file.is_empty()
            && self.audience != Audience::Cluster
            && let Some(place) = self.files.in_message(problem)
        {
            (problem.file, problem.line) = place;
        }
        let files = match problem.file.as_str() {
            "" => self.files.documents.iter().cloned().collect(),
            name => self.files.named(name),
        };
        // Another file's line would mislead.
        let [file] = files.as_slice() else { return None };
        let content = match self.data.get(file) {
            Some(Level::Secret) => Content::Secret,
            _ if self.files.documents.as_ref() == Some(file) => Content::Documents,
            Some(_) => Content::Values,
            None => Content::Code,
        };
        let source = Source::new(&problem.file, file, content)?;
        source.blame_paste(problem);
        source.line(problem.line, self.audience)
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
