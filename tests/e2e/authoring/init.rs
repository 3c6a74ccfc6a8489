//! `pkgfn function init`. The tutorial's test builds a Rust project.

use std::fs;
use std::process::Command;

use pkgfn_fixture::{Folder, python, run, workspace_root};

use crate::support::{assert_has, failure, pkgfn};

#[test]
fn a_python_project_passes_its_tests_in_each_stage() {
    let Some(python) = python() else { return };
    for stage in ["fetch", "template", "deploy"] {
        let folder = Folder::new();
        let init = ["function", "init", "mine", "--stage", stage, "--language", "python", "--output-dir", "."];
        run(&mut pkgfn(&folder, &init));
        // The project's copy of the SDK, ahead of the one that is installed.
        let sdk = folder.join("vendor/pkgfn/sdk/python/src");
        assert!(sdk.join("pkgfn_sdk/__init__.py").is_file());
        let output =
            run(Command::new(&python).args(["-m", "pytest"]).current_dir(folder.path()).env("PYTHONPATH", &sdk));
        assert_has(&output, &["1 passed"]);
        let mut test = pkgfn(&folder, &["function", "test", "--", "./function.py"]);
        assert_has(&run(test.env("PATH", python.parent().unwrap()).env("PYTHONPATH", &sdk)), &["works", "fails"]);
    }
}

#[test]
fn the_sdk_can_come_from_a_checkout_or_from_git() {
    let root = workspace_root().canonicalize().unwrap().display().to_string();
    let url = "https://git.example/pkgfn";
    for (language, sdk, file, line) in [
        ("rust", root.as_str(), "Cargo.toml", format!("pkgfn-sdk = {{ path = \"{root}/sdk/rust\" }}")),
        ("rust", url, "Cargo.toml", format!("pkgfn-sdk = {{ git = \"{url}\" }}")),
        ("python", url, "requirements.txt", format!("pkgfn-sdk @ git+{url}#subdirectory=sdk/python")),
    ] {
        let folder = Folder::new();
        run(&mut pkgfn(&folder, &["function", "init", "mine", "--stage=fetch", "--language", language, "--sdk", sdk]));
        assert_has(&fs::read_to_string(folder.join("mine").join(file)).unwrap(), &[&line]);
        assert!(!folder.join("mine/vendor").exists());
    }
}

#[test]
fn a_mistake_writes_nothing() {
    let folder = Folder::with_files(&[("taken/README.md", "mine")]);
    for (arguments, message) in [
        (["taken"].as_slice(), "taken is not empty"),
        (&["../Up"], "cannot be a function's name"),
        (&["build"], "Cargo cannot build"),
        (&["mine", "--sdk", "taken"], "neither a checkout"),
    ] {
        assert_has(&failure(pkgfn(&folder, &["function", "init", "--stage=fetch"]).args(arguments)), &[message]);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.join("taken/README.md")).unwrap(), "mine");
}
