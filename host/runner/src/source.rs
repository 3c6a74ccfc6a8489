//! What may be shown of the line that an error is about, and what a paste has done to it.

mod outline;
mod pasted;

use pkgfn_redact::hide_credentials;
use pkgfn_sdk::proto::Problem;

use crate::progress::Audience;

/// A file that an error names.
pub struct Source {
    name: String,
    text: String,
    content: Content,
}

/// What a file holds, as far as where it came from tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Content {
    /// A package's own code.
    Code,
    /// Anything that was passed with `-f`.
    Manifests,
    Values,
    /// Rendered documents, which may have a Secret's value anywhere.
    Documents,
    Secret,
}

impl Source {
    /// A file of manifests, unless it is no text.
    pub fn of_manifests(name: &str, data: &[u8]) -> Option<Self> {
        Self::new(name, data, Content::Manifests)
    }

    /// A file of values, which may be a key of a Secret, unless it is no text.
    pub fn of_values(name: &str, data: &[u8], is_secret: bool) -> Option<Self> {
        Self::new(name, data, if is_secret { Content::Secret } else { Content::Values })
    }

    pub(crate) fn new(name: &str, data: &[u8], content: Content) -> Option<Self> {
        let text = pkgfn_yaml::decode(data).ok()?.replace("\r\n", "\n").replace('\r', "\n");
        Some(Self { name: name.into(), text, content })
    }

    /// Has a problem with this file name a no-break space or a Markdown fence, where that is its cause.
    pub fn blame_paste(&self, problem: &mut Problem) {
        pasted::blame(problem, &self.text, self.is_starlark());
    }

    /// The line with this number, or as much of it as the audience may see.
    pub fn line(&self, number: u32, audience: Audience) -> Option<String> {
        let index = usize::try_from(number).ok()?.checked_sub(1)?;
        let line = self.text.lines().nth(index).filter(|line| !line.trim().is_empty())?;
        if audience == Audience::Cluster || self.content == Content::Secret {
            return None;
        }
        let document = self.document_at(index);
        // The code before a Secret's document, or a part that a stray `---` has cut off, may have its data too.
        let has_kind = document.lines().any(|line| line.starts_with("kind:"));
        let is_secret = mentions_secret(&document) || !has_kind && mentions_secret(&self.text);
        let has_values = match self.content {
            Content::Code => self.name.contains("values") || self.is_values(),
            Content::Manifests => {
                let is_carvel = document.contains("k14s.io/v1") || document.contains("carvel.dev/v1");
                !is_carvel || document.contains("#@data/values") || document.contains("values.y")
            }
            _ => true,
        };
        if is_secret || self.content == Content::Documents || has_values && audience != Audience::Author {
            // Inside a long string, data cannot be told from code.
            let has_long_strings = self.text.contains("\"\"\"") || self.text.contains("'''");
            return outline::of(line, self.is_starlark()).filter(|_| !has_long_strings);
        }
        Some(hide_credentials(line, &[]))
    }

    /// ytt's annotation stands before the document that it is about.
    fn is_values(&self) -> bool {
        self.text.lines().any(|line| line.starts_with("#@data/values"))
    }

    fn is_starlark(&self) -> bool {
        self.name.ends_with(".star")
    }

    fn document_at(&self, index: usize) -> String {
        let is_start = |line: &&str| {
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
        };
        let lines: Vec<_> = self.text.lines().collect();
        let start = lines[..=index].iter().rposition(is_start).unwrap_or(0);
        let end = lines[index + 1..].iter().position(is_start).map_or(lines.len(), |length| index + 1 + length);
        lines[start..end].join("\n")
    }
}

/// The text may be no valid YAML, so this errs on the side of yes.
fn mentions_secret(text: &str) -> bool {
    let mut ends = text.split("Secret").skip(1);
    ends.any(|rest| !rest.starts_with(char::is_alphanumeric))
        || text.contains("stringData")
        || text.contains("kind: secret")
}

/// Whether a character looks like a space, or like nothing, and is a letter to YAML and Starlark.
pub fn is_odd_space(letter: char) -> bool {
    pasted::name_of(letter).is_some()
}
