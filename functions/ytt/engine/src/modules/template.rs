//! `@ytt:template`.

use pkgfn_starlark::{Builtin, Module, Value};

use crate::session::Session;

static FUNCTIONS: [Builtin; 1] = [Builtin::new("template.replace", |thread, args| {
    let [value] = args.exactly()?;
    thread.state::<Session>()?.builders.borrow_mut().replace(value)
})];

pub fn module() -> Value {
    Module::new("template", &FUNCTIONS).into()
}
