//! What errors say.

use pkgfn_starlark::ErrorKind;

use crate::run;

#[test]
fn an_error_has_the_call_stack() {
    let error = run("def inner(n):\n  return (1 +\n    1 // n)\nend\nouter = lambda: max([0], key=inner)\n\nouter()");
    let expected = "cannot divide by zero
  --> test.star:3 in inner
  --> test.star:5 in lambda
  --> test.star:7";
    assert_eq!(error.unwrap_err().to_string(), expected);
}

#[test]
fn a_syntax_error_has_its_line() {
    let cases = [
        ("x = 1\nif x:\n  if x:\n  end\n", 2),
        ("x = '''\n\n'''\ny = )", 4),
        ("x = [\n  1,  # one\n  2 3\n]", 3),
        ("x = 1 + \\\n  missing", 2),
        ("x = 1\r\n\r\nend\r\n", 3),
    ];
    for (code, line) in cases {
        let error = run(code).unwrap_err();
        assert_eq!((error.kind(), error.frames()[0].line), (ErrorKind::Syntax, line), "{code}");
    }
}

#[test]
fn errors_give_advice() {
    let cases = [
        ("replicas = 1\nreplica", "did you mean `replicas`?"),
        ("def f(port): return prot", "did you mean `port`?"),
        ("true", "did you mean `True`?"),
        ("null", "did you mean `None`?"),
        ("''.starts_with('a')", "did you mean `startswith`?"),
        ("(lambda name: 0)(nmae=1)", "did you mean `name`?"),
        ("sorted([], reversed=True)", "did you mean `reverse`?"),
        ("1 && 2", "write `and` for `&&`"),
        ("x = (1,\n2", "a bracket from line 1 is still open"),
    ];
    for (code, help) in cases {
        assert_eq!(run(code).unwrap_err().help(), Some(help), "{code}");
    }
    assert_eq!(run("replicas = 1\nzebra").unwrap_err().help(), None);
}

#[test]
fn a_failed_conversion_does_not_quote_the_text() {
    for code in ["int('hunter2')", "float('hunter2')", "'%d' % 'hunter2'", "'hunter2' + 1"] {
        assert!(!run(code).unwrap_err().to_string().contains("hunter2"), "{code}");
    }
}
