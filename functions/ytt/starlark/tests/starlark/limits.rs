//! Each limit ends a runaway program with an ordinary error.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pkgfn_starlark::{ErrorKind, Limits, Program, Source, Thread};

use crate::{run, run_with, with_full_stack, with_stack};

/// Checks that each program reaches a limit whose message has `words`, at a known line.
fn assert_stopped<S: AsRef<str> + Sync>(limits: Limits, words: &str, programs: &[S]) {
    with_full_stack(|| {
        for code in programs.iter().map(S::as_ref) {
            let error = run_with(&limits, code).expect_err(code);
            assert!(error.kind() == ErrorKind::Limit && error.message().contains(words), "{code}: {error}");
            assert_eq!(&*error.frames()[0].file, "test.star");
        }
    });
}

#[test]
fn steps() {
    let shared = "x = ()\nfor _ in range(90): x = (x, x)\n";
    let programs = [
        "while True:\nend",
        "for _ in range(1 << 30):\nend",
        "[0 for _ in range(1 << 30) if False]",
        "all(range(1, 1 << 30))",
        "max(range(1 << 30))",
        "def f(n): return n and f(n - 1) + f(n - 1)\nf(90)",
        "s = 'a' * 100000\nfor _ in range(1000): s.count('b')",
        "x = [0] * 10000\nfor _ in range(1000): 1 in x",
        &format!("{shared}x == x"),
        &format!("{shared}x in {{}}"),
        &format!("{shared}str(x)"),
    ];
    assert_stopped(Limits { steps: 100_000, ..Limits::default() }, "100000 steps", &programs);
}

#[test]
fn time() {
    assert_stopped(Limits { time: Some(Duration::ZERO), ..Limits::default() }, "time limit", &["while True:\nend"]);
}

#[test]
fn time_off_the_processor_does_not_count() {
    let limits = Limits { time: Some(Duration::from_millis(500)), ..Limits::default() };
    let source = Source::from_code("patient", "print()\nfor _ in range(10000):\nend");
    let mut thread = Thread::new(&limits, None);
    thread.on_print(|_| std::thread::sleep(Duration::from_millis(600)));
    thread.run(&Program::compile(&source, &[], &limits).unwrap(), Rc::new(())).unwrap();
}

#[test]
fn cancellation() {
    let (limits, flag) = (Limits::default(), Arc::new(AtomicBool::new(false)));
    let program = Program::compile(&Source::from_code("loop", "print()\nwhile True:\nend"), &[], &limits).unwrap();
    let mut thread = Thread::new(&limits, Some(flag.clone()));
    thread.on_print(move |_| flag.store(true, Ordering::Relaxed));
    let error = thread.run(&program, Rc::new(())).unwrap_err();
    assert_eq!((error.kind(), error.frames()[0].line), (ErrorKind::Cancelled, 2));
}

#[test]
fn call_depth() {
    let programs = ["def f(): f()\nf()", "f = lambda x: sorted([x], key=f)\nf(0)"];
    assert_stopped(Limits::default(), "more than 5000 deep", &programs);
    assert!(with_full_stack(|| run(programs[0])).unwrap_err().to_string().lines().count() < 25);
    assert_eq!(with_full_stack(|| run("def f(n): return n and 1 + f(n - 1)\nresult = f(4000)")).unwrap(), "4000");
}

#[test]
fn stack() {
    let deep = format!("def f(): return {}f(){}\nf()", "[".repeat(450), "]".repeat(450));
    assert_stopped(Limits::default(), "stack limit", &[&deep]);
    assert_stopped(Limits { call_depth: usize::MAX, ..Limits::default() }, "stack limit", &["def f(): f()\nf()"]);
}

#[test]
fn nesting_of_code() {
    let openings = ["(", "[", "{0:", "-", "not ", "lambda: ", "f(", "x[", "0 if 0 else ", "if x:\n", "def f():\n"];
    let mut programs = openings.map(|opening| opening.repeat(10_000)).to_vec();
    programs.extend([".y", "()", "[0]"].map(|suffix| format!("x{}", suffix.repeat(10_000))));
    programs.push(format!("[0{}]", " for x in y".repeat(10_000)));
    // Each run of calls is short enough, but they lie one within another.
    programs.push(format!("{}len{}", "(".repeat(200), format!("){}", "()".repeat(200)).repeat(200)));
    assert_stopped(Limits::default(), "nested more than 500", &programs);

    assert_eq!(run(&format!("result = 0{}", " + 1".repeat(20_000))).unwrap(), "20000");
    assert_eq!(run(&format!("if 0:\n{}else:\nresult = 1\nend", "elif 0:\n".repeat(20_000))).unwrap(), "1");
}

#[test]
fn nesting_of_values() {
    let deep = |last| format!("x = ()\nfor _ in range(1000): x = (x,)\n{last}");
    let cycle = |last| format!("x = [{{}}]\nx[0][1] = x\n{last}");
    let programs = [deep("str(x)"), deep("{x: 1}"), deep("x < x"), cycle("x == x"), cycle("x in [x]")];
    assert_stopped(Limits::default(), "nested more than 500", &programs);
}

#[test]
fn long_chains_are_frozen_and_freed_on_a_small_stack() {
    for link in ["[x]", "(x,)", "{0: x}", "[x].append", "lambda x=x: 0", "(lambda x: lambda: x)(x)"] {
        with_stack(512 << 10, || run(&format!("x = 0\nfor _ in range(20000): x = {link}"))).unwrap();
    }
}

#[test]
fn string_size() {
    let programs = [
        "'ab' * (1 << 30)",
        "s = 'a'\nwhile True: s += s",
        "s = 'a' * 900\ns.replace('a', s)",
        "s = 'a' * 900\ns.join([s] * 900)",
        "'%s%s' % ('a' * 900, 'a' * 900)",
        "('{0}' * 300).format('a' * 900)",
        "str(['a' * 900] * 900)",
    ];
    assert_stopped(Limits { string_bytes: 1000, ..Limits::default() }, "1000 bytes", &programs);
}

#[test]
fn collection_size() {
    let programs = [
        "[0] * (1 << 30)",
        "list(range(1 << 30))",
        "x = [0]\nwhile True: x += x",
        "x = (0,)\nwhile True: x += x",
        "[n for n in range(1 << 30)]",
        "{n: 0 for n in range(1 << 30)}",
        "set(range(1 << 30))",
        "zip(range(1 << 30))",
        "enumerate(range(1 << 30))",
        "max(*range(1 << 30))",
        "(',' * 5000).split(',')",
        &"1;".repeat(1000),
    ];
    assert_stopped(Limits { items: 1000, ..Limits::default() }, "limit of 1000", &programs);
}

#[test]
fn integer_size() {
    assert_stopped(Limits::default(), "65536 bits", &["n = 2\nwhile True: n *= n", "int('9' * 100000)"]);
    assert!(run(&"9".repeat(100_000)).unwrap_err().message().contains("65536 bits"));
}

#[test]
fn memory() {
    let limits = Limits { memory: 1 << 20, ..Limits::default() };
    let hoard = |link| format!("x = 0\nwhile True: x = {link}");
    let mut programs = ["[x]", "(x, 'a' * 1000)", "{0: x}", "lambda x=x: 0", "(x, 1 << 500)"].map(hoard).to_vec();
    programs.push("def f(*args): f(*args)\nf(*range(5000))".into());
    assert_stopped(limits.clone(), "memory limit", &programs);
    // Only what is alive counts.
    run_with(&limits, "for _ in range(1000): x = ['a' * 100000]").unwrap();
}
