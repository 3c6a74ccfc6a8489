//! Respells what the Go tools accept and YAML 1.2 does not, without moving any line.

use granit_parser::{ErrorKind, Parser, ScanError};

/// The text without the mistake that `error` is about, if the Go tools do not take it for one.
pub fn repair(text: &str, error: &ScanError) -> Option<String> {
    let (before, after) = text.split_at_checked(error.marker().byte_offset()?)?;
    match error.kind() {
        // `"text"#comment`
        ErrorKind::CommentNotSeparated if after.starts_with('#') && !before.ends_with(' ') => {
            Some([before, " ", after].concat())
        }
        // `[cat, -]`
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if starts_item(before) => {
            Some([before, "'-'", after.strip_prefix('-')?].concat())
        }
        // JSON that is indented with tabs, inside block YAML
        ErrorKind::TabInBlockIndentation if ends_in_flow(before) => {
            let start = before.rfind('\n')? + 1;
            let indentation = before.get(start..)?;
            indentation.contains('\t').then(|| [&before[..start], &indentation.replace('\t', " "), after].concat())
        }
        _ => None,
    }
}

fn starts_item(before: &str) -> bool {
    before.trim_end_matches([' ', '\t']).ends_with(['[', '{', ',', ':', '\n'])
}

/// Whether a flow collection is still open at the end of the text.
fn ends_in_flow(text: &str) -> bool {
    Parser::new_from_str(text)
        .find_map(Result::err)
        .is_some_and(|it| matches!(it.kind(), ErrorKind::UnclosedFlowCollection { .. }))
}
