//! Options that are written as text and parsed: field paths, patterns and lengths of time.

use std::fmt;

use jiff::SignedDuration;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct FieldPath {
    written: String,
    keys: Vec<String>,
}

impl FieldPath {
    /// The field as text: a scalar as it reads, a map or a list as JSON with sorted keys. Null counts as missing.
    pub fn read(&self, object: &Value) -> Option<String> {
        let field = self.keys.iter().try_fold(object, |value, key| match value {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => value.get(key),
        });
        match field?.clone() {
            Value::Null => None,
            Value::String(text) => Some(text),
            mut other => {
                other.sort_all_objects();
                Some(other.to_string())
            }
        }
    }
}

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let keys = split(&written).filter(|keys| !keys.is_empty());
        let keys = keys.ok_or_else(|| format!("`{written}` is not a field path, such as `a.b[0]['c.d']`"))?;
        Ok(Self { written, keys })
    }
}

fn split(mut rest: &str) -> Option<Vec<String>> {
    let mut keys = Vec::new();
    while !rest.is_empty() {
        let key;
        (key, rest) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']")?
        } else if let Some(index) = rest.strip_prefix('[') {
            index.split_once(']').filter(|(index, _)| index.parse::<usize>().is_ok())?
        } else {
            let name = rest.strip_prefix('.').or(keys.is_empty().then_some(rest))?;
            let (name, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            (!name.is_empty() && !name.contains([']', '{', '}', '*', '\\'])).then_some((name, after))?
        };
        keys.push(key.to_owned());
    }
    Some(keys)
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Pattern(Regex);

impl Pattern {
    /// The first group of the first match, or all of the match where the pattern has no group.
    pub fn pick<'a>(&self, text: &'a str) -> Option<&'a str> {
        let group = usize::from(self.0.captures_len() > 1);
        Some(self.0.captures(text)?.get(group)?.as_str())
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(written: String) -> Result<Self, regex::Error> {
        RegexBuilder::new(&written).size_limit(1 << 20).build().map(Self)
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Timeout(pub SignedDuration);

impl TryFrom<String> for Timeout {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let parsed = written.parse().ok().filter(SignedDuration::is_positive);
        parsed.map(Self).ok_or_else(|| format!("`{written}` is not a length of time, such as `30s`, `5m` or `1h30m`"))
    }
}
