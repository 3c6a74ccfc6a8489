//! `pkgfn render`: layouts, values, PackageInstalls and stopping early.

use pkgfn_fixture::{Folder, run, workspace_root};
use serde_json::json;

use crate::support::{app, assert_has, documents, failure, pkgfn};

/// A ytt template that prints its data values.
const ECHO: &str = r##""#@ load(\"@ytt:data\", \"data\")\nseen: #@ data.values""##;

fn render(folder: &Folder, more: &[&str]) -> std::process::Command {
    let mut command = pkgfn(folder, &["render", "-f", "app.yml"]);
    command.args(more);
    command
}

#[test]
fn the_hello_example_renders_as_its_readme_says() {
    let hello = |more: &[&str]| {
        let folder = Folder::new();
        run(pkgfn(&folder, &["render", "-f", "examples/hello/package.yml"]).args(more).current_dir(workspace_root()))
    };
    let rendered = documents(&hello(&["--values", "examples/hello/values.yml"]));
    assert_eq!(rendered[0]["data"]["index.html"], "Hej, world!");
    assert_eq!(rendered[1]["spec"]["template"]["spec"]["containers"][0]["image"], "nginx:1.27");
    assert_has(&hello(&[]), &["Hello, world!"]);
    assert_eq!(hello(&["--after", "fetch"]), "config/hello.yml\nconfig/schema.yml\nimages.yml\n");
    assert_has(&hello(&["--after", "config"]), &["image: web-server"]);
}

#[test]
fn fetched_files_are_laid_out_as_kapp_controller_does() {
    let layout = |fetch: &str| {
        let folder = Folder::with_files(&[("app.yml", &app(&format!("fetch: [{fetch}]\ntemplate: [ytt: {{}}]")))]);
        let output = render(&folder, &["--after", "fetch"]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let step = |path: &str| format!("{{inline: {{paths: {{a: b}}}}, path: '{path}'}}");
    assert_eq!(layout(&step("")), "a\n");
    assert_eq!(layout(&step("own")), "own/a\n");
    assert_eq!(layout(&[step(""), step("x/y"), step("")].join(",")), "0/a\n2/a\nx/y/a\n");
    assert_has(&layout(&[step("x"), step("x/y")].join(",")), &["fetch step 2 (vendir): its folder overlaps"]);
    assert_has(&layout(&step("../out")), &["fetch step 1", "leaves the tree"]);
}

#[test]
fn values_go_to_the_first_step_that_takes_them_or_to_a_named_one() {
    let spec = format!(
        "fetch: [inline: {{paths: {{a.yml: 'first: true'}}}}]\ntemplate:\n- kbld: {{}}\n\
         - ytt: {{inline: {{paths: {{b.yml: {ECHO}}}}}}}\n\
         - function: {{ref: ytt, name: last, options: {{inline: {{paths: {{c.yml: {ECHO}}}}}}}}}"
    );
    let folder = Folder::with_files(&[("app.yml", &app(&spec)), ("a.yml", "a: 1"), ("b.yml", "b: 2")]);
    for address in ["last=b.yml", "3=b.yml"] {
        let rendered = documents(&run(&mut render(&folder, &["--values", "a.yml", "--values", address])));
        assert_eq!([&rendered[1]["seen"], &rendered[2]["seen"]], [&json!({"a": 1}), &json!({"b": 2})]);
    }
    assert_has(
        &failure(&mut render(&folder, &["--values", "kbld=a.yml"])),
        &["template step 1 (kbld) takes no values"],
    );
    assert_has(&failure(&mut render(&folder, &["--values", "lats=a.yml"])), &["no step `lats`", "(last: ytt)"]);
    assert_has(&failure(&mut render(&folder, &["--values", "ytt=a.yml"])), &["several steps call `ytt`"]);
}

#[test]
fn a_package_install_selects_its_version_and_brings_values_and_overlays() {
    let package = |version: &str| {
        format!(
            "---\napiVersion: data.packaging.carvel.dev/v1alpha1\nkind: Package\nmetadata: {{name: a.b.c.{version}}}\n\
             spec: {{refName: a.b.c, version: {version}, template: {{spec: {{\n\
             \x20 fetch: [inline: {{paths: {{a.yml: {ECHO}, b.yml: 'version: {version}'}}}}], template: [ytt: {{}}]}}}}}}\n"
        )
    };
    let install = r#"
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: shop
  annotations: {ext.packaging.carvel.dev/ytt-paths-from-secret-name.0: overlay}
spec:
  packageRef: {refName: a.b.c, versionSelection: {constraints: "<2.0.0"}}
  values: [secretRef: {name: values}]
---
{apiVersion: v1, kind: Secret, metadata: {name: values}, data: {values.yml: YTogMQ==}}
---
{apiVersion: v1, kind: Secret, metadata: {name: overlay}, stringData: {more.yml: "added: true"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: passed-over}}
"#;
    let packages = ["1.2.0", "1.10.0", "1.11.0-rc.1", "2.0.0"].map(package).concat();
    let folder = Folder::with_files(&[("app.yml", install), ("repository/packages.yml", &packages)]);
    let rendered = run(&mut render(&folder, &["-f", "repository"]));
    assert_eq!(rendered, "seen:\n  a: 1\n---\nversion: 1.10.0\n---\nadded: true\n");
    assert_has(&failure(&mut render(&folder, &[])), &["no Package has the `refName` `a.b.c`", "app.yml:8"]);
    assert_has(
        &failure(&mut pkgfn(&folder, &["render", "-f", "repository"])),
        &["two manifests make an app named `a`"],
    );
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let manifest = app(&format!("fetch:\n- inline:\n    paths:\n      a.yml: {ECHO}\ntemplate: [ytt: {{}}]"));
    let values = "name: Åsa\nnote: |\n  two\n  lines\n";
    let utf16 = |text: &str| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        utf16,
        |text| format!("---\n# nothing\n---\n{text}---\n").into(),
        |text| format!("{:#}", documents(text)[0].0).replace("  ", "\t").into(),
    ];
    for (index, save) in forms.into_iter().enumerate() {
        let folder = Folder::new();
        folder.write("app.yml", save(&manifest));
        folder.write("values.yml", save(values));
        let rendered = run(&mut render(&folder, &["--values", "values.yml"]));
        assert_eq!(rendered, "seen:\n  name: Åsa\n  note: |\n    two\n    lines\n", "form {index}");
    }
}

#[test]
fn the_fetched_tree_can_be_written_out_but_not_over_files() {
    let folder =
        Folder::with_files(&[("app.yml", &app("fetch: [inline: {paths: {a.yml: 'a: 1'}}]\ntemplate: [ytt: {}]"))]);
    assert_eq!(run(&mut render(&folder, &["--output-dir", "out"])), "a: 1\n");
    assert_eq!(run(&mut render(&folder, &["--from-dir", "out"])), "a: 1\n");
    assert_has(&failure(&mut render(&folder, &["--output-dir", "out"])), &["out is not empty"]);
}
