//! function.yml, and the projects that `init` makes.

use pkgfn_fixture::{Folder, program, run};
use serde_json::{Value, json};

use super::{SERVICE, can_confine, declared, render, render_with};
use crate::support::{assert_has, documents, failure, pkgfn};

#[test]
fn a_new_fetch_project_conforms() {
    let (Some(_), true) = (program("jq"), can_confine()) else { return };
    let folder = Folder::new();
    // The tutorial's test takes a template function through the same.
    run(&mut pkgfn(&folder, &["function", "init", "no", "--stage=fetch", "--language=exec", "--output-dir=."]));
    assert_has(&run(&mut pkgfn(&folder, &["function", "test", "--program", "."])), &["works", "fails", " 0 failed"]);
    let deploy = failure(&mut pkgfn(&folder, &["function", "init", "mine", "--stage=deploy", "--language=exec"]));
    assert_has(&deploy, &["fetch or a template"]);
    assert!(!folder.join("mine").exists());
}

#[test]
fn options_are_described_checked_and_filled_in() {
    let options = "options:\n  size: {type: integer, default: 2, description: How many.}\n  zone: {type: string}";
    let fields = format!("version: 1.2.0\nsummary: Sizes.\nrequired: [zone]\n{options}");
    let folder = declared(&fields, r#"cat >/dev/null; cat "$PKGFN_OPTIONS""#);
    let with = |options: &str| render_with(&folder, "./run.sh", SERVICE, &format!("options: {options}"));
    assert_eq!(documents(&run(&mut with("{zone: a}")))[0].0, json!({"zone": "a", "size": 2}));
    assert_has(&failure(&mut with("{sise: 1}")), &["did you mean `size`?", "missing option `zone`"]);

    let describe = run(&mut pkgfn(&folder, &["function", "serve", ".", "--describe"]));
    let described: Value = serde_json::from_str(&describe).unwrap();
    assert_eq!([&described["name"], &described["version"], &described["summary"]], ["mine", "1.2.0", "Sizes."]);
    assert_eq!(described["optionsSchema"]["properties"]["size"]["description"], "How many.");
}

#[test]
fn a_mistake_in_the_file_is_shown_at_its_line() {
    for (field, message) in [
        ("tool: [jq]", "did you mean `tools`?"),
        ("stage: deploy", "field `stage`"),
        ("files: [../keys]", "not within the function's folder"),
        ("tools: [/bin/cat]", "not a program's name"),
        ("env: [A=b]", "only the names of variables"),
        ("required: [size]", "not among `options`"),
        ("options: {size: integer}", "not a JSON Schema"),
        ("options: {size: {type: int}}", "option `size`"),
        ("values: true\nstage: fetch", "only for a template function"),
        ("reusable: true\nstage: fetch", "only for a template function"),
        ("values: true\nformat: krm", "takes a `functionConfig`"),
    ] {
        assert_has(&failure(&mut render(&declared(field, "cat"))), &[message, "function.yml:3"]);
    }
    assert_has(&failure(&mut render(&declared("tools: [no-such-tool]", "cat"))), &["`no-such-tool` is not on PATH"]);
    assert_has(&failure(&mut render(&declared("files: [missing]", "cat"))), &["`files`: missing"]);
}

#[test]
fn a_program_gets_its_arguments_variables_files_and_only_its_tools() {
    let body = r#"cat; echo ---; echo "{argument: $1, region: $REGION, file: $(cat "$PKGFN_FUNCTION_DIR/own")}""#;
    let folder = declared("args: [a b]\nenv: [REGION]\nfiles: [own]\ntools: [cat]", body);
    folder.write("own", "here");
    let output = documents(&run(render(&folder).env("REGION", "eu")));
    assert_eq!(output[1].0, json!({"argument": "a b", "region": "eu", "file": "here"}));
    assert_has(&failure(&mut render(&declared("tools: [cat]", "sort"))), &["sort", "only the `tools`"]);
}

#[test]
fn the_program_may_be_one_of_the_systems() {
    let folder = Folder::with_files(&[("function.yml", "{name: mine, program: sed, args: [s/web/shop/]}")]);
    assert_eq!(documents(&run(&mut render_with(&folder, ".", SERVICE, "")))[0].name(), "shop");
}

#[test]
fn an_argument_names_the_functions_file_and_not_the_packages() {
    let manifest = "{name: mine, program: sed, args: [-f, ./edit.sed], files: [edit.sed]}";
    let folder = Folder::with_files(&[
        ("function.yml", manifest),
        ("edit.sed", "s/web/own/"),
        ("fetched/edit.sed", "s/web/other/"),
    ]);
    assert_eq!(documents(&run(&mut render_with(&folder, ".", SERVICE, "")))[0].name(), "own");
}
