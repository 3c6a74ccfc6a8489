//! The values that programs work with.

mod compare;
mod dict;
mod function;
mod guard;
mod iter;
mod list;
mod object;
mod origin;
mod repr;
mod string;

use std::rc::Rc;

use num_bigint::BigInt;
use num_traits::ToPrimitive;

pub use dict::Dict;
pub use function::Function;
pub use iter::Iter;
pub use list::{List, Tuple};
pub use object::{BinaryOp, Handle, Object, Side};
pub use origin::Origin;
pub use string::Str;

use crate::limits::Charge;
use crate::{Builtin, Error, Result, heap, native};

/// A Starlark value. A clone is cheap, and refers to the same list or dict.
#[derive(Clone, Default)]
pub enum Value {
    /// `None`.
    #[default]
    None,
    /// `True` or `False`.
    Bool(bool),
    /// An integer that fits in 64 bits.
    Int(i64),
    /// An integer that does not. Make one with `Value::from(BigInt)`.
    WideInt(WideInt),
    /// A float.
    Float(f64),
    /// A string of bytes.
    Str(Str),
    /// A list.
    List(List),
    /// A tuple.
    Tuple(Tuple),
    /// A dict.
    Dict(Dict),
    /// A set, as the keys of a dict.
    Set(Dict),
    /// A `def` or a `lambda`.
    Function(Function),
    /// A native function without state.
    Builtin(&'static Builtin),
    /// Any other type.
    Object(Handle),
}

/// An integer outside the range of `i64`.
#[derive(Clone, Debug)]
pub struct WideInt(Rc<(BigInt, Charge)>);

impl std::ops::Deref for WideInt {
    type Target = BigInt;

    fn deref(&self) -> &BigInt {
        &self.0.0
    }
}

impl Value {
    /// Wraps a value of the host's own type.
    pub fn object(object: impl Object) -> Self {
        Self::Object(Handle::new(object))
    }

    /// A new list.
    pub fn list(items: Vec<Value>) -> Self {
        Self::List(List::new(items))
    }

    /// A new tuple.
    pub fn tuple(items: Vec<Value>) -> Self {
        Self::Tuple(Tuple::new(items))
    }

    /// What `type(value)` gives.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::None => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::WideInt(_) => "int",
            Self::Float(_) => "float",
            Self::Str(_) => "string",
            Self::List(_) => "list",
            Self::Tuple(_) => "tuple",
            Self::Dict(_) => "dict",
            Self::Set(_) => "set",
            Self::Function(_) => "function",
            Self::Builtin(_) => native::TYPE_NAME,
            Self::Object(object) => object.type_name(),
        }
    }

    /// What `bool(value)` gives.
    #[inline]
    pub fn truth(&self) -> bool {
        match self {
            Self::None => false,
            Self::Bool(truth) => *truth,
            Self::Int(int) => *int != 0,
            Self::Float(float) => *float != 0.0,
            Self::Object(object) => object.truth(),
            _ => self.length() != Some(0),
        }
    }

    /// What `len(value)` gives, if it has a length.
    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Str(text) => Some(text.len()),
            Self::List(list) => Some(list.len()),
            Self::Tuple(tuple) => Some(tuple.len()),
            Self::Dict(dict) | Self::Set(dict) => Some(dict.len()),
            Self::Object(object) => object.length(),
            _ => None,
        }
    }

    /// Whether this is `None`.
    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// Whether [`Thread::call`](crate::Thread::call) can call it.
    pub fn is_callable(&self) -> bool {
        match self {
            Self::Function(_) | Self::Builtin(_) => true,
            Self::Object(object) => object.is_callable(),
            _ => false,
        }
    }

    /// Whether it may refer to other values.
    pub(crate) fn has_children(&self) -> bool {
        use Value::{Dict, Function, List, Object, Set, Tuple};
        matches!(self, List(_) | Tuple(_) | Dict(_) | Set(_) | Function(_) | Object(_))
    }

    /// The host's value inside, if it is a `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => object.downcast(),
            _ => None,
        }
    }

    /// The error for a value that should have been of the type `wanted`.
    pub fn mismatch(&self, wanted: &str) -> Error {
        Error::new(format!("expected {wanted}, found {}", self.type_name()))
    }

    /// The string, or an error that names the type found.
    pub fn expect_str(&self) -> Result<&Str> {
        match self {
            Self::Str(text) => Ok(text),
            _ => Err(self.mismatch("string")),
        }
    }

    /// The bool, or an error that names the type found.
    pub fn expect_bool(&self) -> Result<bool> {
        match self {
            Self::Bool(truth) => Ok(*truth),
            _ => Err(self.mismatch("bool")),
        }
    }

    /// The integer, or an error if it is too wide or of another type.
    pub fn expect_int(&self) -> Result<i64> {
        match self {
            Self::Int(int) => Ok(*int),
            Self::WideInt(_) => Err(Error::new("the integer does not fit in 64 bits")),
            _ => Err(self.mismatch("int")),
        }
    }

    /// An index or a count, which ytt holds to 32 bits.
    #[inline]
    pub(crate) fn expect_i32(&self) -> Result<i64> {
        let int = self.expect_int()?;
        i32::try_from(int).map(i64::from).map_err(|_| Error::new(format!("{int} does not fit in 32 bits")))
    }

    /// A float or an integer as the nearest float, or an error that names the type found.
    pub fn expect_number(&self) -> Result<f64> {
        match self {
            Self::Int(int) => Ok(*int as f64),
            Self::WideInt(int) => Ok(int.to_f64().unwrap_or(f64::NAN)),
            Self::Float(float) => Ok(*float),
            _ => Err(self.mismatch("float or int")),
        }
    }

    /// The integer, whatever its width.
    pub fn to_bigint(&self) -> Option<BigInt> {
        match self {
            Self::Int(int) => Some(BigInt::from(*int)),
            Self::WideInt(int) => Some(BigInt::clone(int)),
            _ => None,
        }
    }

    /// The keys and values of a dict, or of an object that is a mapping.
    pub fn entries(&self) -> Result<Option<Vec<(Value, Value)>>> {
        match self {
            Self::Dict(dict) => Ok(Some(dict.entries())),
            Self::Object(object) => object.entries(),
            _ => Ok(None),
        }
    }
}

impl From<BigInt> for Value {
    fn from(int: BigInt) -> Self {
        int.to_i64().map(Self::Int).unwrap_or_else(|| {
            let charge = Charge::new(3 * heap::OVERHEAD + int.bits() as usize / 8);
            Self::WideInt(WideInt(Rc::new((int, charge))))
        })
    }
}

macro_rules! value_from {
    ($($from:ty => $convert:expr,)*) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from(value: $from) -> Self {
                $convert(value)
            }
        }
    )*};
}

value_from! {
    bool => Value::Bool,
    i64 => Value::Int,
    u64 => |int| i64::try_from(int).map_or_else(|_| BigInt::from(int).into(), Value::Int),
    usize => |int| Value::from(int as u64),
    f64 => Value::Float,
    Str => Value::Str,
    &str => |text| Value::Str(Str::from(text)),
    String => |text| Value::Str(Str::from(text)),
    std::sync::Arc<str> => |text| Value::Str(Str::from(text)),
    &[u8] => |bytes| Value::Str(Str::from(bytes)),
    Vec<u8> => |bytes| Value::Str(Str::from(bytes)),
    List => Value::List,
    Dict => Value::Dict,
    crate::Module => Value::object,
}
