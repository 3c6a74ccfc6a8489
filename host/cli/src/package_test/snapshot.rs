//! A case's whole output, kept in a file. Only its content counts: not its layout, comments or order of keys.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use pkgfn_runner::Source;
use pkgfn_sdk::{Document, Documents, Error, Result, ResultExt};
use pkgfn_yaml::json::{EmitOptions, emit_with};
use similar::{ChangeTag, TextDiff};

use super::objects::{equals, title};

const HEADING: &str = "# Written by `pkgfn test --update`.\n";
const UPDATE: &str = "if the output is right, run again with --update";
/// A longer diff is better read in version control, after an update.
const MOST_LINES: usize = 200;

/// Fails with the differences, unless the file has these documents.
pub fn compare(path: &Path, output: &[Document]) -> Result<()> {
    let name = path.display().to_string();
    let content = fs::read(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::new(format!("there is no snapshot {name}")).help("write it with --update"),
        _ => Error::from(error).context(format_args!("reading {name}")),
    })?;
    let saved = Documents::parse(&name, &content).map_err(|error| {
        let (mut problems, source) = (error.problems().to_vec(), Source::of_values(&name, &content, false));
        source.iter().for_each(|source| problems.iter_mut().for_each(|problem| source.blame_paste(problem)));
        Error::from_problems(problems).help("mend it, or write it again with --update")
    })?;
    if saved.0.len() == output.len() && saved.0.iter().zip(output).all(|(one, other)| equals(one, other)) {
        return Ok(());
    }
    let mut lines = differences(&saved, output);
    if lines.is_empty() {
        return Err(Error::new(format!("the output has the documents of {name} in another order")).help(UPDATE));
    }
    let more = lines.split_off(lines.len().min(MOST_LINES)).len();
    lines.extend((more > 0).then(|| format!("… and {more} more lines")));
    Err(Error::new(format!("the output (+) differs from {name} (-):\n{}", lines.join("\n"))).help(UPDATE))
}

pub fn write(path: &Path, output: Vec<Document>) -> Result<()> {
    let content = [HEADING.as_bytes(), &Documents(output).into_yaml()].concat();
    fs::write(path, content).with_context(|| format!("writing {}", path.display()))
}

/// Pairs the objects by kind, namespace and name.
fn differences(saved: &[Document], output: &[Document]) -> Vec<String> {
    let mut unpaired = BTreeMap::<_, VecDeque<_>>::new();
    saved.iter().for_each(|document| unpaired.entry(title(document)).or_default().push_back(document));
    let mut lines = Vec::new();
    for document in output {
        let before = unpaired.get_mut(&title(document)).and_then(VecDeque::pop_front);
        if before.is_none_or(|before| !equals(before, document)) {
            lines.extend(diff(before, Some(document)));
        }
    }
    lines.extend(unpaired.into_values().flatten().flat_map(|document| diff(Some(document), None)));
    lines
}

fn diff(before: Option<&Document>, after: Option<&Document>) -> Vec<String> {
    let sorted = EmitOptions { width: None, sort_keys: true };
    let [old, new] = [before, after].map(|side| side.map(|document| emit_with(document, &sorted)).unwrap_or_default());
    let mut lines = vec![format!("@@ {} @@", after.or(before).map(title).unwrap_or_default())];
    let diff = TextDiff::from_lines(&old, &new);
    for (at, group) in diff.grouped_ops(3).iter().enumerate() {
        lines.extend((at > 0).then(|| "  …".to_owned()));
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            lines.push(format!("{sign} {}", change.value().trim_end_matches('\n')));
        }
    }
    lines
}
