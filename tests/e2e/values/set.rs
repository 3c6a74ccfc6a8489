//! `--set` and `--set-string`.

use std::process::Command;

use pkgfn_fixture::{Folder, program, run};
use serde_json::{Value, json};

use super::{command, package, ytt_folder};
use crate::support::{assert_has, documents, failure};

const GIVEN: &str = "list: [{a: 1, b: 2}, {a: 3}]\nmap: {k: 1}\n";

/// Each argument, with the values that it makes beside those of [`GIVEN`].
fn grammar() -> Vec<(&'static str, Value)> {
    vec![
        ("a=1,b=two,", json!({"a": 1, "b": "two"})),
        ("c.d=,c.e=x=y", json!({"c": {"d": "", "e": "x=y"}})),
        (r"f\.g=h\,i\\", json!({"f.g": r"h,i\"})),
        ("t=TRUE,u=false,v=yes", json!({"t": true, "u": false, "v": "yes"})),
        ("i0=0,i1=007,i2=-5,i3=+5,big=10000000", json!({"i0": 0, "i1": "007", "i2": -5, "i3": 5, "big": 10_000_000})),
        ("r=1.5,e=1e3,w=9223372036854775808", json!({"r": "1.5", "e": "1e3", "w": "9223372036854775808"})),
        (r"l={1,x\,y,null,},m={},o=\{x},p=[]", json!({"l": [1, "x,y", null, ""], "m": [""], "o": "{x}", "p": "[]"})),
        ("q[2]=x,s[0][1]=5,s[1].k={a}", json!({"q": [null, null, "x"], "s": [[null, 5], {"k": ["a"]}]})),
        ("z[0]=1,z[0].k=2,sp= é #@ x", json!({"z": [{"k": 2}], "sp": " é #@ x"})),
        ("list[0].a=9,map.j=2", json!({"list": [{"a": 9, "b": 2}, {"a": 3}], "map": {"k": 1, "j": 2}})),
    ]
}

fn flags() -> Vec<&'static str> {
    let sets = grammar().into_iter().flat_map(|(argument, _)| ["--set", argument]);
    ["--set-string", "text=1,texts={true,null}", "--set", "text=2", "--values", "given.yml"]
        .into_iter()
        .chain(sets)
        .collect()
}

#[test]
fn set_has_helms_grammar_and_types() {
    let folder = ytt_folder(&[], Value::Null);
    folder.write("given.yml", GIVEN);
    let mut expected = json!({"text": "1", "texts": ["true", "null"], "none": null});
    for (_, values) in grammar() {
        expected.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
    }
    let rendered = run(command(&folder, "render", &flags()).args(["--set", "none=null"]));
    assert_eq!(documents(&rendered)[0]["seen"], expected);
}

#[test]
fn a_chart_gets_from_set_what_helm_would_give_it() {
    let Some(helm) = program("helm") else { return };
    let template =
        "kind: A\nall: {{ toJson .Values }}\nbig: '{{ .Values.big }}'\nin: {{ typeOf (index .Values.s 0 1) }}\n";
    let files = [
        ("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"),
        ("values.yaml", "gone: 1"),
        ("templates/a.yaml", template),
    ];
    let folder = Folder::with_files(&[("package.yml", &package(&files, json!([{"helmTemplate": {}}]), Value::Null))]);
    files.iter().for_each(|(path, text)| drop(folder.write(format!("chart/{path}"), text)));
    folder.write("given.yml", GIVEN);
    let flags = [flags(), vec!["--set", "gone=null"]].concat();
    let real = run(Command::new(helm).args(["template", "chart"]).args(&flags).current_dir(folder.path()));
    assert_has(&real, &["big: '10000000'"]);
    assert_eq!(documents(&run(&mut command(&folder, "render", &flags))), documents(&real));
}

#[test]
fn a_malformed_set_is_wrong_usage_and_shows_no_value() {
    let folder = ytt_folder(&[], Value::Null);
    for (argument, cause) in [
        ("password=one,hunter2", "after the value of `password`: expected KEY=VALUE"),
        ("a..b=hunter2", "a key is empty"),
        ("=hunter2", "a key is empty"),
        ("a[-1]=hunter2", "an index must be"),
        ("a[70000]=hunter2", "an index must be"),
        ("a[0]b=hunter2", "a `.` is missing"),
        ("a={hunter2", "no closing `}`"),
    ] {
        let output = command(&folder, "render", &["--set", argument]).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_has(&stderr, &[cause]);
        assert!(output.status.code() == Some(2) && !stderr.contains("hunter2"), "{stderr}");
    }
    assert_has(&failure(&mut command(&folder, "render", &["--set", "a=1,a.b=2"])), &["`a.b` needs a map"]);
}

#[test]
fn set_is_only_for_the_new_side_of_a_comparison() {
    let folder = ytt_folder(&[("values.yml", "#@data/values\n---\nreplicas: 1\n")], Value::Null);
    folder.write("old.yml", "replicas: 2");
    let diff = |against| run(&mut command(&folder, "diff", &["--set", "replicas=3", "--against", against]));
    assert_has(&diff("old.yml"), &["-   replicas: 2", "+   replicas: 3"]);
    assert_has(&diff("package.yml"), &["-   replicas: 1", "+   replicas: 3"]);
}
