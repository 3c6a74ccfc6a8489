//! YAML to and from `serde_json` values, as Kubernetes tools convert between them.

use std::borrow::Cow;

use serde_json::{Map, Number, Value};

use crate::footprint::Footprint;
pub use crate::go_json::go_json;
use crate::key_order::sort_naturally;
pub use crate::located::{Located, parse_located};
use crate::{Emitter, Error, Event, ReadOptions, Reader, Scalar, decode, format_float, read};

/// Reads every document that is not empty or null. Keys become strings, and of two equal keys the later wins.
pub fn parse_all(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    read(&whole_lines(bytes)?, ReadOptions::default(), |reader| {
        let mut builder = Builder::new(reader, ());
        let documents = std::iter::from_fn(|| builder.document().transpose()).collect::<Result<_, _>>()?;
        builder.finish();
        Ok(documents)
    })
}

/// Like [`parse_all`], for a stream that is too large to have whole. Each document goes through `document` as soon as it
/// is built, and before that each element of its top-level `items` goes through `item`. Both may be called again from
/// the start. What `document` returns is not counted against the call's memory.
pub fn parse_each<T>(
    bytes: &[u8],
    mut item: impl FnMut(Value) -> Value,
    mut document: impl FnMut(Value) -> T,
) -> Result<Vec<T>, Error> {
    read(&whole_lines(bytes)?, ReadOptions::default(), |reader| {
        let mut builder = Builder { each_item: Some(&mut item), ..Builder::new(reader, ()) };
        let mut documents = Vec::new();
        while let Some(value) = builder.document()? {
            documents.push(document(value));
            builder.footprint.bytes = 0;
        }
        Ok(documents)
    })
}

/// The text, with the last line ended as Kubernetes tools end it. That shows only in a `|` or `>` scalar.
pub(crate) fn whole_lines(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let mut text = decode(bytes)?;
    if !text.ends_with(['\n', '\u{2028}', '\u{2029}']) && text.contains('\n') && text.contains(['|', '>']) {
        text.to_mut().push('\n');
    }
    Ok(text)
}

/// Is told where each node of a document is.
pub(crate) trait Observer {
    /// The builder descends to the key or index that `step` names, at `line`.
    fn enter(&mut self, _step: &dyn std::fmt::Display, _line: usize) -> Result<(), Error> {
        Ok(())
    }
    fn leave(&mut self) {}
    /// A document's root is at `line`.
    fn root(&mut self, _line: usize) {}
}

impl Observer for () {}

pub(crate) struct Builder<'r, 'a, O> {
    reader: &'r mut Reader<'a>,
    pub observer: O,
    /// The members of all open collections, so that each gets one allocation of the right size.
    items: Vec<Value>,
    entries: Vec<(String, Value)>,
    footprint: Footprint,
    each_item: Option<&'r mut dyn FnMut(Value) -> Value>,
}

impl<'r, 'a, O: Observer> Builder<'r, 'a, O> {
    pub fn new(reader: &'r mut Reader<'a>, observer: O) -> Self {
        Self { reader, observer, items: Vec::new(), entries: Vec::new(), footprint: Footprint::new(), each_item: None }
    }

    /// Counts the documents against the call until it ends.
    pub fn finish(self) {
        self.footprint.keep();
    }

    #[inline]
    fn read(&mut self) -> Result<Event<'a>, Error> {
        let event = self.reader.read()?;
        let open = 2 * (size_of_val(self.items.as_slice()) + size_of_val(self.entries.as_slice()));
        self.footprint.add(&event, open).map_err(|refused| Error::at(self.reader.line(), refused.to_string()))?;
        Ok(event)
    }

    pub fn document(&mut self) -> Result<Option<Value>, Error> {
        while self.read()? != Event::End {
            let event = self.read()?;
            self.observer.root(self.reader.line());
            match self.node(event)? {
                Value::Null => {}
                value => return Ok(Some(value)),
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>) -> Result<Value, Error> {
        match event {
            Event::Scalar(scalar) => self.scalar(scalar),
            Event::Map => self.map(),
            _ => self.sequence(),
        }
    }

    fn child(&mut self, step: &dyn std::fmt::Display, line: usize, event: Event<'a>) -> Result<Value, Error> {
        self.observer.enter(step, line)?;
        let value = self.node(event)?;
        self.observer.leave();
        Ok(value)
    }

    fn sequence(&mut self) -> Result<Value, Error> {
        let start = self.items.len();
        loop {
            match self.read()? {
                Event::End => return Ok(Value::Array(self.items.drain(start..).collect())),
                event => {
                    let item = self.child(&(self.items.len() - start), self.reader.line(), event)?;
                    self.items.push(item);
                }
            }
        }
    }

    /// A sequence whose items are each replaced by what `each_item` makes of them.
    fn replaced_items(&mut self) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            let before = self.footprint.bytes;
            let item = match self.read()? {
                Event::End => return Ok(Value::Array(items)),
                event => self.node(event)?,
            };
            let item = if let Some(each_item) = &mut self.each_item { each_item(item) } else { item };
            if !item.is_object() && !item.is_array() {
                self.footprint.bytes = before + 2 * size_of::<Value>() + item.as_str().map_or(0, str::len);
            }
            items.push(item);
        }
    }

    fn map(&mut self) -> Result<Value, Error> {
        let start = self.entries.len();
        loop {
            let key = match self.read()? {
                Event::End => return Ok(Value::Object(self.entries.drain(start..).collect())),
                Event::Scalar(Scalar::Merge) => None,
                Event::Scalar(scalar) => Some(key_text(scalar)),
                _ => return Err(Error::at(self.reader.line(), "a map or a list cannot be a key")),
            };
            let line = self.reader.line();
            let may_replace = self.each_item.is_some() && self.footprint.depth == 1 && key.as_deref() == Some("items");
            let value = match self.read()? {
                Event::Sequence if may_replace => self.replaced_items()?,
                event => self.child(&key.as_deref().unwrap_or("<<"), line, event)?,
            };
            match key {
                Some(key) => self.entries.push((key, value)),
                None => self.entries.extend(merged(value, line)?),
            }
        }
    }

    fn scalar(&self, scalar: Scalar<'_>) -> Result<Value, Error> {
        let number = match scalar {
            Scalar::Null => return Ok(Value::Null),
            Scalar::Bool(value) => return Ok(Value::Bool(value)),
            Scalar::Int(value) => Some(value.into()),
            Scalar::WideInt(digits) => digits.parse().ok(),
            Scalar::Float(value) => Number::from_f64(value),
            text => return Ok(Value::String(key_text(text))),
        };
        number.map(Value::Number).ok_or_else(|| Error::at(self.reader.line(), "JSON cannot hold .inf or .nan"))
    }
}

