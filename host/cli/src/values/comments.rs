//! Takes descriptions from the comments in a chart's values.yaml, or in a file of ytt's data values.

use pkgfn_yaml::json::{Located, parse_located};
use serde_json::Value;

use super::sheet::Entry;
use crate::key_path::pointer_below;

/// Describes the entries that have no description yet. A template that is no plain YAML describes none.
pub fn describe(sheet: &mut Entry, data: &[u8]) {
    let Ok(text) = pkgfn_yaml::decode(data) else { return };
    let lines: Vec<_> = text.lines().collect();
    for document in parse_located(data).unwrap_or_default() {
        describe_map(sheet, &document.value, "", &document, &lines);
    }
}

fn describe_map(entry: &mut Entry, map: &Value, pointer: &str, document: &Located, lines: &[&str]) {
    for (key, value) in map.as_object().into_iter().flatten() {
        let (Some(field), below) = (entry.field(key), pointer_below(pointer, key)) else { continue };
        let line = document.line_of(&below);
        // The keys of `{a: 1}` share their parent's line.
        if field.description.is_empty() && (pointer.is_empty() || line != document.line_of(pointer)) {
            field.description = around(lines, line.saturating_sub(1), value);
        }
        describe_map(field, value, &below, document, lines);
    }
}

/// The comments right above a key, at the end of its line, and indented under an empty value, where examples stand.
fn around(lines: &[&str], at: usize, value: &Value) -> String {
    let Some((above, [own, below @ ..])) = lines.split_at_checked(at) else { return String::new() };
    let depth = |line: &str| line.len() - line.trim_start().len();
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    let count = above.iter().rev().take_while(|line| is_comment(line) && depth(line) <= depth(own)).count();
    let is_outside_quotes =
        |start: &usize| ['"', '\''].iter().all(|quote| own[..*start].matches(*quote).count().is_multiple_of(2));
    let beside = own.match_indices(" #").map(|(start, _)| start).find(is_outside_quotes).map(|start| &own[start..]);
    let is_empty = value.is_null()
        || value.as_object().is_some_and(|it| it.is_empty())
        || value.as_array().is_some_and(Vec::is_empty);
    let under = below.iter().take_while(|line| is_empty && is_comment(line) && depth(line) > depth(own));

    let comments = above[above.len() - count..].iter().copied().chain(beside).chain(under.copied());
    let prose = comments.map(str::trim).filter(|comment| !comment.starts_with("#@")).map(|comment| {
        let text = comment.trim_start_matches(['#', '!']);
        // helm-docs starts a description with two dashes.
        text.strip_prefix(" -- ").or(text.strip_prefix(' ')).unwrap_or(text)
    });
    prose.collect::<Vec<_>>().join("\n")
}
