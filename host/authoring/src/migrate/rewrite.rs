//! Wraps an old field in a function step, in the style in which it is written.

use std::ops::Range;

use super::layout::Entry;

/// The function that an old field stands for.
#[derive(Clone, Copy)]
pub struct Target {
    pub function: &'static str,
    /// The field stays, inside the options.
    pub keeps_field: bool,
}

/// Bytes of the text, and what replaces them.
type Edit = (Range<usize>, String);

pub fn apply(text: &str, entries: &[(&Entry, Target)]) -> String {
    let mut edits = Vec::new();
    for (entry, target) in entries {
        match entry.flow_end {
            Some(end) => edits.extend(in_flow(text, entry, *target, end)),
            None => edits.extend(in_block(text, entry, *target)),
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut rewritten, mut copied) = (String::new(), 0);
    for (range, replacement) in edits {
        rewritten.extend([text.get(copied..range.start).unwrap_or_default(), &replacement]);
        copied = range.end;
    }
    rewritten + &text[copied..]
}

/// Double quotes are kept up, so that JSON stays JSON.
fn in_flow(text: &str, entry: &Entry, target: Target, end: usize) -> [Edit; 2] {
    let key = &text[entry.key.clone()];
    let word = |word: &str| if key.starts_with('"') { format!("\"{word}\"") } else { word.into() };
    let [function, reference, name, options] = ["function", "ref", target.function, "options"].map(word);
    let (field, close) = if target.keeps_field { (format!(": {{{key}"), "}}") } else { (String::new(), "}") };
    [(entry.key.clone(), format!("{function}: {{{reference}: {name}, {options}{field}")), (end..end, close.into())]
}

/// The key becomes the lines down to `options`, so what follows it stays as it is, further in.
fn in_block(text: &str, entry: &Entry, target: Target) -> Vec<Edit> {
    let column = text[..entry.key.start].chars().rev().take_while(|letter| *letter != '\n').count();
    let mut lines = text[entry.key.end..].split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    let is_content = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let lines: Vec<_> = lines.take_while(|line| indent(line) > column || !is_content(line)).collect();
    let is_block = !is_content(first.trim_start().trim_start_matches(':'));
    let inner = lines.iter().find(|line| is_block && is_content(line));
    let unit = inner.map_or(2, |line| indent(line) - column);

    let newline =
        if first.ends_with("\r\n") || (!first.ends_with('\n') && text.contains("\r\n")) { "\r\n" } else { "\n" };
    let down = |levels: usize| format!("{newline}{}", " ".repeat(column + levels * unit));
    let mut head = format!("function:{0}ref: {1}{0}options", down(1), target.function);
    if target.keeps_field {
        head += &format!(":{}{}", down(2), &text[entry.key.clone()]);
    }
    let mut edits = vec![(entry.key.clone(), head)];
    let mut start = entry.key.end + first.len();
    for line in lines {
        if indent(line) > column {
            edits.push((start..start, " ".repeat(unit * (1 + usize::from(target.keeps_field)))));
        }
        start += line.len();
    }
    edits
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
