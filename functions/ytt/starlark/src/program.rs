//! Compiled modules.

use std::fmt;
use std::sync::Arc;

use crate::syntax::ast::Block;
use crate::syntax::{self, Layout};
use crate::{Limits, Result, Source};

/// A compiled module. It is `Send + Sync` and cheap to clone.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub file: Arc<str>,
    pub body: Block,
    pub layout: Layout,
}

impl Program {
    /// Compiles `source`. The code may use the names in `predeclared`, whose values [`Host::predeclared`] gives.
    ///
    /// [`Host::predeclared`]: crate::Host::predeclared
    pub fn compile(source: &Source, predeclared: &[&str], limits: &Limits) -> Result<Self> {
        let compile = || -> Result<Self> {
            let mut body = syntax::parse(source, limits)?;
            let layout = syntax::resolve(&mut body, predeclared)?;
            Ok(Self(Arc::new(Compiled { file: source.file.clone(), body, layout })))
        };
        compile().map_err(|error| error.leaving(&source.file, None))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Program").field(&self.0.file).finish()
    }
}
