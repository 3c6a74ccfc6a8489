//! What a comparison finds.

use std::fmt;

use pkgfn_explain::{Applied, Correction, ObjectId, Operation};
use pkgfn_redact::{Redactor, Values};
use pkgfn_sdk::Bytes;
use serde::Serialize;

/// An Event's message may have 1,024 bytes.
const SUMMARY_BYTES: usize = 900;
const BRIEF_FIELDS: usize = 5;

/// How pkgfn's result stands to Carvel's.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// The step that fails under pkgfn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// What pkgfn would do, and Carvel has not.
    pub differences: Vec<Difference>,
    /// Writes that undo somebody's change, as kapp's would.
    pub drift: Vec<Difference>,
    /// Writes of the first deploy that end a fault of kapp's, and restart nothing.
    pub takeover: Vec<Difference>,
    /// What changes each time under either: a `nonce`, or random output.
    pub recurring: Vec<Difference>,
    /// The corrections that have applied. Those that are known to cause a difference or the failure come first.
    pub corrections: Vec<Explanation>,
    /// What the steps have warned of.
    pub warnings: Vec<String>,
    /// The words of the record's [`pkgfn_explain::KAPP_WOULD_HARM`], once pkgfn has deployed the app.
    #[serde(skip)]
    pub would_pin: Vec<String>,
}

/// An object, or a file, that would be otherwise under pkgfn.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// What it takes to get from Carvel's result to pkgfn's.
    pub operation: Operation,
    /// The object. A file has the kind `File`, and its path as its name.
    pub object: ObjectId,
    /// The fields that differ.
    pub fields: Vec<String>,
    /// How it is done, where that is not the usual way, such as `always replace`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub strategy: String,
    /// The applier's diff, with Secrets masked. Only a plan has one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// The correction that is known to cause it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Correction>,
}

/// Why a step fails.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// The error, with its step, place and help.
    pub message: String,
}

/// A correction that has applied, and where to read about it.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// Which, and where.
    #[serde(flatten)]
    pub applied: Applied,
    /// What pkgfn does.
    pub summary: &'static str,
    /// Its entry.
    pub docs: String,
}

impl Comparison {
    /// Whether switching would change something that Carvel leaves alone, or fail.
    pub fn differs(&self) -> bool {
        self.failure.is_some() || !self.differences.is_empty()
    }

    /// The name of the correction that best explains it.
    pub fn correction(&self) -> Option<&'static str> {
        self.corrections.first().map(|first| first.applied.name.name())
    }

    /// One line for an Event. It has no diff, and so no value of any field.
    pub fn summary(&self) -> String {
        let failure = self.failure.iter().map(|failure| failure.message.split_whitespace().collect::<Vec<_>>());
        let parts: Vec<_> =
            failure.map(|words| words.join(" ")).chain(self.differences.iter().map(ToString::to_string)).collect();
        let why = self.corrections.first().map(|Explanation { applied, summary, docs }| {
            format!(". The correction {} has applied: {summary} See {docs}", shortened(applied.to_string(), 300))
        });
        let why = why.unwrap_or_default();
        let count = if parts.len() > 1 { format!("{} differences: ", parts.len()) } else { String::new() };
        shortened(count + &parts.join("; "), SUMMARY_BYTES - why.len()) + &why
    }

    /// Takes the data of Secrets out of the names that documents and files have brought in. The runner has done that
    /// for all that a function has said.
    pub fn hide(&mut self, secrets: &[Bytes]) {
        let mut values = Values::default();
        secrets.iter().for_each(|data| values.add(data));
        let redactor = Redactor::from(values);
        let hide = |text: &mut String| *text = redactor.hide(text, &mut |_| false);
        for Difference { object, fields, .. } in self.differences.iter_mut().chain(&mut self.recurring) {
            fields.iter_mut().chain([&mut object.name, &mut object.namespace]).for_each(hide);
        }
    }

    /// Adds a correction, unless it is there.
    pub(crate) fn explain(&mut self, applied: Applied) {
        if self.corrections.iter().all(|known| known.applied != applied) {
            self.corrections.push(Explanation { summary: applied.name.summary(), docs: applied.name.docs(), applied });
        }
    }
}

impl Difference {
    pub(crate) fn new(operation: Operation, object: ObjectId, fields: Vec<String>) -> Self {
        Self { operation, object, fields, strategy: String::new(), diff: String::new(), correction: None }
    }
}

/// Prints as `update Deployment shop/web: spec.replicas`.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.operation, self.object)?;
        if !self.strategy.is_empty() {
            write!(f, " ({})", self.strategy)?;
        }
        let (shown, more) = self.fields.split_at(self.fields.len().min(BRIEF_FIELDS));
        match (shown.is_empty(), more.len()) {
            (true, _) => Ok(()),
            (_, 0) => write!(f, ": {}", shown.join(", ")),
            (_, more) => write!(f, ": {} and {more} more", shown.join(", ")),
        }
    }
}

fn shortened(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes - 3));
        text.push_str("...");
    }
    text
}
