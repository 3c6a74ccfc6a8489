//! `@ytt:struct`.

use pkgfn_starlark::limits::Charge;
use pkgfn_starlark::{Args, Builtin, Module, Result, Thread, Value, bail};

use crate::structure::Struct;
use crate::tree::{Node, Position};

static FUNCTIONS: [Builtin; 5] = [
    Builtin::new("struct.make", make),
    Builtin::new("struct.make_and_bind", make_and_bind),
    Builtin::new("struct.bind", bind),
    Builtin::new("struct.encode", |_, args| tree(args)?.to_struct()),
    Builtin::new("struct.decode", |_, args| tree(args)?.to_plain_value()),
];

pub fn module() -> Value {
    Module::new("struct", &FUNCTIONS).into()
}

fn tree(args: Args<'_>) -> Result<Node> {
    let [value] = args.exactly()?;
    Node::from_value(value, &Position::default())
}

fn make(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    if !args.positional.is_empty() {
        bail!("give each field with its name, as in `port=80`");
    }
    Ok(Value::object(Struct::new(args.named.iter().cloned().collect())))
}

fn make_and_bind(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let receiver = args.exactly::<1>()?;
    let field = |value: &Value| if value.is_callable() { partial(value, receiver) } else { value.clone() };
    Ok(Value::object(Struct::new(args.named.iter().map(|(name, value)| (name.clone(), field(value))).collect())))
}

fn bind(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    match args.positional {
        [function, leading @ ..] if !leading.is_empty() => Ok(partial(function, leading)),
        _ => bail!("give it a function, and then the arguments to bind"),
    }
}

/// `function` with its first arguments already given.
fn partial(function: &Value, leading: &[Value]) -> Value {
    let (function, leading) = (function.clone(), Value::tuple(leading.to_vec()));
    Value::closure("struct.bind_result", move |thread, args| {
        let positional: Vec<_> = leading.iterate()?.chain(args.positional.iter().cloned()).collect();
        let _charge = Charge::new(size_of_val(positional.as_slice()));
        thread.call(&function, Args { positional: &positional, named: args.named })
    })
}
