//! Functions written in Starlark.

use crate::Value;

/// A `def` or a `lambda`, with the variables it captured.
#[derive(Clone)]
pub struct Function(std::rc::Rc<str>);

impl Function {
    /// Its name, which is `lambda` if it has none.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// A number that no other live function has.
    pub fn id(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(super) fn freeze(&self, _: &mut impl FnMut(&Value)) {}
}
