//! `@ytt:assert`.

use std::fmt;

use pkgfn_starlark::{Args, Builtin, Error, Module, Result, Thread, Value, bail};

use super::yaml::encode;
use crate::assertion::{Assertion, Check};

static FUNCTIONS: [Builtin; 10] = [
    Builtin::new("assert.equals", equals),
    Builtin::new("assert.fail", |_, args| bail!("fail: {}", args.exactly::<1>()?[0].expect_str()?)),
    Builtin::new("assert.try_to", try_to),
    Builtin::new("assert.min", |_, args| assertion("min", args)),
    Builtin::new("assert.max", |_, args| assertion("max", args)),
    Builtin::new("assert.min_len", |_, args| assertion("min_len", args)),
    Builtin::new("assert.max_len", |_, args| assertion("max_len", args)),
    Builtin::new("assert.not_null", |_, args| match args.by_position::<0, 1>()?.1 {
        [None] => Ok(Assertion::value(Check::NotNull)),
        [Some(value)] => Check::NotNull.run(value),
    }),
    Builtin::new("assert.one_not_null", |_, args| match args.positional {
        [] => Ok(Assertion::value(Check::OneNotNull(None))),
        _ => assertion("one_not_null", args),
    }),
    Builtin::new("assert.one_of", |_, args| match args.positional {
        [] => bail!("got 0 arguments, want at least 1"),
        [_, _, ..] => Ok(Assertion::value(Check::OneOf(Value::tuple(args.positional.to_vec())))),
        _ => assertion("one_of", args),
    }),
];

pub fn module() -> Value {
    Module::new("assert", &FUNCTIONS).into()
}

fn assertion(name: &str, args: Args<'_>) -> Result<Value> {
    let [argument] = args.exactly()?;
    Check::named(name, argument).map(Assertion::value)
}

fn equals(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let [expected, actual] = args.exactly()?;
    let (expected_text, actual_text) = (encode(expected)?, encode(actual)?);
    if expected_text != actual_text {
        let (expected_type, actual_type) = (expected.type_name(), actual.type_name());
        bail!(
            "Not equal:\n(expected type: {expected_type})\n{expected_text}\n\n(was type: {actual_type})\n{actual_text}"
        );
    }
    Ok(Value::None)
}

fn try_to(thread: &mut Thread, args: Args<'_>) -> Result<Value> {
    let [function] = args.exactly()?;
    if !function.is_callable() {
        return Err(function.mismatch("function"));
    }
    match thread.call(function, Args::default()) {
        Ok(value) => Ok(Value::tuple(vec![value, Value::None])),
        Err(error) if error.is_fatal() => Err(error),
        Err(error) => {
            let message = match error.cause::<Reworded>() {
                Some(Reworded { shown, caught }) => error.message().replace(shown, caught),
                None => error.message().into(),
            };
            Ok(Value::tuple(vec![Value::None, message.into()]))
        }
    }
}

/// An error whose wording in ytt quotes its input. A template that catches it gets that; a user does not.
#[derive(Debug)]
pub struct Reworded {
    shown: String,
    caught: String,
}

impl Reworded {
    pub fn error(shown: String, caught: String) -> Error {
        Error::from_cause(Self { shown, caught })
    }
}

impl fmt::Display for Reworded {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.shown)
    }
}

impl std::error::Error for Reworded {}
