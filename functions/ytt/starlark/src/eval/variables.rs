//! Where variables are kept, and assignment to them.

use std::cell::RefCell;
use std::rc::Rc;

use super::Activation;
use crate::heap::{self, Mutable};
use crate::limits::Charge;
use crate::syntax::ast::{Place, Variable};
use crate::{Error, Host, Program, Result, Value};

/// One run of a module. Its functions refer to it and it to them, so it lives until the thread ends.
pub(crate) struct ModuleState {
    pub(super) program: Program,
    globals: RefCell<Vec<Option<Value>>>,
    host: RefCell<Rc<dyn Host>>,
    _charge: Charge,
}

impl ModuleState {
    pub(super) fn new(program: Program, host: Rc<dyn Host>) -> Rc<Self> {
        let count = program.0.layout.globals;
        let charge = Charge::new(4 * heap::OVERHEAD + count * size_of::<Value>());
        let module = Rc::new(Self { program, globals: vec![None; count].into(), host: host.into(), _charge: charge });
        heap::track(&module);
        module
    }

    pub(super) fn host(&self) -> Rc<dyn Host> {
        self.host.borrow().clone()
    }

    #[inline]
    pub(super) fn get(&self, slot: u32) -> Option<Value> {
        self.globals.borrow()[slot as usize].clone()
    }
}

impl Mutable for ModuleState {
    fn release(&self) {
        let unset = vec![None; self.program.0.layout.globals];
        heap::dispose((self.globals.replace(unset), self.host.replace(Rc::new(()))));
    }
}

impl Drop for ModuleState {
    fn drop(&mut self) {
        heap::dispose(self.globals.take());
    }
}

/// A local variable that a nested function uses too.
#[derive(Clone)]
pub(crate) struct SharedVariable(Rc<RefCell<Option<Value>>>);

impl SharedVariable {
    pub(crate) fn get(&self) -> Option<Value> {
        self.0.borrow().clone()
    }
}

impl Mutable for RefCell<Option<Value>> {
    fn release(&self) {
        heap::dispose(self.take());
    }
}

/// A local variable. It moves to the heap only when a nested function captures it.
pub(super) enum Slot {
    Unset,
    Own(Value),
    Shared(SharedVariable),
}

impl Slot {
    #[inline]
    fn get(&self) -> Option<Value> {
        match self {
            Self::Unset => None,
            Self::Own(value) => Some(value.clone()),
            Self::Shared(shared) => shared.get(),
        }
    }

    pub(super) fn share(&mut self) -> SharedVariable {
        if let Self::Shared(shared) = self {
            return shared.clone();
        }
        let shared = SharedVariable(Rc::new(RefCell::new(self.get())));
        heap::track(&shared.0);
        *self = Self::Shared(shared.clone());
        shared
    }
}

impl Activation<'_> {
    #[inline]
    pub(super) fn read(&self, variable: &Variable) -> Result<Value> {
        let (value, kind) = match variable.place {
            Place::Local(slot) => (self.locals[slot as usize].get(), "local"),
            Place::Global(slot) => (self.module.get(slot), "global"),
            Place::Predeclared => (self.module.host().predeclared(&variable.name), "predeclared"),
        };
        value.ok_or_else(|| unset(kind, &variable.name))
    }

    #[inline]
    pub(super) fn write(&mut self, variable: &Variable, value: Value) {
        match variable.place {
            Place::Local(slot) => match &mut self.locals[slot as usize] {
                Slot::Shared(shared) => drop(shared.0.replace(Some(value))),
                slot => *slot = Slot::Own(value),
            },
            Place::Global(slot) => self.module.globals.borrow_mut()[slot as usize] = Some(value),
            Place::Predeclared => unreachable!("assigning to a name makes it local or global"),
        }
    }
}

#[cold]
fn unset(kind: &str, name: &str) -> Error {
    Error::new(format!("the {kind} variable `{name}` has no value yet"))
}