#[inline]
fn key_text(scalar: Scalar<'_>) -> String {
    match scalar {
        Scalar::Str(text) => text.into_owned(),
        Scalar::Null => "null".into(),
        Scalar::Bool(value) => value.to_string(),
        Scalar::Int(value) => value.to_string(),
        Scalar::WideInt(digits) => digits,
        // Kubernetes keeps only the digits of a 32-bit float.
        Scalar::Float(value) => match value as f32 {
            f32::INFINITY => ".inf".into(),
            f32::NEG_INFINITY => "-.inf".into(),
            short if short.is_nan() => ".nan".into(),
            short => format_float(short.to_string().parse().unwrap_or(value)),
        },
        Scalar::Binary(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Scalar::Merge => "<<".into(),
    }
}

/// The entries that a merge key brings. In a list, earlier maps win.
fn merged(value: Value, line: usize) -> Result<Map<String, Value>, Error> {
    let sources = match value {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    let mut all = Map::new();
    for source in sources {
        let Value::Object(source) = source else {
            return Err(Error::at(line, "the value of `<<` must be a map or a list of maps"));
        };
        for (key, value) in source {
            all.entry(key).or_insert(value);
        }
    }
    Ok(all)
}

/// How [`emit_with`] lays a document out.
#[derive(Debug, Clone, Copy, Default)]
pub struct EmitOptions {
    /// Fold long scalars at the first space past this column. Go's yaml.v2 uses 80; ytt never folds.
    pub width: Option<usize>,
    /// Print keys in [`natural_order`](crate::natural_order) in place of their own.
    pub sort_keys: bool,
}

/// The elements of `list`, or none if it is not a list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The name of a value's type, as JSON Schema has it.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Writes one document as ytt prints it, without `---`.
pub fn emit(value: &Value) -> String {
    emit_with(value, &EmitOptions::default())
}

/// Writes documents as ytt prints them, with `---` between them.
pub fn emit_all(documents: &[Value]) -> String {
    let mut emitter = Emitter::new(None);
    for (index, document) in documents.iter().enumerate() {
        if index > 0 {
            emitter.separator();
        }
        write(&mut emitter, document, false);
    }
    emitter.finish()
}

/// Writes one document, without `---`.
pub fn emit_with(value: &Value, options: &EmitOptions) -> String {
    let mut emitter = Emitter::new(options.width);
    write(&mut emitter, value, options.sort_keys);
    emitter.finish()
}

fn write(emitter: &mut Emitter, value: &Value, sort_keys: bool) {
    match value {
        Value::Null => emitter.null(),
        Value::Bool(value) => emitter.bool(*value),
        Value::Number(number) if number.is_f64() => emitter.float(number.as_f64().unwrap_or_default()),
        Value::Number(number) => emitter.int(number),
        Value::String(text) => emitter.str(text),
        Value::Array(items) => {
            emitter.begin_sequence();
            items.iter().for_each(|item| write(emitter, item, sort_keys));
            emitter.end();
        }
        Value::Object(map) => {
            emitter.begin_map();
            let entries = map.iter().map(|(key, value)| (key.as_str(), value));
            let entry = |(key, value)| {
                emitter.str(key);
                write(emitter, value, sort_keys);
            };
            if sort_keys && !map.keys().is_sorted_by(|a, b| crate::natural_order(a, b).is_le()) {
                let mut entries: Vec<_> = entries.collect();
                sort_naturally(&mut entries);
                entries.into_iter().for_each(entry);
            } else {
                entries.for_each(entry);
            }
            emitter.end();
        }
    }
}
