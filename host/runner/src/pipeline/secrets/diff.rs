//! Keeps a Secret's value out of a diff, and its former value too, which only the live object has.

use std::collections::HashMap;

use pkgfn_redact::HIDDEN;

/// Hides each line by itself, since a large text as a whole has hundreds of readings. Where an added line then has a
/// hidden value, hides the rest of each removed line beside it that starts alike.
pub fn hide(diff: &str, mut hide_line: impl FnMut(&str) -> String) -> String {
    // Most lines of a large manifest repeat.
    let mut shown = HashMap::new();
    let hidden = diff.split_inclusive('\n').map(|line| {
        let rest = ["+ ", "- "].iter().find_map(|sign| line.strip_prefix(sign)).unwrap_or(line).trim_start();
        let (start, content) = (&line[..line.len() - rest.len()], rest.trim_end());
        [start, shown.entry(content).or_insert_with(|| hide_line(content)).as_str(), &rest[content.len()..]].concat()
    });
    let mut lines: Vec<String> = hidden.collect();
    for change in lines.chunk_by_mut(|one, next| one.starts_with(['-', '+']) && next.starts_with(['-', '+'])) {
        let added = change.iter().filter_map(|line| Some(text(line.strip_prefix('+')?.split_once(HIDDEN)?.0)));
        let mut starts: Vec<String> = added.map(|start| start.trim_end_matches(['"', '\'']).into()).collect();
        starts.sort();
        starts.dedup();
        for line in change.iter_mut().filter(|line| line.starts_with('-')) {
            let old = text(&line[1..]);
            if let Some(start) = starts.iter().find(|start| old.starts_with(*start)) {
                *line = format!("{}{HIDDEN}\n", &line[..line.len() - old.len() + start.len()]);
            }
        }
    }
    lines.concat()
}

fn text(line: &str) -> &str {
    line.trim_start_matches(' ')
}
