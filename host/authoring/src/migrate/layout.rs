//! Where the entries of a YAML text's maps are written.

use std::ops::Range;

use granit_parser::{Event, Parser, StructureStyle};
use pkgfn_sdk::Result;

/// A key whose value is a map, or an alias.
pub struct Entry {
    /// Its document, among those that are maps, and its JSON pointer.
    pub place: (usize, String),
    /// The bytes of the key, with any quotes.
    pub key: Range<usize>,
    /// Where the value ends, if the entry is between braces or brackets.
    pub flow_end: Option<usize>,
}

#[derive(Default)]
pub struct Layout {
    pub entries: Vec<Entry>,
    /// It has ytt's `#@` comments.
    pub is_template: bool,
    pub has_overlays: bool,
}

/// A map or a list that has begun.
struct Open {
    is_map: bool,
    is_flow: bool,
    /// How many keys, values or items have ended.
    count: usize,
    key: (String, Range<usize>),
}

impl Open {
    fn step(&self) -> String {
        if self.is_map { format!("/{}", self.key.0.replace('/', "~1")) } else { format!("/{}", self.count) }
    }
}

impl Layout {
    pub fn read(text: &str) -> Result<Self> {
        let options = granit_parser::options! { emit_comments: true, max_buffered_comment_events: usize::MAX };
        let mut parser = Parser::new_from_str_with_options(text, options);
        let (mut layout, mut open, mut document) = (Self::default(), Vec::<Open>::new(), 0);
        while let Some(next) = parser.next_event() {
            let (event, span) = next?;
            let range = span.byte_range().unwrap_or_default();
            let (scalar, may_be_map) = match &event {
                Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                    let is_map = matches!(event, Event::MappingStart { .. });
                    let is_flow = matches!(style, StructureStyle::Flow) || open.last().is_some_and(|it| it.is_flow);
                    open.push(Open { is_map, is_flow, count: 0, key: Default::default() });
                    continue;
                }
                Event::Comment { value, .. } => {
                    layout.is_template |= value.starts_with('@');
                    layout.has_overlays |= value.starts_with("@overlay/");
                    continue;
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => ("", open.pop().is_some_and(|it| it.is_map)),
                Event::Scalar { value, .. } => (value.as_ref(), false),
                Event::Alias { .. } => ("", true),
                _ => continue,
            };
            // A node has ended.
            let pointer = may_be_map.then(|| open.iter().map(Open::step).collect());
            let Some(parent) = open.last_mut() else {
                document += usize::from(may_be_map);
                continue;
            };
            if parent.is_map && parent.count % 2 == 0 {
                parent.key = (scalar.into(), range);
            } else if let Some(pointer) = pointer.filter(|_| parent.is_map) {
                let flow_end = parent.is_flow.then_some(range.end);
                layout.entries.push(Entry { place: (document, pointer), key: parent.key.1.clone(), flow_end });
            }
            parent.count += 1;
        }
        Ok(layout)
    }
}
