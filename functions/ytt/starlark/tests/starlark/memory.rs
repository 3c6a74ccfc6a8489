//! Nothing outlives its thread.

use std::rc::{Rc, Weak};

use pkgfn_starlark::{Host, Limits, Program, Source, Thread, Value};

/// Hands out values that keep `Canary.0` alive.
struct Canary(Weak<()>);

impl Host for Canary {
    fn predeclared(&self, _: &str) -> Option<Value> {
        let held = self.0.upgrade();
        Some(Value::closure("canary", move |_, _| Ok(held.is_some().into())))
    }
}

#[test]
fn cycles_are_freed_when_the_thread_ends() {
    let bodies = [
        "x = [canary]\nx.append(x)",
        "x = [canary, 0]\nx[1] = (x,)",
        "x = [canary]\nx += [x.append]",
        "x = {0: canary}\nx[1] = x",
        "x = {0: canary}\nx[lambda x=x: 0] = 1",
        "held = canary\ndef again(): return again, held",
    ];
    let limits = Limits::default();
    for body in bodies {
        for code in [body.to_owned(), format!("def f():\n{body}\nend\nf()"), format!("{body}\nfail()")] {
            let program = Program::compile(&Source::from_code("cycle", &code), &["canary"], &limits).unwrap();
            let (alive, mut thread) = (Rc::new(()), Thread::new(&limits, None));
            let host = Rc::new(Canary(Rc::downgrade(&alive)));
            drop(thread.run(&program, host.clone()));
            assert!(Rc::strong_count(&alive) > 1, "no cycle in {code}");
            drop(thread);
            assert_eq!((Rc::strong_count(&alive), Rc::strong_count(&host)), (1, 1), "{code}");
        }
    }
}
