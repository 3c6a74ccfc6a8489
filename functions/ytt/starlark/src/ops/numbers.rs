//! Arithmetic.

use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed, Zero};

use crate::{BinaryOp, Result, Value, bail, limits};

/// The result for two small integers, unless it is a float, an error or too wide.
#[inline]
pub(super) fn small(operator: BinaryOp, a: i64, b: i64) -> Option<i64> {
    match operator {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Subtract => a.checked_sub(b),
        BinaryOp::Multiply => a.checked_mul(b),
        // With a positive divisor, Euclidean division is floored division.
        BinaryOp::FloorDivide if b > 0 => Some(a.div_euclid(b)),
        BinaryOp::Modulo if b > 0 => Some(a.rem_euclid(b)),
        BinaryOp::And => Some(a & b),
        BinaryOp::Or => Some(a | b),
        BinaryOp::Xor => Some(a ^ b),
        BinaryOp::ShiftLeft if (0..64).contains(&b) => i64::try_from(i128::from(a) << b).ok(),
        BinaryOp::ShiftRight if (0..64).contains(&b) => Some(a >> b),
        _ => None,
    }
}

/// The result for any two numbers, or `None` if the operator needs integers.
pub(super) fn apply(operator: BinaryOp, left: &Value, right: &Value) -> Result<Option<Value>> {
    let floating = operator == BinaryOp::Divide || matches!(left, Value::Float(_)) || matches!(right, Value::Float(_));
    if floating {
        return Ok(floats(operator, left.expect_number()?, right.expect_number()?)?.map(Value::Float));
    }
    let (a, b) = (left.to_bigint().unwrap_or_default(), right.to_bigint().unwrap_or_default());
    limits::work(8 + (1 + a.bits() as usize / 256) * (1 + b.bits() as usize / 256))?;
    let result = match operator {
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a * b,
        BinaryOp::Modulo if b.is_zero() => bail!("cannot divide by zero"),
        BinaryOp::Modulo => floored_remainder(&a, &b),
        BinaryOp::Divide | BinaryOp::FloorDivide if b.is_zero() => bail!("cannot divide by zero"),
        BinaryOp::Divide | BinaryOp::FloorDivide => (&a - floored_remainder(&a, &b)) / b,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => match right.expect_i32()? {
            count @ ..0 => bail!("cannot shift by {count} bits; the least is 0"),
            count if operator == BinaryOp::ShiftRight => a >> count,
            count @ 512.. => bail!("cannot shift left by {count} bits; the most is 511"),
            count => a << count,
        },
    };
    limits::check_int(result.bits())?;
    Ok(Some(result.into()))
}

/// The remainder that has the sign of the divisor.
fn floored_remainder(a: &BigInt, b: &BigInt) -> BigInt {
    let remainder = a % b;
    if !remainder.is_zero() && remainder.is_negative() != b.is_negative() { remainder + b } else { remainder }
}

fn floats(operator: BinaryOp, a: f64, b: f64) -> Result<Option<f64>> {
    Ok(Some(match operator {
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a * b,
        BinaryOp::Divide if b == 0.0 => bail!("cannot divide by zero"),
        BinaryOp::Divide => a / b,
        BinaryOp::FloorDivide if b == 0.0 => bail!("cannot divide by zero"),
        BinaryOp::FloorDivide => (a / b).floor(),
        BinaryOp::Modulo if b == 0.0 => bail!("cannot divide by zero"),
        // Unlike that of integers, this remainder has the sign of the dividend.
        BinaryOp::Modulo => a % b,
        _ => return Ok(None),
    }))
}

/// A number as an integer, rounded toward zero.
pub(crate) fn truncate(number: &Value) -> Result<Value> {
    match number {
        Value::Int(_) | Value::WideInt(_) => Ok(number.clone()),
        Value::Float(float) => match BigInt::from_f64(*float) {
            Some(int) => Ok(int.into()),
            None => bail!("{} has no whole part", number.brief()),
        },
        _ => Err(number.mismatch("a number")),
    }
}
