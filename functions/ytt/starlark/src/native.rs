//! Functions and modules written in Rust.

use crate::{Args, Error, Object, Result, Thread, Value};

pub(crate) const TYPE_NAME: &str = "builtin_function_or_method";

/// A native function without state, made to live in a `static` table. See also [`Value::closure`].
#[derive(Debug)]
pub struct Builtin {
    /// Its full name, such as `json.encode`. The errors it returns are prefixed with this.
    pub name: &'static str,
    function: fn(&mut Thread, Args<'_>) -> Result<Value>,
}

impl Builtin {
    /// A function called `name`.
    pub const fn new(name: &'static str, function: fn(&mut Thread, Args<'_>) -> Result<Value>) -> Self {
        Self { name, function }
    }

    pub(crate) fn call(&self, thread: &mut Thread, args: Args<'_>) -> Result<Value> {
        (self.function)(thread, args).map_err(|error| blame(self.name, error))
    }

    fn member_name(&self) -> &'static str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

/// Names the native function that failed, unless it only passes on an error from code that it called.
pub(crate) fn blame(name: &str, error: Error) -> Error {
    if error.frames().is_empty() { error.context(name) } else { error }
}

struct Closure<F> {
    name: &'static str,
    function: F,
}

impl Value {
    /// A native function with state. The errors it returns are prefixed with `name`.
    pub fn closure(name: &'static str, function: impl Fn(&mut Thread, Args<'_>) -> Result<Value> + 'static) -> Self {
        Self::object(Closure { name, function })
    }
}

impl<F: Fn(&mut Thread, Args<'_>) -> Result<Value> + 'static> Object for Closure<F> {
    fn type_name(&self) -> &'static str {
        TYPE_NAME
    }

    fn repr(&self) -> Result<String> {
        Ok(format!("<built-in function {}>", self.name))
    }

    fn is_hashable(&self) -> bool {
        true
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, thread: &mut Thread, args: Args<'_>) -> Result<Value> {
        (self.function)(thread, args).map_err(|error| blame(self.name, error))
    }
}

/// A named group of functions and other values, such as `json`.
#[derive(Debug)]
pub struct Module {
    name: &'static str,
    functions: &'static [Builtin],
    values: Vec<(&'static str, Value)>,
}

impl Module {
    /// A module of `functions`, each known by the part of its name after the last dot.
    pub fn new(name: &'static str, functions: &'static [Builtin]) -> Self {
        Self { name, functions, values: Vec::new() }
    }

    /// Adds a member.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: Value) -> Self {
        self.values.push((name, value));
        self
    }
}

impl Object for Module {
    fn type_name(&self) -> &'static str {
        "module"
    }

    fn repr(&self) -> Result<String> {
        Ok(format!("<module {:?}>", self.name))
    }

    fn attr(&self, name: &str) -> Result<Option<Value>> {
        let value = self.values.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        Ok(value.or_else(|| self.functions.iter().find(|it| it.member_name() == name).map(Value::Builtin)))
    }

    fn attr_names(&self) -> Vec<String> {
        let functions = self.functions.iter().map(Builtin::member_name);
        functions.chain(self.values.iter().map(|(name, _)| *name)).map(String::from).collect()
    }
}
