//! Running programs, and the host's part in that.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::heap::Arena;
use crate::limits::{self, Enforcement};
use crate::{Args, Limits, Origin, Program, Result, Value, bail, eval};

/// What one run of one module needs from the host. The module's functions keep using it, whoever calls them.
///
/// Calls nest: an instruction may call a function that runs more instructions.
#[allow(unused_variables)]
pub trait Host {
    /// Serves `load(module, ...)`. It may [`Thread::run`] another program; cycles are the host's to find.
    fn load(&self, thread: &mut Thread, module: &str) -> Result<Globals> {
        bail!("there are no modules to load")
    }

    /// The value of a name that was predeclared to [`Program::compile`]. It is asked for at each use.
    fn predeclared(&self, name: &str) -> Option<Value> {
        None
    }

    /// Carries out the [`Instruction`](crate::Instruction) numbered `id`.
    fn instruction(&self, thread: &mut Thread, id: u32, args: Args<'_>) -> Result<()> {
        bail!("the host has no instruction {id}")
    }

    /// A function with emitting instructions was called. Either of the next two methods follows.
    fn begin_fragment(&self, thread: &mut Thread) {}

    /// That function reached its end or a bare `return`. This gives its result.
    fn end_fragment(&self, thread: &mut Thread) -> Result<Value> {
        Ok(Value::None)
    }

    /// That function returned a value of its own, or failed.
    fn discard_fragment(&self, thread: &mut Thread) {}
}

/// A host that provides nothing.
impl Host for () {}

/// The names that a module offers to `load`. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Globals(Rc<[(Arc<str>, Value)]>);

impl Globals {
    /// The value of `name`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// The names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }
}

impl<N: Into<Arc<str>>> FromIterator<(N, Value)> for Globals {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(globals: I) -> Self {
        Self(globals.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

type Print = Box<dyn FnMut(&str)>;

/// One job: any number of modules and calls that share [`Limits`].
///
/// Its limits hold on the current OS thread until it is dropped. If another is made meanwhile, drop that one first.
pub struct Thread {
    state: Option<Rc<dyn Any>>,
    pub(crate) print: Option<Print>,
    changes_before: u64,
    depth: usize,
    depth_limit: usize,
    _arena: Arena,
    _limits: Enforcement,
}

impl Thread {
    /// Starts a job. Setting `cancel` makes it fail within a few thousand steps.
    pub fn new(limits: &Limits, cancel: Option<Arc<AtomicBool>>) -> Self {
        Self {
            state: None,
            print: None,
            changes_before: Origin::changes(),
            depth: 0,
            depth_limit: limits.call_depth,
            _arena: Arena::begin(),
            _limits: Enforcement::begin(limits.clone(), cancel),
        }
    }

    /// Keeps `state` for native functions to find with [`Thread::state`].
    pub fn set_state<T: Any>(&mut self, state: Rc<T>) {
        self.state = Some(state);
    }

    /// What was given to [`Thread::set_state`], or an error if that was not a `T`.
    pub fn state<T: Any>(&self) -> Result<Rc<T>> {
        match self.state.clone().map(Rc::downcast) {
            Some(Ok(state)) => Ok(state),
            _ => bail!("this function is not available here"),
        }
    }

    /// Sends each line from `print` to `print`. Without this they are dropped.
    pub fn on_print(&mut self, print: impl FnMut(&str) + 'static) {
        self.print = Some(Box::new(print));
    }

    /// Runs a module, freezes its globals, and returns those whose names do not start with `_`.
    pub fn run(&mut self, program: &Program, host: Rc<dyn Host>) -> Result<Globals> {
        self.deeper(|thread| Origin::fresh(|| eval::run_module(thread, program, host)))
    }

    /// Whether code has tried to change a value after the run that made it had ended. See [`Origin`].
    pub fn shared_value_changed(&self) -> bool {
        Origin::changes() > self.changes_before
    }

    /// Calls a function or any other callable value.
    pub fn call(&mut self, callee: &Value, args: Args<'_>) -> Result<Value> {
        limits::work(3)?;
        self.deeper(|thread| match callee {
            Value::Function(function) => eval::call_function(thread, function, args),
            Value::Builtin(builtin) => builtin.call(thread, args),
            Value::Object(object) => object.call(thread, args),
            _ => bail!("a value of type {} cannot be called", callee.type_name()),
        })
    }

    #[inline]
    fn deeper<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= self.depth_limit {
            let error = limits::exceeded(format!("calls are nested more than {} deep", self.depth_limit));
            return Err(error.with_help("look for recursion that never ends, or raise the limit"));
        }
        limits::check_stack()?;
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }
}
