//! Functions written in Starlark.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use crate::eval::{ModuleState, SharedVariable};
use crate::limits::Charge;
use crate::syntax::ast::Code;
use crate::{Value, heap};

/// A `def` or a `lambda`, with the variables it captured.
#[derive(Clone)]
pub struct Function(pub(crate) Rc<Closure>);

pub(crate) struct Closure {
    pub code: Arc<Code>,
    pub module: Rc<ModuleState>,
    pub defaults: Vec<Value>,
    /// One for each of the code's captures.
    pub captured: Vec<SharedVariable>,
    frozen: Cell<bool>,
    _charge: Charge,
}

impl Function {
    pub(crate) fn new(
        code: Arc<Code>,
        module: Rc<ModuleState>,
        defaults: Vec<Value>,
        captured: Vec<SharedVariable>,
    ) -> Self {
        let charge = Charge::new(heap::OVERHEAD * (4 + defaults.len() + 3 * captured.len()));
        Self(Rc::new(Closure { code, module, defaults, captured, frozen: Cell::new(false), _charge: charge }))
    }

    /// Its name, which is `lambda` if it has none.
    pub fn name(&self) -> &str {
        &self.0.code.name
    }

    /// How many parameters it has, with `*args` and `**kwargs` as one each.
    pub fn parameter_count(&self) -> usize {
        let signature = &self.0.code.signature;
        signature.parameters.len() + signature.rest.iter().chain(&signature.rest_named).count()
    }

    /// A number that no other live function has.
    pub fn id(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }

    /// Visits the values that must be frozen with it, the first time only.
    pub(super) fn freeze(&self, visit: &mut impl FnMut(&Value)) {
        if !self.0.frozen.replace(true) {
            self.0.defaults.iter().for_each(&mut *visit);
            self.0.captured.iter().filter_map(SharedVariable::get).for_each(|value| visit(&value));
        }
    }
}

impl Drop for Closure {
    fn drop(&mut self) {
        heap::dispose((std::mem::take(&mut self.defaults), std::mem::take(&mut self.captured)));
    }
}
