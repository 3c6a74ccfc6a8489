//! Reads any YAML: resolves the parser's scalars and expands its aliases, within limits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{Event as Raw, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};
use pkgfn_memory::{Account, Reservation};

use super::items::ItemCursor;
use super::repair::repair;
use crate::{Comment, Error, Event, ReadOptions, Scalar, scalar, separators};

/// What each node that an alias repeats costs against [`ReadOptions::max_alias_bytes`], beside its text.
const NODE_COST: usize = 128;

/// What the parser and this reader remember of an anchor.
const ANCHOR_COST: usize = 96;

/// A collection of the source that has not ended yet.
struct Open {
    /// For a sequence, whether it is in flow style.
    sequence: Option<bool>,
    /// The collection's anchor (0 for none) and its first event on the tape.
    anchor: (usize, usize),
}

/// An alias yields the events of its anchor again, with the anchor's lines.
pub struct General<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    options: ReadOptions,
    has_separators: bool,
    cursor: ItemCursor<'a>,
    open: Vec<Open>,
    depth: usize,
    pub line: usize,
    pub comments: Vec<Comment>,
    /// After an error, a text that means what the Go tools take this one to mean.
    pub repaired: Option<String>,
    /// The events of anchored nodes, with their lines.
    tape: Vec<(Event<'a>, usize)>,
    anchors: HashMap<usize, Range<usize>>,
    open_anchors: usize,
    replay: Range<usize>,
    alias_line: usize,
    alias_bytes: usize,
    /// What the aliases of the call's earlier texts expanded to.
    earlier_alias_bytes: usize,
    account: Option<Account>,
    room: Reservation,
}

impl<'a> General<'a> {
    pub fn new(text: &'a str, options: ReadOptions) -> Self {
        let parser_options = granit_parser::options! {
            emit_comments: options.comments,
            max_buffered_comment_events: usize::MAX,
            bom_inside_document_as_content: true,
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            flow_nesting_limit: options.max_depth.saturating_add(1),
            block_nesting_limit: options.max_depth.saturating_add(1),
        };
        let account = Account::current();
        Self {
            text,
            parser: Parser::new_from_str_with_options(text, parser_options),
            options,
            has_separators: separators::occur_in(text),
            cursor: ItemCursor::new(text),
            open: Vec::new(),
            depth: 0,
            line: 1,
            comments: Vec::new(),
            repaired: None,
            tape: Vec::new(),
            anchors: HashMap::new(),
            open_anchors: 0,
            replay: 0..0,
            alias_line: 0,
            alias_bytes: 0,
            earlier_alias_bytes: account.as_ref().map_or(0, |account| account.expand(0)),
            account,
            room: Reservation::current(),
        }
    }

    /// Returns the next event.
    #[inline]
    pub fn read(&mut self) -> Result<Event<'a>, Error> {
        // Both double when they grow.
        let taped = self.tape.capacity() * size_of::<(Event, usize)>() + self.anchors.capacity() * ANCHOR_COST;
        self.room.cover_blocking(2 * taped).map_err(|refused| Error::at(self.line, refused.to_string()))?;
        let event = match self.replay.next() {
            Some(index) => self.repeat(index)?,
            None => self.parse()?,
        };
        match event {
            Event::Map | Event::Sequence if self.depth == self.options.max_depth => {
                return Err(Error::at(self.line, format!("the YAML nests more than {} levels deep", self.depth)));
            }
            Event::Map | Event::Sequence => self.depth += 1,
            Event::End => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Ok(event)
    }

