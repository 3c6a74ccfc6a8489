//! Structs: immutable records such as `data.values`.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use pkgfn_starlark::limits::Charge;
use pkgfn_starlark::{Iter, Object, Result, Str, Value};

/// A struct's fields, in order.
pub type Fields = IndexMap<Str, Value, RandomState>;

/// A record whose fields are read as `s.name` or `s["name"]`.
pub struct Struct {
    fields: Fields,
    _charge: Charge,
}

impl Struct {
    pub fn new(fields: Fields) -> Self {
        Self { _charge: Charge::new(fields.capacity() * 3 * size_of::<Value>()), fields }
    }

    pub fn fields(&self) -> &Fields {
        &self.fields
    }
}

impl Object for Struct {
    fn type_name(&self) -> &'static str {
        "struct"
    }

    fn repr(&self) -> Result<String> {
        Ok("struct(...)".into())
    }

    fn length(&self) -> Option<usize> {
        Some(self.fields.len())
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn attr(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.fields.get(name.as_bytes()).cloned())
    }

    fn attr_names(&self) -> Vec<String> {
        self.fields.keys().map(Str::to_string).collect()
    }

    fn get(&self, key: &Value) -> Result<Option<Value>> {
        Ok(self.fields.get(key.expect_str()?).cloned())
    }

    fn iterate(&self) -> Result<Option<Iter>> {
        Ok(Some(Iter::new(self.fields.keys().cloned().map(Value::Str).collect::<Vec<_>>())))
    }

    fn entries(&self) -> Result<Option<Vec<(Value, Value)>>> {
        Ok(Some(self.fields.iter().map(|(name, value)| (name.clone().into(), value.clone())).collect()))
    }
}
