//! A Starlark program ends within its limits, with a result or with an error that has a place.

use std::rc::Rc;

use pkgfn_fixture::{Examples, workspace_root};
use pkgfn_starlark::{Program, STACK_SIZE, Source, Thread};

/// The language's examples.
pub fn seeds() -> Vec<Vec<u8>> {
    let examples = Examples::read(workspace_root().join("functions/ytt/starlark/tests/starlark/examples"), "");
    examples.programs().map(Into::into).collect()
}

/// Compiles and runs the input.
pub fn check(input: &[u8]) -> bool {
    let run = || {
        let limits = crate::tight_limits();
        let source = Source::from_code("fuzz.star", &String::from_utf8_lossy(input));
        let outcome = Program::compile(&source, &[], &limits)
            .and_then(|program| Thread::new(&limits, None).run(&program, Rc::new(())).map(drop));
        outcome.inspect_err(|error| assert!(!error.frames().is_empty(), "{}", error.message())).is_ok()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, run);
        thread.expect("starting a thread").join().expect("the interpreter panicked")
    })
}
