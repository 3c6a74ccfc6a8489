//! What an overlay's item does to its matches.

use pkgfn_starlark::{Args, Result, Thread, Value, bail};

use super::matcher::contains;
use crate::arguments::{flag, function};
use crate::tree::{Item, Kind, Node};

#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Merge,
    Remove,
    Append,
    Replace { via: Option<&'a Value>, or_add: bool },
    Insert { via: Option<&'a Value>, before: bool, after: bool },
    Assert { via: Option<&'a Value> },
}

impl<'a> Operation<'a> {
    /// The operation that an item of a collection of `kind` is annotated with.
    pub fn of(item: &'a Item, kind: Kind) -> Result<Self> {
        let mut found = None;
        for annotation in item.annotations.iter() {
            let Some(name) = annotation.name.strip_prefix("overlay/") else { continue };
            let operation = annotation.read(|args| Self::named(name, args, kind))?;
            if operation.is_some() && std::mem::replace(&mut found, operation).is_some() {
                bail!("an item can have only one overlay operation");
            }
        }
        Ok(found.unwrap_or(Self::Merge))
    }

    fn named(name: &str, args: Args<'a>, kind: Kind) -> Result<Option<Self>> {
        Ok(Some(match name {
            "insert" | "append" if kind == Kind::Map => {
                bail!("only array items and documents can have it, not map items")
            }
            "merge" => Self::Merge,
            "remove" => Self::Remove,
            "append" => Self::Append,
            "replace" => {
                let [via, or_add] = args.keywords(["via", "or_add"])?;
                Self::Replace { via: function("via", via)?, or_add: flag("or_add", or_add)? }
            }
            "insert" if args.named.is_empty() => bail!("it needs before=True or after=True"),
            "insert" => {
                let [via, before, after] = args.keywords(["via", "before", "after"])?;
                Self::Insert {
                    via: function("via", via)?,
                    before: flag("before", before)?,
                    after: flag("after", after)?,
                }
            }
            "assert" => Self::Assert { via: function("via", args.keywords(["via"])?[0])? },
            _ => return Ok(None),
        }))
    }
}

/// `@overlay/assert`.
pub(super) fn assert(thread: &mut Thread, via: Option<&Value>, actual: &Node, expected: &Node) -> Result<()> {
    let Some(via) = via else {
        if contains(actual, expected)? {
            return Ok(());
        }
        bail!(
            "@overlay/assert: the existing {} differs from the expected {}",
            actual.type_name(),
            expected.type_name()
        );
    };
    let verdict = thread.call(via, Args::new(&[actual.to_value()?, expected.to_value()?]))?;
    let pair =
        matches!(verdict, Value::Tuple(_) | Value::List(_)).then(|| verdict.iterate()?.into_vec()).transpose()?;
    match (&verdict, pair.as_deref()) {
        (Value::None | Value::Bool(true), _) | (_, Some([Value::Bool(true), Value::Str(_)])) => Ok(()),
        (Value::Bool(false), _) => bail!("@overlay/assert: `via` returned False"),
        (_, Some([Value::Bool(false), Value::Str(message)])) => bail!("@overlay/assert: {message}"),
        _ => bail!("@overlay/assert: `via` must return None, a bool, or a bool and a message"),
    }
}
