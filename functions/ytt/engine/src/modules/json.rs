//! `@ytt:json`, whose text is that of Go's `encoding/json`.

use std::borrow::Cow;
use std::sync::LazyLock;

use pkgfn_starlark::text::{self, Buffer};
use pkgfn_starlark::{Args, Builtin, Error, Module, Result, Str, Thread, Value, bail, limits};
use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::assert::Reworded;
use super::codec::{charge_parser, indentation, sorted_dict, sorted_entries, text_argument};
use crate::tree::{Node, Position};

static FUNCTIONS: [Builtin; 2] = [Builtin::new("json.encode", encode), Builtin::new("json.decode", decode)];

pub fn module() -> Value {
    Module::new("json", &FUNCTIONS).into()
}

fn encode(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let ([value], [indent, escape_html]) = (args.exactly()?, args.keywords(["indent", "escape_html"])?);
    let escape_html = escape_html.map_or(Ok(true), Value::expect_bool)?;
    let mut writer = Writer { out: Buffer::default(), indent: indentation(indent)?, escape_html };
    writer.node(&Node::from_value(value, &Position::default())?, 0)?;
    Ok(Value::Str(writer.out.into()))
}

/// A tree on one line.
pub fn text(node: &Node) -> Result<Str> {
    let mut writer = Writer { out: Buffer::default(), indent: b"", escape_html: true };
    writer.node(node, 0).map(|()| writer.out.into())
}

struct Writer {
    out: Buffer,
    indent: &'static [u8],
    escape_html: bool,
}

impl Writer {
    fn node(&mut self, node: &Node, depth: usize) -> Result<()> {
        match node {
            Node::Null | Node::Bool(_) | Node::Int(_) | Node::WideInt(_) => self.out.push(node.to_string().as_bytes()),
            Node::Float(float) => self.out.push(number(*float)?.as_bytes()),
            Node::Str(string) => self.string(string),
            Node::List(items) => self.items(*b"[]", items, depth, |writer, item| writer.node(&item.value, depth + 1)),
            Node::Map(items) => self.items(*b"{}", &sorted_entries(items)?, depth, |writer, (key, value)| {
                writer.string(key)?;
                writer.out.push(if writer.indent.is_empty() { b":" } else { b": " })?;
                writer.node(value, depth + 1)
            }),
            Node::Documents(_) => bail!("a document set cannot be written as JSON"),
        }
    }

    fn items<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: &[T],
        depth: usize,
        write: impl Fn(&mut Self, &T) -> Result<()>,
    ) -> Result<()> {
        self.out.push(&[open])?;
        for (at, item) in items.iter().enumerate() {
            self.new_line(depth + 1)?;
            write(self, item)?;
            if at + 1 < items.len() { self.out.push(b",") } else { self.new_line(depth) }?;
        }
        self.out.push(&[close])
    }

    fn new_line(&mut self, depth: usize) -> Result<()> {
        if self.indent.is_empty() {
            return Ok(());
        }
        self.out.push(b"\n")?;
        (0..depth).try_for_each(|_| self.out.push(self.indent))
    }

    fn string(&mut self, string: &[u8]) -> Result<()> {
        limits::work(string.len() / 8)?;
        self.out.push(b"\"")?;
        let (mut written, mut end) = (0, 0);
        for (c, width) in text::chars(string) {
            end += width;
            let escape = match c {
                '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
                '\x08' => r"\b".into(),
                '\x0c' => r"\f".into(),
                '<' | '>' | '&' if !self.escape_html => continue,
                char::REPLACEMENT_CHARACTER if width > 1 => continue,
                ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' | char::REPLACEMENT_CHARACTER => {
                    format!(r"\u{:04x}", u32::from(c))
                }
                _ => continue,
            };
            self.out.push(&string[written..end - width])?;
            self.out.push(escape.as_bytes())?;
            written = end;
        }
        self.out.push(&string[written..])?;
        self.out.push(b"\"")
    }
}

/// A float as JavaScript prints it.
fn number(float: f64) -> Result<String> {
    limits::work(8)?;
    match float.abs() {
        0.0 | 1e-6..1e21 => Ok(text::format_float(float, b'f', None)),
        ..f64::INFINITY => Ok(text::format_float(float, b'e', None).replace("e-0", "e-")),
        _ => bail!("JSON has no form for {}", text::format_float(float, b'g', None)),
    }
}

fn decode(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let bytes = text_argument(args, 8)?;
    charge_parser(bytes, structure(bytes))?;
    let text: Cow<str> = bytes.as_str().map_or_else(|| text::chars(bytes).map(|(c, _)| c).collect(), Cow::Borrowed);
    let json = serde_json::from_str(&text).or_else(|_| serde_json::from_str(&without_lone_surrogates(&text)));
    value(json.map_err(|error| syntax_error(&text, &error))?)
}

/// About the most that `serde_json` takes for the text's arrays, objects and their members.
fn structure(text: &[u8]) -> usize {
    let (mut in_string, mut escaped) = (false, false);
    let cost = |byte: &u8| {
        let is_literal = escaped;
        escaped = in_string && !is_literal && *byte == b'\\';
        in_string ^= !is_literal && *byte == b'"';
        match byte {
            b'[' | b'{' if !in_string => 5 * size_of::<Json>(),
            b',' | b':' if !in_string => 2 * size_of::<Json>(),
            _ => 0,
        }
    };
    text.iter().map(cost).sum()
}

/// The error, with Go's wording of the common mistakes for `assert.try_to`.
fn syntax_error(text: &str, error: &serde_json::Error) -> Error {
    let shown = error.to_string();
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let found = line[line.floor_char_boundary(error.column().saturating_sub(1))..].chars().next().unwrap_or('\n');
    let found = if found == '"' { found.to_string() } else { found.escape_debug().to_string() };
    let situation = match shown.split(" at line ").next().unwrap_or_default() {
        _ if error.is_eof() => return Reworded::error(shown, "unexpected end of JSON input".into()),
        "expected value" => "looking for beginning of value",
        "key must be a string" => "looking for beginning of object key string",
        "expected `:`" => "after object key",
        "expected `,` or `}`" => "after object key:value pair",
        "expected `,` or `]`" => "after array element",
        "trailing characters" => "after top-level value",
        _ => return Error::new(shown),
    };
    Reworded::error(shown, format!("invalid character '{found}' {situation}"))
}

/// Go reads half of a surrogate pair as U+FFFD, where `serde_json` fails.
fn without_lone_surrogates(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\u(?i-u:d[89ab]\w\w)\\u(?i-u:d[c-f]\w\w)|(\\u(?i-u:d[89a-f][0-9a-f]{2}))|\\.")
            .expect("it is valid")
    });
    ESCAPE.replace_all(text, |found: &Captures| found.get(1).map_or(&found[0], |_| r"\ufffd").to_owned()).into()
}

fn value(json: Json) -> Result<Value> {
    Ok(match json {
        Json::Null => Value::None,
        Json::Bool(truth) => truth.into(),
        // ytt reads every number as a float.
        Json::Number(number) => number.as_f64().unwrap_or_default().into(),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::list(items.into_iter().map(value).collect::<Result<_>>()?),
        Json::Object(entries) => sorted_dict(entries, value)?,
    })
}
