//! What the reader of a message can see anyway. Hiding it would garble the message, and show that it is a value.

use std::collections::{BTreeSet, HashMap};

use memchr::memmem;
use pkgfn_planner::Step;
use pkgfn_redact::looks_random;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, ResourceId, Tree};
use pkgfn_wire::Input;
use serde_json::Value;

use crate::pipeline::{stream, values};

/// Bounds on the search. What lies beyond them counts as secret.
const MOST_QUESTIONS: usize = 2000;
const MOST_BYTES: u64 = 16 << 20;
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Default)]
pub struct Public {
    /// Of the App, and of its objects and their types.
    names: BTreeSet<String>,
    /// The step's documents, until their names have been read.
    documents: Option<Bytes>,
    /// The step's options as JSON, and its files.
    options: Bytes,
    tree: Tree,
    /// The strings of the options and the text of the files, less any that may hold a secret. Made when first needed.
    texts: Option<(Vec<Bytes>, Vec<Bytes>)>,
    answers: HashMap<Vec<u8>, bool>,
}

impl Public {
    pub fn enter(&mut self, step: &Step, input: &Input) {
        let mut names = std::mem::take(&mut self.names);
        names.insert(step.function.to_string());
        names.extend(input.call.app.iter().flat_map(|app| [app.name.clone(), app.namespace.clone()]));
        names.extend(input.references.iter().flat_map(|it| it.data.keys().chain([&it.name])).cloned());
        let (documents, tree) = (input.yaml.clone(), input.tree.clone().unwrap_or_default());
        *self = Self { names, documents, options: input.call.options.clone(), tree, ..Self::default() };
    }

    pub fn add_id(&mut self, id: &ResourceId) {
        let names = [&id.name, &id.namespace].into_iter().filter(|name| is_plain_name(name));
        self.names.extend(names.chain([&id.api_version, &id.kind]).cloned().chain([id.kind.to_lowercase()]));
        self.answers.retain(|_, is_public| *is_public);
    }

    /// The step's files, and the strings of its options, where inline files are.
    pub fn sources(&self) -> impl Iterator<Item = Bytes> {
        self.strings().into_iter().chain(self.files())
    }

    /// Whether these words are public. `is_secret` tells the files that came from a Secret.
    pub fn has(&mut self, words: &[u8], is_secret: &dyn Fn(&Bytes) -> bool) -> bool {
        if let Some(answer) = self.answers.get(words) {
            return *answer;
        }
        if self.answers.len() >= MOST_QUESTIONS {
            return false;
        }
        let answer = self.is_name(words) || self.is_written(words, is_secret) || self.is_rendered_name(words);
        self.answers.insert(words.into(), answer);
        answer
    }

    fn is_name(&self, words: &[u8]) -> bool {
        let paths = self.tree.iter().map(|(path, _)| path).take(10_000);
        self.names.iter().map(String::as_str).chain(paths).any(|name| has_words(name.as_bytes(), words))
    }

    fn is_written(&mut self, words: &[u8], is_secret: &dyn Fn(&Bytes) -> bool) -> bool {
        let is_open = |text: &Bytes| !is_secret(text) && !values::holds_values(text) && !stream::has_secret(text);
        let (strings, files) = self.texts.take().unwrap_or_else(|| {
            (self.strings().into_iter().filter(is_open).collect(), self.files().filter(is_open).collect())
        });
        // A fetch function may have written a credential into a file, so only ordinary words count there.
        let is_ordinary = words.iter().all(|byte| byte.is_ascii_alphabetic() || b" -_./".contains(byte));
        let answer = strings.iter().chain(files.iter().filter(|_| is_ordinary)).any(|text| has_words(text, words));
        self.texts = Some((strings, files));
        answer
    }

    fn is_rendered_name(&mut self, words: &[u8]) -> bool {
        let could_be_name = str::from_utf8(words).is_ok_and(is_plain_name);
        let Some(yaml) = self.documents.take_if(|_| could_be_name) else { return false };
        stream::objects(&yaml).for_each(|id| self.add_id(&id));
        self.is_name(words)
    }

    fn strings(&self) -> Vec<Bytes> {
        let (mut pending, mut strings) = (vec![serde_json::from_slice(&self.options).unwrap_or_default()], Vec::new());
        while let Some(value) = pending.pop() {
            match value {
                Value::Object(fields) => pending.extend(fields.into_values()),
                Value::Array(items) => pending.extend(items),
                Value::String(text) => strings.push(text.into()),
                _ => {}
            }
        }
        strings
    }

    fn files(&self) -> impl Iterator<Item = Bytes> {
        let mut room = MOST_BYTES;
        self.tree.iter().filter_map(move |(_, entry)| match entry {
            Entry::File { content, .. } if content.len() <= LARGEST_FILE => {
                room = room.checked_sub(content.len())?;
                content.bytes().ok()
            }
            _ => None,
        })
    }
}

/// Whether a cluster would take this as a name, and it has no token in it.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.:".contains(&byte);
    let is_token = |word: &str| word.len() >= 12 && looks_random(word.as_bytes());
    name.bytes().all(is_plain) && !name.split(['-', '.', ':']).any(is_token)
}

fn has_words(text: &[u8], words: &[u8]) -> bool {
    let is_letter = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    memmem::find_iter(text, words).any(|at| !is_letter(at.checked_sub(1)) && !is_letter(Some(at + words.len())))
}
