//! Looks into a YAML stream one document at a time, so that most of it need not be parsed.

use memchr::memmem;
use pkgfn_sdk::{Document, Documents, ResourceId};

/// The text of each document.
pub fn documents(yaml: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = memmem::find_iter(yaml, b"\n---").filter(|at| yaml.get(at + 4).is_none_or(u8::is_ascii_whitespace));
    let ends = starts.map(|at| at + 1).chain([yaml.len()]);
    ends.scan(0, |start, end| Some(&yaml[std::mem::replace(start, end)..end]))
}

/// The documents that may be Secrets, or hold some.
pub fn secrets(yaml: &[u8]) -> impl Iterator<Item = &[u8]> {
    documents(yaml).filter(|document| has_secret(document))
}

/// Whether a text has `kind: Secret`, in YAML or in JSON.
pub fn has_secret(text: &[u8]) -> bool {
    const KIND: &[u8] = b"Secret";
    memmem::find_iter(text, KIND).any(|at| {
        let key_end = text[..at].iter().rposition(|byte| !b"\"': \t\r\n".contains(byte));
        key_end.is_some_and(|end| text[..=end].ends_with(b"kind"))
            && !text.get(at + KIND.len()).is_some_and(u8::is_ascii_alphanumeric)
    })
}

/// The documents in a text, with lists taken apart. Bad YAML has none: whoever reads it next will report that.
pub fn parse(text: &[u8]) -> impl Iterator<Item = Document> + use<> {
    Documents::parse("", text).unwrap_or_default().into_iter().flat_map(Document::into_items)
}

/// What names each Kubernetes object.
pub fn objects(yaml: &[u8]) -> impl Iterator<Item = ResourceId> {
    let ids = documents(yaml).flat_map(parse).map(|document| document.id());
    ids.filter(|id| !id.api_version.is_empty() && !id.kind.is_empty() && !id.name.is_empty())
}
