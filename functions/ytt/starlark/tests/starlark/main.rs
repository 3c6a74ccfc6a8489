//! Tests of the interpreter, through its public interface.

mod errors;
mod host;
mod language;
mod limits;
mod memory;
mod random;

use std::rc::Rc;

use pkgfn_starlark::{Limits, Program, Result, STACK_SIZE, Source, Thread};

/// Runs `code`, and gives the text of its `result` if it sets one.
fn run_with(limits: &Limits, code: &str) -> Result<String> {
    let program = Program::compile(&Source::from_code("test.star", code), &[], limits)?;
    let mut thread = Thread::new(limits, None);
    let globals = thread.run(&program, Rc::new(()))?;
    Ok(globals.get("result").map(|result| result.to_str()).transpose()?.unwrap_or_default().to_string())
}

fn run(code: &str) -> Result<String> {
    run_with(&Limits::default(), code)
}

fn with_stack<T: Send>(bytes: usize, test: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| std::thread::Builder::new().stack_size(bytes).spawn_scoped(scope, test).unwrap().join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn with_full_stack<T: Send>(test: impl FnOnce() -> T + Send) -> T {
    with_stack(STACK_SIZE, test)
}
