//! How many matches an overlay's item allows.

use pkgfn_starlark::{Args, Error, Result, Thread, Value, bail, limits};

use crate::arguments::flag;
use crate::tree::{Item, Position};

/// The arguments of `@overlay/match` that are about the number of matches. Without any, it must be 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts<'a> {
    pub expects: Option<&'a Value>,
    pub missing_ok: Option<&'a Value>,
    pub when: Option<&'a Value>,
}

impl<'a> Counts<'a> {
    pub fn or(self, defaults: Self) -> Self {
        Self {
            expects: self.expects.or(defaults.expects),
            missing_ok: self.missing_ok.or(defaults.missing_ok),
            when: self.when.or(defaults.when),
        }
    }

    /// These defaults, with those that the item sets for everything below it.
    pub fn for_children_of(self, item: &'a Item) -> Result<Self> {
        let Some(annotation) = item.annotations.get("overlay/match-child-defaults") else { return Ok(self) };
        let [expects, missing_ok, when] = annotation.read(|args| args.keywords(["expects", "missing_ok", "when"]))?;
        Ok(Self { expects, missing_ok, when }.or(self))
    }

    pub fn allow(self, thread: &mut Thread, count: usize) -> Result<bool> {
        match (self.expects, self.missing_ok, self.when) {
            (None, missing_ok, None) => Ok(flag("missing_ok", missing_ok)? && count == 0 || count == 1),
            (Some(rule), None, None) | (None, None, Some(rule)) => allows(thread, rule, count, 0),
            _ => bail!("only one of expects, missing_ok and when can apply, counting those from match-child-defaults"),
        }
    }

    /// The error for matches that are not allowed.
    pub fn mismatch<'p>(self, matches: impl ExactSizeIterator<Item = &'p Position>) -> Error {
        const SHOWN: usize = 5;
        let expected = match (self.expects, self.missing_ok) {
            (Some(rule), _) => rule.brief(),
            (_, Some(Value::Bool(true))) => "0 or 1".into(),
            _ => "1".into(),
        };
        let count = matches.len();
        let places: Vec<_> = matches.take(SHOWN).map(Position::to_string).collect();
        let error = Error::new(format!("the overlay has {count} matches, but expects {expected}"));
        match count {
            0 => error.with_help("check its `by`, or allow this with missing_ok=True or expects=\"0+\""),
            1..=SHOWN => error.with_help(format!("it matches {}", places.join(", "))),
            _ => error.with_help(format!("it matches {} and more", places.join(", "))),
        }
    }
}

fn allows(thread: &mut Thread, rule: &Value, count: usize, depth: usize) -> Result<bool> {
    match rule {
        Value::Int(exactly) => Ok(*exactly == count as i64),
        Value::Str(text) => match text.to_text().strip_suffix('+').map(str::parse::<i64>) {
            Some(Ok(least)) => Ok(count as i64 >= least),
            _ => bail!("a number of matches that is a string must look like \"1+\""),
        },
        Value::List(rules) => {
            for rule in rule.iterate()? {
                if allows(thread, &rule, count, limits::descend(depth)?)? {
                    return Ok(true);
                }
            }
            Ok(rules.is_empty())
        }
        _ if rule.is_callable() => {
            let verdict = thread.call(rule, Args::new(&[count.into()]))?;
            verdict.expect_bool().map_err(|error| error.context("the function that judges the number of matches"))
        }
        _ => Err(rule.mismatch("int, string, list or function").context("the number of matches")),
    }
}
