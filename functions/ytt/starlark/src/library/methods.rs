//! Finds the methods of strings, lists, dicts and sets.

use super::{collections, strings};
use crate::{Args, Object, Result, Thread, Value, limits, native};

/// The methods of the type `T`, by name.
pub(super) type Table<T> = &'static [(&'static str, fn(&T, Args<'_>) -> Result<Value>)];

/// Evaluates `$body` with the table for the receiver's type and its contents, or else `$otherwise`.
macro_rules! with_table {
    ($receiver:expr, |$table:ident, $this:pat_param| $body:expr, $otherwise:expr) => {
        match $receiver {
            Value::Str($this) => with_table!($table = strings::METHODS, $body),
            Value::List($this) => with_table!($table = collections::LIST_METHODS, $body),
            Value::Dict($this) => with_table!($table = collections::DICT_METHODS, $body),
            Value::Set($this) => with_table!($table = collections::SET_METHODS, $body),
            _ => $otherwise,
        }
    };
    ($table:ident = $methods:expr, $body:expr) => {{
        let $table = $methods;
        $body
    }};
}

/// A method, to be called with the receiver that it was found for.
#[derive(Clone, Copy)]
pub(crate) struct Method {
    name: &'static str,
    at: usize,
}

impl Method {
    pub(crate) fn find(receiver: &Value, name: &str) -> Option<Self> {
        with_table!(
            receiver,
            |table, _| table.iter().position(|(known, _)| *known == name).map(|at| Self { name: table[at].0, at }),
            None
        )
    }

    pub(crate) fn names(receiver: &Value) -> Vec<&'static str> {
        with_table!(receiver, |table, _| table.iter().map(|(name, _)| *name).collect(), Vec::new())
    }

    pub(crate) fn call(self, receiver: &Value, args: Args<'_>) -> Result<Value> {
        limits::work(3)?;
        with_table!(receiver, |table, this| table[self.at].1(this, args), Err(receiver.mismatch("a receiver")))
            .map_err(|error| error.context(self.name))
    }

    pub(crate) fn bind(self, receiver: &Value) -> Value {
        Value::object(BoundMethod { method: self, receiver: receiver.clone() })
    }
}

/// A method as a value.
pub(crate) struct BoundMethod {
    method: Method,
    pub(crate) receiver: Value,
}

impl Object for BoundMethod {
    fn type_name(&self) -> &'static str {
        native::TYPE_NAME
    }

    fn repr(&self) -> Result<String> {
        Ok(format!("<built-in method {} of {} value>", self.method.name, self.receiver.type_name()))
    }

    fn is_hashable(&self) -> bool {
        true
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, _: &mut Thread, args: Args<'_>) -> Result<Value> {
        self.method.call(&self.receiver, args)
    }
}
