//! `@ytt:math`. It uses `libm`, so that results are the same on every platform.

use std::f64::consts::{E, PI, TAU};

use num_bigint::BigInt;
use num_traits::FromPrimitive;
use pkgfn_starlark::{Args, Builtin, Error, Module, Result, Value, limits};

static FUNCTIONS: [Builtin; 28] = [
    Builtin::new("math.acos", |_, args| unary(args, libm::acos)),
    Builtin::new("math.acosh", |_, args| unary(args, libm::acosh)),
    Builtin::new("math.asin", |_, args| unary(args, libm::asin)),
    Builtin::new("math.asinh", |_, args| unary(args, libm::asinh)),
    Builtin::new("math.atan", |_, args| unary(args, libm::atan)),
    Builtin::new("math.atan2", |_, args| binary(args, libm::atan2)),
    Builtin::new("math.atanh", |_, args| unary(args, libm::atanh)),
    Builtin::new("math.ceil", |_, args| to_int(args, f64::ceil)),
    Builtin::new("math.copysign", |_, args| binary(args, f64::copysign)),
    Builtin::new("math.cos", |_, args| unary(args, libm::cos)),
    Builtin::new("math.cosh", |_, args| unary(args, libm::cosh)),
    Builtin::new("math.degrees", |_, args| unary(args, |angle| 360.0 * angle / TAU)),
    Builtin::new("math.exp", |_, args| unary(args, libm::exp)),
    Builtin::new("math.fabs", |_, args| unary(args, f64::abs)),
    Builtin::new("math.floor", |_, args| to_int(args, f64::floor)),
    Builtin::new("math.gamma", |_, args| unary(args, libm::tgamma)),
    Builtin::new("math.hypot", |_, args| binary(args, libm::hypot)),
    Builtin::new("math.log", |_, args| log(args)),
    Builtin::new("math.mod", |_, args| binary(args, libm::fmod)),
    Builtin::new("math.pow", |_, args| binary(args, pow)),
    Builtin::new("math.radians", |_, args| unary(args, |angle| TAU * angle / 360.0)),
    Builtin::new("math.remainder", |_, args| binary(args, libm::remainder)),
    Builtin::new("math.round", |_, args| unary(args, f64::round)),
    Builtin::new("math.sin", |_, args| unary(args, libm::sin)),
    Builtin::new("math.sinh", |_, args| unary(args, libm::sinh)),
    Builtin::new("math.sqrt", |_, args| unary(args, f64::sqrt)),
    Builtin::new("math.tan", |_, args| unary(args, libm::tan)),
    Builtin::new("math.tanh", |_, args| unary(args, libm::tanh)),
];

pub fn module() -> Value {
    Module::new("math", &FUNCTIONS).with("e", E.into()).with("pi", PI.into()).into()
}

fn unary(args: Args<'_>, function: fn(f64) -> f64) -> Result<Value> {
    let [x] = args.exactly()?;
    Ok(function(x.expect_number()?).into())
}

fn binary(args: Args<'_>, function: fn(f64, f64) -> f64) -> Result<Value> {
    let [x, y] = args.exactly()?;
    limits::work(20)?;
    Ok(function(x.expect_number()?, y.expect_number()?).into())
}

/// A whole power comes from repeated squaring, which rounds as ytt does: `pow(1.1, 10)` keeps its last digit.
fn pow(base: f64, exponent: f64) -> f64 {
    let squared = Some(exponent as i32).filter(|&whole| f64::from(whole) == exponent).map(|whole| base.powi(whole));
    squared.filter(|power| power.is_normal()).unwrap_or_else(|| libm::pow(base, exponent))
}

fn log(args: Args<'_>) -> Result<Value> {
    let ([x], [base]) = args.by_position()?;
    Ok((libm::log(x.expect_number()?) / libm::log(base.map_or(Ok(E), Value::expect_number)?)).into())
}

fn to_int(args: Args<'_>, round: fn(f64) -> f64) -> Result<Value> {
    match args.only()? {
        int @ (Value::Int(_) | Value::WideInt(_)) => Ok(int.clone()),
        other => BigInt::from_f64(round(other.expect_number()?))
            .map(Value::from)
            .ok_or_else(|| Error::new("cannot convert infinity or NaN to an integer")),
    }
}
