//! The arguments of a call, and ways to unpack them.

use crate::{Error, Result, Str, Value, bail};

/// The arguments of a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Args<'a> {
    /// Those given by position.
    pub positional: &'a [Value],
    /// Those given by name, in order.
    pub named: &'a [(Str, Value)],
}

/// The required and the optional arguments of a call.
pub type Unpacked<'a, const R: usize, const O: usize> = ([&'a Value; R], [Option<&'a Value>; O]);

impl<'a> Args<'a> {
    /// Arguments given by position alone.
    pub fn new(positional: &'a [Value]) -> Self {
        Self { positional, named: &[] }
    }

    /// No arguments at all.
    pub fn none(self) -> Result<()> {
        self.by_position::<0, 0>().map(drop)
    }

    /// One positional argument, and nothing else.
    #[inline]
    pub fn only(self) -> Result<&'a Value> {
        self.by_position().map(|([only], [])| only)
    }

    /// Exactly `N` positional arguments. Named ones are left to [`Args::keywords`] or [`Args::keyword`].
    pub fn exactly<const N: usize>(self) -> Result<&'a [Value; N]> {
        self.positional.try_into().map_err(|_| self.wrong_count(N, N))
    }

    /// `R` required and `O` optional positional arguments, and no named ones.
    pub fn by_position<const R: usize, const O: usize>(self) -> Result<Unpacked<'a, R, O>> {
        self.keywords([])?;
        if !(R..=R + O).contains(&self.positional.len()) {
            return Err(self.wrong_count(R, R + O));
        }
        Ok((std::array::from_fn(|at| &self.positional[at]), std::array::from_fn(|at| self.positional.get(R + at))))
    }

    /// Parameters that can each be given by position or by name.
    pub fn bind<const R: usize, const O: usize>(
        self,
        required: [&str; R],
        optional: [&str; O],
    ) -> Result<Unpacked<'a, R, O>> {
        if self.positional.len() > R + O {
            return Err(self.wrong_count(R, R + O));
        }
        let mut first: [_; R] = std::array::from_fn(|at| self.positional.get(at));
        let mut rest: [_; O] = std::array::from_fn(|at| self.positional.get(R + at));
        let names = required.iter().chain(&optional);
        for (name, value) in self.named {
            match names.clone().zip(first.iter_mut().chain(&mut rest)).find(|(known, _)| name == **known) {
                Some((_, Some(_))) => bail!("the argument `{name}` is given twice"),
                Some((_, slot)) => *slot = Some(value),
                None => return Err(unexpected_keyword(name, names)),
            }
        }
        if let Some(at) = first.iter().position(Option::is_none) {
            bail!("the argument `{}` is required", required[at]);
        }
        Ok((first.map(|value| value.unwrap_or(&Value::None)), rest))
    }

    /// The named arguments called `names`. Any other name is an error.
    pub fn keywords<const N: usize>(self, names: [&str; N]) -> Result<[Option<&'a Value>; N]> {
        if self.named.is_empty() {
            return Ok([None; N]);
        }
        Ok(Args { positional: &[], named: self.named }.bind([], names)?.1)
    }

    /// The named argument called `name`, whatever others there are.
    pub fn keyword(self, name: &str) -> Option<&'a Value> {
        self.named.iter().find(|(given, _)| given == name).map(|(_, value)| value)
    }

    /// In ytt's words, which templates print when they catch a wrong call of the `assert` module.
    fn wrong_count(self, least: usize, most: usize) -> Error {
        let given = self.positional.len();
        Error::new(match given {
            _ if least == most => format!("got {given} arguments, want {least}"),
            _ if given < least => format!("got {given} arguments, want at least {least}"),
            _ => format!("got {given} arguments, want at most {most}"),
        })
    }
}

fn unexpected_keyword<S: AsRef<str>>(name: &Str, known: impl IntoIterator<Item = S>) -> Error {
    Error::new(format!("there is no parameter `{name}`")).suggest(&name.to_text(), known)
}