    #[inline]
    fn parse(&mut self) -> Result<Event<'a>, Error> {
        loop {
            let Some(next) = self.parser.next_event() else { return Ok(Event::End) };
            let (raw, span) = next.inspect_err(|error| self.repaired = repair(self.text, error))?;
            match raw {
                Raw::Scalar { value, style, anchor_id, tag, .. } => {
                    self.place(&span);
                    if self.options.item_lines && !style.is_omitted() {
                        self.cursor.pass(span.end);
                    }
                    let value = if self.has_separators { unindent(value, style, &span) } else { value };
                    let event = Event::Scalar(self.resolve(value, style, tag.as_deref())?);
                    if anchor_id != 0 {
                        self.anchors.insert(anchor_id, self.tape.len()..self.tape.len() + 1);
                    }
                    if anchor_id != 0 || self.open_anchors > 0 {
                        self.tape.push((event.clone(), self.line));
                    }
                    return Ok(event);
                }
                Raw::MappingStart { anchor_id, .. } => return Ok(self.begin(None, anchor_id, &span)),
                Raw::SequenceStart { anchor_id, style, .. } => {
                    return Ok(self.begin(Some(matches!(style, StructureStyle::Flow)), anchor_id, &span));
                }
                Raw::MappingEnd { .. } | Raw::SequenceEnd { .. } => return Ok(self.end(&span)),
                Raw::Alias { anchor_id, .. } => return self.alias(anchor_id, &span),
                Raw::DocumentStart { explicit, .. } => {
                    self.line = span.start.line();
                    return Ok(Event::Document { explicit });
                }
                Raw::Comment { value, .. } if !self.follows_block_header(&span) => {
                    self.comments.push(Comment { line: span.start.line(), text: value.into() });
                }
                _ => {}
            }
        }
    }

    #[inline]
    fn place(&mut self, span: &Span) {
        self.line = match self.open.last() {
            Some(&Open { sequence: Some(flow), .. }) if self.options.item_lines => self.cursor.next_item(flow),
            _ => span.start.line(),
        };
    }

    #[inline]
    fn resolve(&self, text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Scalar<'a>, Error> {
        let text = if style.is_omitted() { Cow::Borrowed("") } else { text };
        match tag {
            None if !style.is_plain() => Ok(Scalar::Str(text)),
            None => match self.options.strict.then(|| scalar::strict_objection(&text)).flatten() {
                Some(objection) => Err(Error::at(self.line, format!("strict mode: {objection}"))),
                None => Ok(Scalar::plain(text)),
            },
            Some(tag) => {
                let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
                Scalar::tagged(&name, text).map_err(|message| Error::at(self.line, message))
            }
        }
    }

    fn begin(&mut self, sequence: Option<bool>, anchor: usize, span: &Span) -> Event<'a> {
        self.place(span);
        self.open.push(Open { sequence, anchor: (anchor, self.tape.len()) });
        self.open_anchors += usize::from(anchor != 0);
        self.record(if sequence.is_some() { Event::Sequence } else { Event::Map })
    }

    fn end(&mut self, span: &Span) -> Event<'a> {
        if self.options.item_lines && matches!(span.slice(self.text), Some("]" | "}")) {
            self.cursor.pass(span.end);
        }
        let event = self.record(Event::End);
        if let Some(Open { anchor: (anchor @ 1.., start), .. }) = self.open.pop() {
            self.anchors.insert(anchor, start..self.tape.len());
            self.open_anchors -= 1;
        }
        event
    }

    fn record(&mut self, event: Event<'a>) -> Event<'a> {
        if self.open_anchors > 0 {
            self.tape.push((event.clone(), self.line));
        }
        event
    }

    fn alias(&mut self, anchor: usize, span: &Span) -> Result<Event<'a>, Error> {
        self.place(span);
        self.cursor.pass(span.end);
        self.alias_line = self.line;
        let Some(events) = self.anchors.get(&anchor).cloned() else {
            return Err(Error::at(self.line, "an anchor's value contains an alias of itself"));
        };
        self.replay = events.start + 1..events.end;
        let first = self.charge(events.start)?;
        Ok(self.record(first))
    }

    fn repeat(&mut self, index: usize) -> Result<Event<'a>, Error> {
        self.line = self.tape[index].1;
        let event = self.charge(index)?;
        Ok(self.record(event))
    }

    fn charge(&mut self, index: usize) -> Result<Event<'a>, Error> {
        let event = &self.tape[index].0;
        self.alias_bytes += NODE_COST
            + match event {
                Event::Scalar(Scalar::Str(text)) => text.len(),
                Event::Scalar(Scalar::Binary(bytes)) => bytes.len(),
                _ => 0,
            };
        if self.earlier_alias_bytes + self.alias_bytes > self.options.max_alias_bytes {
            let limit = self.options.max_alias_bytes >> 20;
            let scope = if self.earlier_alias_bytes > 0 { ", with those that the step read before" } else { "" };
            let message = format!("aliases expand to more than {limit} MiB{scope}");
            self.account.iter().for_each(|account| account.refuse(message.clone()));
            return Err(Error::at(self.alias_line, message));
        }
        Ok(event.clone())
    }

    /// Whether the comment stands behind a `|` or `>` that begins a block scalar.
    fn follows_block_header(&self, comment: &Span) -> bool {
        let before = comment.start.byte_offset().and_then(|offset| self.text.get(..offset)).unwrap_or_default();
        let line = before.rsplit('\n').next().unwrap_or_default();
        let mut words = line.split_ascii_whitespace().rev();
        let header = words.next().map(|word| word.trim_end_matches(|c: char| matches!(c, '+' | '-' | '1'..='9')));
        matches!(header, Some("|" | ">"))
            && words.next().is_none_or(|word| word.ends_with([':', '-', '?']) || word.starts_with(['!', '&']))
    }
}

impl Drop for General<'_> {
    fn drop(&mut self) {
        // A repaired text is read again, and counts then.
        if let Some(account) = self.account.as_ref().filter(|_| self.repaired.is_none()) {
            account.expand(self.alias_bytes);
        }
    }
}

/// A scalar without the indentation that follows its line and paragraph separators.
fn unindent<'a>(value: Cow<'a, str>, style: ScalarStyle, span: &Span) -> Cow<'a, str> {
    match style {
        // Here they are written as escapes.
        ScalarStyle::DoubleQuoted { .. } => value,
        ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => {
            separators::unindent(&value, span.start.col()).into()
        }
        _ => separators::unindent(&value, usize::MAX).into(),
    }
}
