//! The language, by example.

use pkgfn_fixture::Examples;

use crate::run;

pub fn examples() -> Examples {
    Examples::read("tests/starlark/examples", "")
}

#[test]
fn examples_give_their_results() {
    examples().check(|code| run(code).map_err(|error| error.message().into()));
}

#[test]
fn ytt_agrees_with_the_examples() {
    examples().check_against_ytt();
}

#[test]
fn is_right_where_ytt_is_not() {
    assert_eq!(run("inf = float('inf')\nresult = [inf > 1, -inf < 1, 1 != inf - inf]").unwrap(), "[True, True, True]");
    assert_eq!(run("def empty():\nend\nresult = empty()").unwrap(), "None");
    assert_eq!(run("x = [[[[[[[[[[[[1]]]]]]]]]]]]\nresult = x == x").unwrap(), "True");
    assert_eq!(run(&format!("result = max({}2)", "1, ".repeat(300))).unwrap(), "2");
}
