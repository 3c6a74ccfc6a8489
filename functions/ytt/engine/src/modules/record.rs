//! Values such as URLs and addresses, which read like structs but have a type of their own and no YAML form.

use pkgfn_starlark::{Iter, Object, Result, Value};

use crate::structure::Struct;

struct Record {
    type_name: &'static str,
    members: Struct,
}

/// A value of the type `type_name`, which starts with `@ytt:`.
pub fn record<const N: usize>(type_name: &'static str, members: [(&str, Value); N]) -> Value {
    let members = Struct::new(members.into_iter().map(|(name, value)| (name.into(), value)).collect());
    Value::object(Record { type_name, members })
}

/// A method without parameters.
pub fn getter(name: &'static str, get: impl Fn() -> Value + 'static) -> Value {
    Value::closure(name, move |_, args| args.exactly().map(|[]| get()))
}

/// A method without parameters whose result is known already.
pub fn constant(name: &'static str, value: impl Into<Value>) -> Value {
    let value = value.into();
    getter(name, move || value.clone())
}

impl Object for Record {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn repr(&self) -> Result<String> {
        self.members.repr()
    }

    fn length(&self) -> Option<usize> {
        self.members.length()
    }

    fn attr(&self, name: &str) -> Result<Option<Value>> {
        self.members.attr(name)
    }

    fn attr_names(&self) -> Vec<String> {
        self.members.attr_names()
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn get(&self, key: &Value) -> Result<Option<Value>> {
        self.members.get(key)
    }

    fn entries(&self) -> Result<Option<Vec<(Value, Value)>>> {
        self.members.entries()
    }

    fn iterate(&self) -> Result<Option<Iter>> {
        self.members.iterate()
    }
}
