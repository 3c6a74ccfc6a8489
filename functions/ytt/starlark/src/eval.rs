//! The interpreter, which walks the resolved tree.

mod calls;
mod expressions;
mod statements;
mod variables;

use std::rc::Rc;

pub(crate) use calls::call_function;
use variables::Slot;
pub(crate) use variables::{ModuleState, SharedVariable};

use crate::limits::Charge;
use crate::{Globals, Host, Program, Result, Thread, Value};

/// One call in progress, or the top level of a module.
struct Activation<'a> {
    thread: &'a mut Thread,
    module: &'a Rc<ModuleState>,
    locals: Vec<Slot>,
    _charge: Charge,
}

impl<'a> Activation<'a> {
    fn new(thread: &'a mut Thread, module: &'a Rc<ModuleState>, slots: usize) -> Self {
        let locals = std::iter::repeat_with(|| Slot::Unset).take(slots).collect();
        Self { thread, module, locals, _charge: Charge::new(slots * size_of::<Slot>()) }
    }
}

/// How a block was left.
enum Flow {
    Next,
    Break,
    Continue,
    Return(Option<Value>),
}

pub(crate) fn run_module(thread: &mut Thread, program: &Program, host: Rc<dyn Host>) -> Result<Globals> {
    let module = ModuleState::new(program.clone(), host);
    let program = &program.0;
    let mut top_level = Activation::new(thread, &module, program.layout.locals);
    top_level.block(&program.body).map_err(|error| error.leaving(&program.file, None))?;
    let defined = program.layout.defined.iter().filter_map(|(name, slot)| Some((name.clone(), module.get(*slot)?)));
    Ok(defined.inspect(|(_, value)| value.freeze()).filter(|(name, _)| !name.starts_with('_')).collect())
}
