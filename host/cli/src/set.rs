//! `--set` and `--set-string`, in Helm's grammar. Together they become one more file of values.

use std::ffi::OsStr;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use pkgfn_sdk::{Error, Result, ValuesFile};
use serde_json::{Map, Value};

use crate::key_path::{KeyPath, Letters, Part, read_until};

/// The file's name in errors. The helm function knows it too.
const FILE: &str = "--set";

/// One flag's `KEY=VALUE` pairs.
#[derive(Clone)]
pub struct Assignments(Vec<(KeyPath, Value)>);

/// Reads one flag. With a plain function clap would quote the argument, and so print a password into a CI log.
#[derive(Clone, Copy)]
pub enum SetParser {
    Typed,
    Strings,
}

impl TypedValueParser for SetParser {
    type Value = Assignments;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Assignments, clap::Error> {
        let flag = if matches!(self, Self::Typed) { "--set" } else { "--set-string" };
        let parsed = text.to_str().ok_or_else(|| "it is not UTF-8".to_owned()).and_then(|text| self.assignments(text));
        parsed.map_err(|cause| {
            clap::Error::raw(ErrorKind::ValueValidation, format!("{flag}: {cause}\n")).with_cmd(command)
        })
    }
}

impl SetParser {
    fn assignments(self, text: &str) -> Result<Assignments, String> {
        let (mut letters, mut all) = (text.chars().peekable(), Vec::<(KeyPath, Value)>::new());
        while letters.peek().is_some() {
            // What follows a comma may be the rest of a value, so it is not quoted.
            let explain = |cause: &str| match all.last() {
                Some((path, _)) => {
                    format!("after the value of `{path}`: {cause}\n  help: write a comma within a value as `\\,`")
                }
                None => cause.to_owned(),
            };
            let path = KeyPath::read(&mut letters, "=,").map_err(explain)?;
            if letters.next() != Some('=') {
                return Err(explain("expected KEY=VALUE, and found no `=`"));
            }
            let value = self.value(&mut letters);
            let value = value.ok_or_else(|| explain("a list has no closing `}`; write a plain `{` as `\\{`"))?;
            all.push((path, value));
            letters.next_if_eq(&',');
        }
        Ok(Assignments(all))
    }

    fn value(self, letters: &mut Letters<'_>) -> Option<Value> {
        if letters.next_if_eq(&'{').is_none() {
            return Some(self.scalar(read_until(letters, ",")));
        }
        let mut items = Vec::new();
        loop {
            items.push(self.scalar(read_until(letters, ",}")));
            if letters.next()? == '}' {
                return Some(items.into());
            }
        }
    }

    /// Helm knows no floats here, and leaves `007` as it is.
    fn scalar(self, text: String) -> Value {
        match text.to_ascii_lowercase().as_str() {
            _ if matches!(self, Self::Strings) => text.into(),
            "true" => true.into(),
            "false" => false.into(),
            "null" => Value::Null,
            digits if digits.starts_with('0') && digits != "0" => text.into(),
            digits => digits.parse::<i64>().map_or(Value::String(text), Value::from),
        }
    }
}

/// The file that these flags make, if there are any. An index edits a list of `earlier`, the merged `--values`.
pub fn file<'a>(flags: impl Iterator<Item = &'a Assignments>, earlier: &Value) -> Result<Option<ValuesFile>> {
    let mut values = None;
    for (path, value) in flags.flat_map(|flag| &flag.0) {
        assign(&mut values, Some(earlier), &path.0, value).map_err(|needed| {
            Error::new(format!("--set: `{path}` needs a {needed} where an earlier value is something else"))
        })?;
    }
    Ok(values.map(|values| ValuesFile { name: FILE.into(), data: pkgfn_yaml::json::emit(&values).into() }))
}

/// `slot` is what the flags have set so far. The error is what the path needs, and did not find.
fn assign(slot: &mut Option<Value>, earlier: Option<&Value>, path: &[Part], value: &Value) -> Result<(), &'static str> {
    let Some((part, rest)) = path.split_first() else {
        *slot = Some(value.clone());
        return Ok(());
    };
    *slot = Some(match (part, slot.take(), earlier) {
        (Part::Key(_), None, Some(other)) if !other.is_object() && !other.is_null() => return Err("map"),
        (Part::Key(key), own, _) => {
            let mut fields = match own {
                Some(Value::Object(fields)) => fields,
                None | Some(Value::Null) => Map::new(),
                Some(_) => return Err("map"),
            };
            let mut field = fields.get_mut(key).map(Value::take);
            assign(&mut field, earlier.and_then(|earlier| earlier.get(key)), rest, value)?;
            fields.insert(key.clone(), field.unwrap_or_default());
            fields.into()
        }
        (Part::Index(index), own, _) => {
            // Lists do not merge, so the file must have the whole of one.
            let mut items = match own.or_else(|| earlier.cloned()) {
                Some(Value::Array(items)) => items,
                None | Some(Value::Null) => Vec::new(),
                Some(_) => return Err("list"),
            };
            items.resize(items.len().max(index + 1), Value::Null);
            // In a list, Helm lets a map take the place of anything.
            let wants_map = matches!(rest.first(), Some(Part::Key(_)));
            let mut item = Some(items[*index].take()).filter(|item| item.is_object() || !wants_map);
            assign(&mut item, None, rest, value)?;
            items[*index] = item.unwrap_or_default();
            items.into()
        }
    });
    Ok(())
}
