//! One pass through the engine, on the thread that owns the package.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pkgfn_starlark::{Result, STACK_SIZE, Thread};

use crate::folders::Folders;
use crate::library::Library;
use crate::package::Package;
use crate::session::Session;
use crate::template::Dialect;
use crate::{Error, File, Options};

/// What templates print beyond this is dropped.
const MOST_PRINTED: usize = 64 << 10;

/// Starts a thread with the stack that the engine needs.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let builder = std::thread::Builder::new().name("ytt".into()).stack_size(STACK_SIZE);
    builder.spawn(work).map(drop).map_err(|error| Error::internal(format_args!("cannot start a thread: {error}")))
}

pub struct Engine {
    package: Rc<Package>,
    options: Options,
    /// What templates printed in the last run.
    pub printed: String,
}

impl Engine {
    pub fn new(files: Vec<File>, options: Options) -> Result<Self, Error> {
        Ok(Self { package: Rc::new(Package::new(files, &options)?), options, printed: String::new() })
    }

    /// Calls `work` with the top library.
    ///
    /// ytt runs a module anew for each `load`, and gives each file its own `data.values`. Sharing them is much faster
    /// and differs only if a template changes a list inside one. If that happens, the work is done again without.
    pub fn run<T>(
        &mut self,
        cancel: Option<&Arc<AtomicBool>>,
        work: impl Fn(&mut Thread, &Library) -> Result<T>,
    ) -> Result<T, Error> {
        catch_unwind(AssertUnwindSafe(|| match self.attempt(true, cancel, &work) {
            (outcome, true) => outcome,
            (_, false) => self.attempt(false, cancel, &work).0,
        }))
        .unwrap_or_else(|_| Err(Error::internal("the template engine panicked")))
    }

    /// Returns the outcome, and whether it stands.
    fn attempt<T>(
        &mut self,
        shares_modules: bool,
        cancel: Option<&Arc<AtomicBool>>,
        work: &impl Fn(&mut Thread, &Library) -> Result<T>,
    ) -> (Result<T, Error>, bool) {
        let Options { ignore_unknown_comments, implicit_map_key_overrides, strict, skip_validation, .. } = self.options;
        let session = Rc::new(Session::new(self.package.clone(), shares_modules));
        let library = Library {
            session: session.clone(),
            root: Folders::TOP,
            dialect: Dialect { ignore_unknown_comments, implicit_map_key_overrides, strict },
            skips_validation: skip_validation,
        };
        let mut thread = Thread::new(&self.options.limits, cancel.cloned());
        thread.set_state(session.clone());
        let printed = Rc::new(RefCell::new(String::new()));
        thread.on_print(collect_into(printed.clone()));

        let outcome = work(&mut thread, &library);
        let stands = !thread.shared_value_changed() || outcome.as_ref().is_err_and(|error| error.is_fatal());
        session.release();
        self.printed = printed.take();
        (outcome.map_err(Error::from), stands)
    }
}

fn collect_into(printed: Rc<RefCell<String>>) -> impl FnMut(&str) {
    move |line| {
        let mut printed = printed.borrow_mut();
        if let Some(room) = MOST_PRINTED.checked_sub(printed.len()) {
            printed.extend([&line[..line.floor_char_boundary(room)], "\n"]);
        }
    }
}
