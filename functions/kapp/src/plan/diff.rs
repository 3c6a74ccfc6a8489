//! The text of a change, for people.

use std::fmt::Write;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::change::{Action, Change};
use super::compare::comparable;
use crate::call::Call;
use crate::config::Config;
use crate::mask::Masker;
use crate::object::Object;
use crate::value::to_yaml;

/// After this long, a diff settles for being correct rather than shortest.
const EFFORT: Duration = Duration::from_millis(500);

pub fn of(call: &Call, config: &Config, change: &Change) -> String {
    let (before, after): (Option<&Object>, Option<&Object>) = match &change.action {
        Action::Create { .. } | Action::Update { .. } => (change.before.as_ref(), Some(change.subject())),
        Action::Delete { live } | Action::Orphan { live } => (Some(live), None),
        _ => return String::new(),
    };
    let rules = if call.settings.diff_mask { &config.masks[..] } else { &[] };
    let mut masker = Masker::default();
    let [before, after] = [before, after].map(|side| {
        side.map(|object| to_yaml(&masker.mask(rules, &comparable(config, object.clone())))).unwrap_or_default()
    });

    let diff = TextDiff::configure().timeout(EFFORT).diff_lines(&before, &after);
    let mut text = String::new();
    for hunk in diff.grouped_ops(call.settings.diff_context.unwrap_or(usize::MAX / 4)) {
        match hunk.first().map_or(0, |first| first.new_range().start) {
            0 => {}
            skipped if call.settings.diff_line_numbers => drop(writeln!(text, "  ... (line {})", skipped + 1)),
            _ => text.push_str("  ...\n"),
        }
        for line in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            text.push_str(match line.tag() {
                ChangeTag::Equal => "  ",
                ChangeTag::Delete => "- ",
                ChangeTag::Insert => "+ ",
            });
            text.push_str(line.value());
        }
    }
    text
}
