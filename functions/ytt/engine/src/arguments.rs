//! Checks on the optional arguments of annotations and modules.

use pkgfn_starlark::{Result, Value};

/// A bool that is false when it is left out.
pub fn flag(name: &str, value: Option<&Value>) -> Result<bool> {
    value.map_or(Ok(false), Value::expect_bool).map_err(|error| error.context(name))
}

pub fn function<'a>(name: &str, value: Option<&'a Value>) -> Result<Option<&'a Value>> {
    match value {
        Some(value) if !value.is_callable() => Err(value.mismatch("function").context(name)),
        _ => Ok(value),
    }
}
