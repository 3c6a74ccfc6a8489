//! The programs that the release showed to authors, on today's SDKs. Cargo builds the Rust ones as examples.

use std::fs;
use std::path::PathBuf;

use pkgfn_fixture::{Folder, binary, python, run, workspace_root};

use crate::support::{assert_has, pkgfn, pytest};

// These bring the unit tests that `function init` wrote.
#[expect(dead_code, reason = "its example runs `main`")]
#[path = "../../released/programs/rust/deploy.rs"]
mod deploy;
#[expect(dead_code, reason = "its example runs `main`")]
#[path = "../../released/programs/rust/fetch.rs"]
mod fetch;
#[expect(dead_code, reason = "its example runs `main`")]
#[path = "../../released/programs/rust/template.rs"]
mod template;

fn sample(path: &str) -> PathBuf {
    workspace_root().join("tests/released/programs").join(path)
}

#[track_caller]
fn assert_conforms(cases: &str, server: &[PathBuf]) {
    let folder = Folder::new();
    let mut test = pkgfn(&folder, &["function", "test", "--cases"]);
    test.env("PYTHONPATH", workspace_root().join("sdk/python/src"));
    assert_has(&run(test.arg(sample("cases").join(cases)).arg("--").args(server)), &["works"]);
}

#[test]
fn the_rust_programs_pass_their_cases() {
    for (name, cases) in [
        ("fetch", "fetch"),
        ("template", "template"),
        ("deploy", "deploy"),
        ("add-labels", "template"),
        ("deploy-pipeline", "deploy_pipeline"),
    ] {
        assert_conforms(cases, &[binary(&format!("examples/released-{name}"))]);
    }
}

#[test]
fn the_python_programs_pass_their_tests_and_cases() {
    let Some(python) = python() else { return };
    for (name, cases) in [("fetch", "fetch"), ("template", "template"), ("deploy", "deploy"), ("readme", "template")] {
        let read = |suffix| fs::read_to_string(sample(&format!("python/{name}{suffix}.py"))).unwrap();
        let folder = Folder::with_files(&[("test_function.py", &read("_test"))]);
        let function = folder.write("function.py", read("").replace("__NAME__", name));
        run(pytest(&python, "test_function.py").current_dir(folder.path()));
        assert_conforms(cases, &[python.clone(), function]);
    }
}
