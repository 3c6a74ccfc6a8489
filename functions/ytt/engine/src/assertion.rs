//! The ready-made checks of `@ytt:assert`, which validations also take as keyword arguments.
//!
//! The messages are ytt's, because `assert.try_to` can put them in the output.

use std::cmp::Ordering;

use pkgfn_starlark::{Args, Error, Object, Result, Thread, Value, bail, limits};

use crate::modules::yaml::as_data;

/// A function of one value that returns `True` or fails.
pub enum Check {
    MinLength(i64),
    MaxLength(i64),
    Min(Value),
    Max(Value),
    NotNull,
    /// Among the given keys, or else among all.
    OneNotNull(Option<Value>),
    OneOf(Value),
}

impl Check {
    /// The names that [`Check::named`] knows.
    pub const NAMES: [&str; 6] = ["min_len", "max_len", "min", "max", "one_not_null", "one_of"];

    pub fn named(name: &str, argument: &Value) -> Result<Self> {
        let wrong = |wanted| Error::new(format!("expected {wanted}, but was a '{}'", argument.type_name()));
        let length = || match argument.expect_number() {
            Ok(number) => Ok(number as i64),
            Err(_) => bail!("expected value to be an number, but was {}", argument.type_name()),
        };
        let sequence = |wanted| match argument.length() {
            Some(_) if !matches!(argument, Value::Str(_)) => Ok(argument.clone()),
            _ => Err(wrong(wanted)),
        };
        Ok(match (name, argument) {
            ("min_len", _) => Self::MinLength(length()?),
            ("max_len", _) => Self::MaxLength(length()?),
            ("min", _) => Self::Min(argument.clone()),
            ("max", _) => Self::Max(argument.clone()),
            ("one_not_null", Value::Bool(true)) => Self::OneNotNull(None),
            ("one_not_null", Value::Bool(false)) => bail!("one_not_null() cannot be False"),
            ("one_not_null", _) => Self::OneNotNull(Some(sequence("a sequence of keys")?)),
            _ => Self::OneOf(sequence("a sequence")?),
        })
    }

    /// What a value must be to pass.
    pub fn describe(&self) -> Result<String> {
        Ok(match self {
            Self::MinLength(least) => format!("length >= {least}"),
            Self::MaxLength(most) => format!("length <= {most}"),
            Self::Min(least) => format!("a value >= {}", least.repr()?),
            Self::Max(most) => format!("a value <= {}", most.repr()?),
            Self::NotNull => "not null".into(),
            Self::OneNotNull(None) => "exactly one of all children to be not null".into(),
            Self::OneNotNull(Some(keys)) => format!("exactly one of {} to be not null", keys.repr()?),
            Self::OneOf(allowed) => format!("one of {}", allowed.repr()?),
        })
    }

    pub fn run(&self, value: &Value) -> Result<Value> {
        match self {
            Self::MinLength(bound) | Self::MaxLength(bound) => {
                let Some(length) = value.length() else { bail!("len: value of type {} has no len", value.type_name()) };
                if self.rejects(Some((length as i64).cmp(bound))) {
                    bail!("fail: length = {length}");
                }
            }
            Self::Min(bound) | Self::Max(bound) => {
                let (holds, fails) = if matches!(self, Self::Min(_)) { (">=", "<") } else { ("<=", ">") };
                let bound = as_data(bound)?;
                if self.rejects(as_data(value)?.compare(holds, &bound)?) {
                    bail!("fail: value {fails} {}", bound.to_str()?);
                }
            }
            Self::NotNull if value.is_none() => bail!("fail: value is null"),
            Self::NotNull => {}
            Self::OneNotNull(keys) => one_not_null(&as_data(value)?, keys.as_ref())?,
            Self::OneOf(allowed) => {
                let value = as_data(value)?;
                let mut verdicts = as_data(allowed)?.iterate()?.map(|candidate| candidate.equals(&value));
                if verdicts.find(|verdict| !matches!(verdict, Ok(false))).transpose()?.is_none() {
                    bail!("fail: not one of allowed values");
                }
            }
        }
        Ok(Value::Bool(true))
    }

    fn rejects(&self, order: Option<Ordering>) -> bool {
        let beyond = if matches!(self, Self::Min(_) | Self::MinLength(_)) { Ordering::Less } else { Ordering::Greater };
        order.is_none_or(|order| order == beyond)
    }
}

fn one_not_null(value: &Value, keys: Option<&Value>) -> Result<()> {
    let Value::Dict(dict) = value else { bail!("check: value must be a map or dict, but was '{}'", value.type_name()) };
    let mut set = Vec::new();
    for key in keys.unwrap_or(value).iterate()? {
        limits::work(1)?;
        let key = as_data(&key)?;
        set.extend(dict.get(&key)?.filter(|value| !value.is_none()).and(Some(key)));
    }
    match set.len() {
        1 => Ok(()),
        0 if dict.is_empty() => bail!("check: value is empty"),
        0 => bail!("check: all values are null"),
        _ => bail!("check: {} are not null", Value::list(set).repr()?),
    }
}

impl Object for Check {
    fn type_name(&self) -> &'static str {
        "function"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, _: &mut Thread, args: Args<'_>) -> Result<Value> {
        let given = args.positional.len();
        let parameter = match self {
            _ if given == 1 => return self.run(&args.positional[0]),
            Self::OneNotNull(_) => bail!("check: got {given} arguments, want 1"),
            Self::MinLength(_) | Self::MaxLength(_) => "sequence",
            Self::Min(_) | Self::Max(_) | Self::OneOf(_) => "val",
            Self::NotNull => "value",
        };
        match given {
            0 => bail!("function lambda missing 1 argument ({parameter})"),
            _ => bail!("function lambda accepts 1 positional argument ({given} given)"),
        }
    }
}

/// What `assert.min(1)` and the like return: a value with a `check` method.
pub struct Assertion(Value);

impl Assertion {
    pub fn value(check: Check) -> Value {
        Value::object(Self(Value::object(check)))
    }
}

impl Object for Assertion {
    fn type_name(&self) -> &'static str {
        "@ytt:assert.assertion"
    }

    fn repr(&self) -> Result<String> {
        Ok("struct(...)".into())
    }

    fn attr(&self, name: &str) -> Result<Option<Value>> {
        Ok((name == "check").then(|| self.0.clone()))
    }

    fn attr_names(&self) -> Vec<String> {
        vec!["check".into()]
    }
}
