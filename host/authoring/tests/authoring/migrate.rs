//! Each case also checks that a second run changes nothing, and that `compile` gives back the data.

use std::path::Path;

use pkgfn_authoring::{Migration, migrate};
use pkgfn_planner::Origin;
use pkgfn_planner::compile::{Schemas, compile};
use pkgfn_yaml::json::{emit, parse_all};
use serde_json::Value;

const APP: &str = "apiVersion: kappctrl.k14s.io/v1alpha1\nkind: App\nmetadata: {name: shop}\nspec:\n";

fn run(name: &str, text: &str) -> Migration {
    migrate(Path::new(name), text.as_bytes()).unwrap()
}

fn compiled(text: &str) -> Vec<Value> {
    let one = |document: &Value| compile(&Origin::of_value("app", document), &Schemas::new()).unwrap();
    parse_all(text.as_bytes()).unwrap().iter().map(one).collect()
}

#[track_caller]
fn assert_migrates(before: &str, after: &str) {
    assert_eq!(run("app.yml", before).text, after);
    let again = run("app.yml", after);
    assert_eq!((again.text.as_str(), again.steps), (after, 0));
    assert_eq!(compiled(after), parse_all(before.as_bytes()).unwrap());
}

#[test]
fn keeps_comments_and_layout() {
    let (before, after) = (include_str!("before.yml"), include_str!("after.yml"));
    assert_migrates(before, after);
    assert_migrates(&before.replace('\n', "\r\n"), &after.replace('\n', "\r\n"));
    assert_migrates(&format!("\u{feff}{}", before.trim_end()), &format!("\u{feff}{}", after.trim_end()));
}

#[test]
fn follows_the_indentation_in_use() {
    let before = "    template:\n        - kbld:\n              paths: [é]\n";
    let after = "    template:\n        - function:\n              ref: kbld\n              options:\n                  paths: [é]\n";
    assert_migrates(&format!("{APP}{before}"), &format!("{APP}{after}"));
}

#[test]
fn flow_style_stays_and_json_stays_json() {
    let before = "  fetch: [{path: é, git: {url: u}}]\n  template: [ytt: {}, {kbld: {}}]\n";
    let after = "  fetch: [{path: é, function: {ref: vendir, options: {git: {url: u}}}}]\n  \
                 template: [function: {ref: ytt, options: {}}, {function: {ref: kbld, options: {}}}]\n";
    let (before, after) = (format!("{APP}{before}"), format!("{APP}{after}"));
    assert_migrates(&before, &after);
    let [before, after] = [before, after].map(|text| parse_all(text.as_bytes()).unwrap().remove(0));
    assert_eq!(serde_json::from_str::<Value>(&run("app.json", &format!("{before:#}")).text).unwrap(), after);
}

#[test]
fn an_alias_follows_its_anchor() {
    let before = "  template:\n  - &step\n    ytt: &options\n      paths: [a]\n  - *step\n  - kbld: *options\n";
    let after = "  template:\n  - &step\n    function:\n      ref: ytt\n      options: &options\n        paths: [a]\n  \
                 - *step\n  - function:\n      ref: kbld\n      options: *options\n";
    assert_migrates(&format!("{APP}{before}"), &format!("{APP}{after}"));
}

#[test]
fn refuses_to_change_what_shares_an_anchor() {
    let text = format!("{APP}  template:\n  - &step {{ytt: {{}}}}\nstatus: *step\n");
    let error = migrate(Path::new("app.yml"), text.as_bytes()).err().unwrap().to_string();
    assert!(error.contains("app.yml") && error.contains("anchors"), "{error}");
}

#[test]
fn says_why_it_leaves_a_file_alone() {
    let app = format!("{APP}  template:\n  - ytt: {{}}\n");
    let build = "apiVersion: kctrl.carvel.dev/v1alpha1\nkind: PackageBuild\n\
                 spec: {template: {spec: {app: {spec: {template: [ytt: {}]}}}}}\n";
    let marked = emit(&compiled(&format!("{app}  - function: {{ref: mine}}\n"))[0]);
    for (name, text, reason) in [
        ("package-resources.yml", app.as_str(), "kctrl"),
        ("carvel-artifacts/packages/a/package.yml", &app, "kctrl"),
        ("renamed.yml", build, "kctrl"),
        ("overlay.yml", &format!("#@overlay/match by=overlay.all\n---\n{app}"), "overlays"),
        ("app.yml", &marked, "compiled"),
    ] {
        let migration = run(name, text);
        assert_eq!((migration.text.as_str(), migration.steps), (text, 0));
        assert!(migration.notes.concat().contains(reason), "{name}: {:?}", migration.notes);
    }
    assert_eq!(run("package-build.source.yml", build).steps, 1);
}

#[test]
fn a_ytt_template_keeps_its_annotations_in_place() {
    let migration = run("app.yml", &format!("{APP}  deploy:\n  #@ if/end on:\n  - kapp:\n      intoNs: #@ ns\n"));
    let steps = "  #@ if/end on:\n  - function:\n      ref: kapp\n      options:\n        intoNs: #@ ns\n";
    assert_eq!(migration.text, format!("{APP}  deploy:\n{steps}"));
    assert!(migration.notes.concat().contains("pkgfn compile"));
}
