//! What is generated from the schemas and the command line.

use std::process::Command;
use std::{env, fs};

use pkgfn_fixture::{Folder, run, workspace_root};
use pkgfn_wire::Schema;

use crate::support::{app, assert_has, documents, pkgfn};

#[test]
fn the_reference_is_up_to_date() {
    let folder = Folder::new();
    for name in ["vendir", "ytt", "kbld", "helm", "sops", "cue", "kapp", "operations"] {
        let page = run(&mut pkgfn(&folder, &["function", "docs", name]));
        let path = workspace_root().join(format!("docs/reference/{name}.md"));
        if env::var_os("PKGFN_UPDATE").is_some() {
            fs::write(&path, &page).unwrap();
        }
        assert!(fs::read_to_string(&path).unwrap() == page, "{name}.md is out of date; run this with PKGFN_UPDATE=1");
    }
}

#[test]
fn the_editors_schema_checks_steps_in_both_forms() {
    let function = "{apiVersion: data.packaging.carvel.dev/v1alpha2, kind: PackageFunction, metadata: {name: mine},\n \
                    spec: {function: mine, optionsSchema: {openAPIv3: {properties: {count: {type: integer}}}}}}";
    let folder = Folder::with_files(&[("function.yml", function)]);
    let schema =
        Schema::new(serde_json::from_str(&run(&mut pkgfn(&folder, &["schema", "-f", "function.yml"]))).unwrap());
    let check =
        |yaml: &str| documents(yaml).into_iter().try_for_each(|it| schema.check(it.0, |_, error| error).map(drop));
    check(function).unwrap();
    check(&fs::read_to_string(workspace_root().join("examples/hello/package.yml")).unwrap()).unwrap();
    for (right, wrong) in [
        ("fetch: [{git: {url: u, ref: r}, path: p}]", "fetch: [{git: {url: u, rev: r}}]"),
        ("template: [{ytt: {paths: [a]}}]", "template: [{kapp: {}}]"),
        (
            "template: [function: {ref: ytt, options: {paths: []}}]",
            "template: [function: {ref: ytt, options: {path: 1}}]",
        ),
        (
            "deploy: [function: {ref: mine, options: {count: 1}}]",
            "deploy: [function: {ref: mine, options: {count: a}}]",
        ),
        ("deploy: [function: {ref: other, options: {any: 1}}]", "deploy: [function: {ref: other, image: other}]"),
    ] {
        check(&app(right)).unwrap();
        assert!(check(&app(wrong)).is_err(), "{wrong}");
    }
}

#[test]
fn bash_completes_a_subcommand() {
    let folder = Folder::new();
    let script = folder.write("pkgfn.bash", run(&mut pkgfn(&folder, &["completions", "bash"])));
    let complete =
        ". \"$0\"; COMP_WORDS=(pkgfn function rel); COMP_CWORD=2; _pkgfn pkgfn rel function; echo $COMPREPLY";
    assert_has(&run(Command::new("bash").args(["-c", complete]).arg(script)), &["release"]);
}
