//! `@ytt:module`.

use pkgfn_starlark::{Args, Builtin, Module, Object, Result, Str, Thread, Value};

use crate::structure::Struct;

static FUNCTIONS: [Builtin; 1] = [Builtin::new("module.make", make)];

pub fn module() -> Value {
    Module::new("module", &FUNCTIONS).into()
}

/// A module that a template made.
struct CustomModule {
    name: Str,
    members: Struct,
}

fn make(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let name = args.exactly::<1>()?[0].expect_str()?.clone();
    Ok(Value::object(CustomModule { name, members: Struct::new(args.named.iter().cloned().collect()) }))
}

impl Object for CustomModule {
    fn type_name(&self) -> &'static str {
        "module"
    }

    fn repr(&self) -> Result<String> {
        Ok(format!("<module {:?}>", self.name))
    }

    fn attr(&self, name: &str) -> Result<Option<Value>> {
        self.members.attr(name)
    }

    fn attr_names(&self) -> Vec<String> {
        self.members.attr_names()
    }
}
