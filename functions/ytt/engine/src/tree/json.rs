//! Trees to and from `serde_json` values.

use pkgfn_starlark::{Error, Result, Value, limits};
use serde_json::Value as Json;

use super::{Item, Items, Node, Position};

impl Node {
    /// The tree for `json`, with every item at `position`.
    pub fn from_json(json: &Json, position: &Position) -> Result<Self> {
        let item = |key, value| Ok(Item::new(key, Self::from_json(value, position)?, position.clone()));
        Ok(match json {
            Json::Null => Self::Null,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(int), _) => Self::Int(int),
                (_, Some(int)) => Self::from_value(&Value::from(int), position)?,
                _ => Self::Float(number.as_f64().unwrap_or_default()),
            },
            Json::String(text) => text.as_str().into(),
            Json::Array(values) => {
                Self::List(Items::new(values.iter().map(|value| item(Self::Null, value)).collect::<Result<_>>()?)?)
            }
            Json::Object(map) => {
                let items = map.iter().map(|(key, value)| item(key.as_str().into(), value));
                Self::Map(Items::new(items.collect::<Result<_>>()?)?)
            }
        })
    }

    /// The tree as JSON, with its keys as strings. `bytes` counts what has been built so far.
    pub fn to_json(&self, bytes: &mut usize) -> Result<Json> {
        *bytes += size_of::<Json>() + if let Self::Str(text) = self { text.len() } else { 0 };
        limits::check_memory(*bytes)?;
        Ok(match self {
            Self::Null => Json::Null,
            Self::Bool(truth) => Json::Bool(*truth),
            Self::Int(int) => Json::from(*int),
            Self::WideInt(int) => Json::Number(int.to_string().parse().map_err(|_| Error::new("int out of range"))?),
            Self::Float(float) => Json::from(*float),
            Self::Str(text) => Json::String(text.to_text().into_owned()),
            Self::List(items) | Self::Documents(items) => {
                Json::Array(items.iter().map(|item| item.value.to_json(bytes)).collect::<Result<_>>()?)
            }
            Self::Map(items) => {
                let entry = |item: &Item| {
                    let key = item.key.to_string();
                    *bytes += key.len();
                    Ok((key, item.value.to_json(bytes)?))
                };
                Json::Object(items.iter().map(entry).collect::<Result<_>>()?)
            }
        })
    }
}
