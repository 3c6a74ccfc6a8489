//! Attributes, indexes and slices.

use crate::library::{Method, Range};
use crate::{Error, Result, Value, bail};

impl Value {
    /// The field or method called `name`, if there is one.
    pub fn attr(&self, name: &str) -> Result<Option<Value>> {
        match self {
            Self::Object(object) => object.attr(name),
            _ => Ok(Method::find(self, name).map(|method| method.bind(self))),
        }
    }

    /// The names of its fields and methods.
    pub fn attr_names(&self) -> Vec<String> {
        match self {
            Self::Object(object) => object.attr_names(),
            _ => Method::names(self).into_iter().map(String::from).collect(),
        }
    }
}

pub(crate) fn attribute(object: &Value, name: &str) -> Result<Value> {
    object.attr(name)?.ok_or_else(|| {
        Error::new(format!("{} has no .{name} field or method", object.type_name())).suggest(name, object.attr_names())
    })
}

pub(crate) fn set_attribute(object: &Value, name: &str, value: Value) -> Result<()> {
    match object {
        Value::Object(object) => object.set_attr(name, value),
        _ => bail!("can't assign to .{name} field of {}", object.type_name()),
    }
}

/// Checks an index into a `kind` of sequence, counting a negative one from the end.
pub(crate) fn position(kind: &str, length: usize, index: &Value) -> Result<usize> {
    let index = index.expect_i32().map_err(|error| error.context(format_args!("{kind} index")))?;
    match usize::try_from(from_end(index, length)) {
        Ok(at) if at < length => Ok(at),
        _ if length == 0 => bail!("index {index} out of range: empty {kind}"),
        _ => bail!("{kind} index {index} out of range [-{length}:{}]", length - 1),
    }
}

fn from_end(index: i64, length: usize) -> i64 {
    if index < 0 { index + length as i64 } else { index }
}

pub(crate) fn index(object: &Value, key: &Value) -> Result<Value> {
    let found = match object {
        Value::Str(text) => return position("string", text.len(), key).map(|at| text[at..=at].into()),
        Value::List(list) => return position("list", list.len(), key).map(|at| list.items()[at].clone()),
        Value::Tuple(items) => return position("tuple", items.len(), key).map(|at| items[at].clone()),
        Value::Dict(dict) => dict.get(key)?,
        Value::Object(object) => object.get(key)?,
        _ => bail!("unhandled index operation {}[{}]", object.type_name(), key.type_name()),
    };
    found.ok_or_else(|| Error::new(format!("key {} not in {}", key.brief(), object.type_name())))
}

pub(crate) fn set_index(object: &Value, key: &Value, value: Value) -> Result<()> {
    match object {
        Value::List(list) => list.set(position("list", list.len(), key)?, value),
        Value::Dict(dict) => dict.insert(key.clone(), value).map(drop),
        Value::Object(object) => object.set(key, value),
        _ => bail!("{} value does not support item assignment", object.type_name()),
    }
}

fn bound(which: &str, index: Option<&Value>, length: usize) -> Result<Option<i64>> {
    let index = index.filter(|index| !index.is_none()).map(Value::expect_i32).transpose();
    Ok(index.map_err(|error| error.context(format_args!("invalid {which} index")))?.map(|at| from_end(at, length)))
}

/// The positions that `[start:end]` covers in a sequence of `length`.
pub(crate) fn span(length: usize, start: Option<&Value>, end: Option<&Value>) -> Result<std::ops::Range<usize>> {
    let within = |at: i64| at.clamp(0, length as i64) as usize;
    let start = bound("start", start, length)?.map_or(0, within);
    Ok(start..bound("end", end, length)?.map_or(length, within).max(start))
}

pub(crate) fn slice(object: &Value, start: &Value, end: &Value, step: &Value) -> Result<Value> {
    let positions = |length: usize| match if step.is_none() { Ok(1) } else { step.expect_i32() } {
        Err(_) => bail!("got {} for slice step, want int", step.type_name()),
        Ok(0) => bail!("zero is not a valid slice step"),
        Ok(step @ 1..) => {
            span(length, Some(start), Some(end)).map(|span| Range::new(span.start as i64, span.end as i64, step))
        }
        Ok(step) => {
            let last = length as i64 - 1;
            let start = bound("start", Some(start), length)?.map_or(last, |at| at.min(last));
            let end = bound("end", Some(end), length)?.map_or(-1, |at| at.max(-1));
            Ok(Range::new(start.max(end), end, step))
        }
    };
    match object {
        Value::Str(text) if step.is_none() => Ok(text[span(text.len(), Some(start), Some(end))?].into()),
        Value::Str(text) => positions(text.len())?.pick(text).map(Value::from),
        Value::List(list) => positions(list.len())?.pick(&list.items()).map(Value::list),
        Value::Tuple(items) => positions(items.len())?.pick(items).map(Value::tuple),
        _ => match object.downcast::<Range>() {
            Some(range) => range.slice(positions(range.count())?).map(Value::object),
            None => bail!("invalid slice operand {}", object.type_name()),
        },
    }
}
