//! The host's side: instructions, fragments, loads and types of its own.

use std::cell::RefCell;
use std::rc::Rc;

use pkgfn_starlark::{
    Args, BinaryOp, Builtin, Globals, Host, Instruction, Limits, Module, Object, Program, Result, Side, Source, Thread,
    Value, bail,
};

const EMIT: Instruction = Instruction { id: 1, emits: true };
const NOTE: Instruction = Instruction { id: 2, emits: false };
const LIBRARY: &str = "items = [1]\n_hidden = 1\ndef add(): items.append(2)\nload('native', 'tools')";

static TOOLS: [Builtin; 2] = [
    Builtin::new("tools.twice", |thread, args| {
        let ([function], [start]) = args.bind(["function"], ["start"])?;
        let once = thread.call(function, Args::new(&[start.cloned().unwrap_or(Value::Int(0))]))?;
        thread.call(function, Args::new(&[once]))
    }),
    Builtin::new("tools.tenant", |thread, _| Ok((*thread.state::<&str>()?).into())),
];

struct Counter(RefCell<Value>);

impl Object for Counter {
    fn type_name(&self) -> &'static str {
        "counter"
    }

    fn attr(&self, name: &str) -> Result<Option<Value>> {
        Ok((name == "count").then(|| self.0.borrow().clone()))
    }

    fn set_attr(&self, _: &str, value: Value) -> Result<()> {
        self.0.replace(value);
        Ok(())
    }

    fn binary(&self, operator: BinaryOp, _: &Value, side: Side) -> Result<Option<Value>> {
        Ok((operator == BinaryOp::Add).then(|| format!("{side:?}").into()))
    }
}

/// Collects each instruction's arguments as text, in a stack of fragments.
struct Recorder(RefCell<Vec<Vec<String>>>);

impl Host for Recorder {
    fn load(&self, thread: &mut Thread, module: &str) -> Result<Globals> {
        match module {
            "native" => Ok([("tools", Module::new("tools", &TOOLS).into())].into_iter().collect()),
            "library" => thread.run(&compile(&Source::from_code("library", LIBRARY))?, recorder()),
            _ => bail!("no such module"),
        }
    }

    fn predeclared(&self, _: &str) -> Option<Value> {
        Some(Value::object(Counter(Value::Int(0).into())))
    }

    fn instruction(&self, _: &mut Thread, id: u32, args: Args<'_>) -> Result<()> {
        let named: String = args.named.iter().map(|(name, value)| format!(" {name}={value:?}")).collect();
        self.0.borrow_mut().last_mut().unwrap().push(format!("{id}{:?}{named}", args.positional));
        Ok(())
    }

    fn begin_fragment(&self, _: &mut Thread) {
        self.0.borrow_mut().push(Vec::new());
    }

    fn end_fragment(&self, _: &mut Thread) -> Result<Value> {
        Ok(self.0.borrow_mut().pop().unwrap().join(" ").into())
    }

    fn discard_fragment(&self, _: &mut Thread) {
        self.0.borrow_mut().pop();
    }
}

fn recorder() -> Rc<Recorder> {
    Rc::new(Recorder(vec![Vec::new()].into()))
}

fn compile(source: &Source) -> Result<Program> {
    Program::compile(source, &["counter"], &Limits::default())
}

/// The program's `result`, and whether it changed a value of a module that had ended.
fn run(code: &str) -> (Result<String>, bool) {
    let mut thread = Thread::new(&Limits::default(), None);
    thread.set_state(Rc::new("blue"));
    let globals = compile(&Source::from_code("main", code)).and_then(|program| thread.run(&program, recorder()));
    (globals.and_then(|globals| globals.get("result").unwrap().repr()), thread.shared_value_changed())
}

#[test]
fn instructions_mix_with_code_and_build_fragments() {
    let mut source = Source::new("template");
    source.code(10, "def fragment(n):");
    source.instruction(11, EMIT);
    source.code(12, "if n == 1: return\nif n == 2: return 'own'");
    source.instruction_with_value(14, EMIT, "n, n #! a comment");
    source.code(15, "end\ndef plain():");
    source.instruction_with_args(17, NOTE, "0, by='name'");
    source.code(18, "end\nfor n in range(3):");
    source.instruction_with_value(20, EMIT, "fragment(n)");
    source.code(21, "end");
    source.instruction_with_value(22, EMIT, "plain()");
    source.instruction_with_value(23, EMIT, "\nfragment(1 // 0)");
    let program = compile(&source).unwrap();

    // One program runs again and again, on any thread.
    for _ in 0..2 {
        crate::with_full_stack(|| {
            let host = recorder();
            let error = Thread::new(&Limits::default(), None).run(&program, host.clone()).unwrap_err();
            assert_eq!(error.frames()[0].to_string(), "template:24");
            let expected = [r#"1["1[] 1[(0, 0)]"]"#, r#"1["1[]"]"#, r#"1["own"]"#, r#"2[0] by="name""#, "1[None]"];
            assert_eq!(*host.0.borrow(), [expected]);
        });
    }
}

#[test]
fn a_failing_function_discards_its_fragment() {
    let mut source = Source::from_code("template", "def fragment():");
    source.instruction(2, EMIT);
    source.code(3, "fail()\nend\nfragment()");
    let host = recorder();
    Thread::new(&Limits::default(), None).run(&compile(&source).unwrap(), host.clone()).unwrap_err();
    assert_eq!(host.0.borrow().len(), 1);
}

#[test]
fn text_cannot_pose_as_an_instruction_or_swallow_one() {
    for code in ["\u{1}", "'''", "x = ("] {
        let mut source = Source::from_code("template", code);
        source.instruction(2, EMIT);
        source.code(3, "'''");
        assert!(compile(&source).is_err(), "{code:?}");
    }
}

#[test]
fn loaded_values_are_frozen_and_not_passed_on() {
    assert_eq!(run("load('library', mine='items')\nresult = mine").0.unwrap(), "[1]");
    let (frozen, changed) = run("load('library', 'add')\nadd()");
    assert_eq!(
        frozen.unwrap_err().to_string(),
        "append: this list is frozen, and cannot be changed\n  --> library:3 in add\n  --> main:2"
    );
    assert!(changed);
    assert!(!run("result = []\nload('library', 'items')\nresult.append(1)").1);

    let message = |code| run(code).0.unwrap_err().message().to_owned();
    assert_eq!(message("load('library', 'tools')"), "library does not define `tools`");
    assert_eq!(message("load('other', 'x')"), "loading other: no such module");
}

#[test]
fn natives_call_back_and_reach_the_state() {
    let run = |expression| run(&format!("load('native', 'tools')\nresult = {expression}")).0;
    assert_eq!(run("tools.twice(lambda n: n * 3, start=1), tools.tenant()").unwrap(), r#"(9, "blue")"#);
    assert_eq!(run("tools.twice()").unwrap_err().message(), "tools.twice: the argument `function` is required");
}

#[test]
fn objects_have_attributes_and_operators() {
    let result = run("c = counter\nc.count += 2\nresult = [c.count, c + 1, 1 + c, c == c, c == counter, type(c)]").0;
    assert_eq!(result.unwrap(), r#"[2, "Left", "Right", True, False, "counter"]"#);
}
