//! Compiled modules.

use crate::{Limits, Result, Source, bail};

/// A compiled module. It is `Send + Sync` and cheap to clone.
#[derive(Clone, Debug)]
pub struct Program(());

impl Program {
    /// Compiles `source`. The code may use the names in `predeclared`, whose values [`Host::predeclared`] gives.
    ///
    /// [`Host::predeclared`]: crate::Host::predeclared
    pub fn compile(source: &Source, predeclared: &[&str], limits: &Limits) -> Result<Self> {
        let _ = (source, predeclared, limits);
        bail!("the compiler is not written yet")
    }
}
