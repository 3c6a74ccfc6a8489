//! Gathers everything that is wrong with the data values, to report it at once.

use std::fmt::{self, Write};

use pkgfn_starlark::{Error, Result, limits};

use crate::tree::Node;

/// More than these are only counted.
const SHOWN: usize = 100;

#[derive(Default)]
pub struct Problems {
    errors: Vec<Error>,
    count: usize,
}

impl Problems {
    /// Keeps a failure for later, unless it ends the run.
    pub fn note(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if !error.is_fatal() => {
                self.count += 1;
                self.errors.extend((self.count <= SHOWN).then_some(error));
                limits::work(100)
            }
            outcome => outcome,
        }
    }

    /// Whether the next one will be shown, and so is worth a search for what was meant.
    pub fn has_room(&self) -> bool {
        self.count < SHOWN
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn into_result(mut self) -> Result<()> {
        if self.count <= 1 {
            return self.errors.pop().map_or(Ok(()), Err);
        }
        if self.count > SHOWN {
            self.errors.push(Error::new(format!("and {} more problems", self.count - SHOWN)));
        }
        Err(Error::from_cause(ErrorList(self.errors)))
    }
}

/// Several errors on their way up as one.
#[derive(Debug)]
pub struct ErrorList(pub Vec<Error>);

impl fmt::Display for ErrorList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(Error::message).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for ErrorList {}

/// Where a value is among the data values. It shows as `` `db.hosts[0]` ``.
pub enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a Node),
    Index(&'a Path<'a>, usize),
}

impl Path<'_> {
    fn steps(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => write!(out, "{key}"),
            Self::Key(parent, key) => parent.steps(out).and(write!(out, ".{key}")),
            Self::Index(parent, index) => parent.steps(out).and(write!(out, "[{index}]")),
        }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => out.write_str("the values document"),
            _ => out.write_char('`').and(self.steps(out)).and(out.write_char('`')),
        }
    }
}
