//! `pkgfn migrate` over files and folders. pkgfn-authoring tests the rewriting itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use pkgfn_fixture::{Folder, run};

use crate::support::{app, assert_has, documents, failure, pkgfn};

const STEPS: &str = "fetch:\n- inline: {paths: {a.yml: 'kind: A'}}\ntemplate:\n- ytt: {} # stays\ndeploy:\n- kapp: {}";

#[test]
fn writes_a_folder_and_leaves_what_is_not_its_own() {
    let (app, chart) = (app(STEPS), "{{ if .Values.on }}\nkind: A\n{{ end }}\n");
    let folder =
        Folder::with_files(&[("real.yml", &app), ("in/package-resources.yml", &app), ("in/chart.yaml", chart)]);
    symlink("../real.yml", folder.join("in/app.yml")).unwrap();
    fs::set_permissions(folder.join("real.yml"), Permissions::from_mode(0o640)).unwrap();
    let read = |path| fs::read_to_string(folder.join(path)).unwrap();
    let rendered = run(&mut pkgfn(&folder, &["render", "-f", "real.yml"]));
    let printed = run(&mut pkgfn(&folder, &["migrate", "-f", "real.yml"]));
    assert_eq!(documents(&run(&mut pkgfn(&folder, &["migrate", "-f", "in"]))).len(), 2);
    assert_eq!(read("real.yml"), app);

    let output = pkgfn(&folder, &["migrate", "-f", "in", "--write"]).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty());
    let notes = ["in/app.yml: migrated 3 steps", "package-resources.yml: left alone: kctrl"];
    assert_has(&String::from_utf8_lossy(&output.stderr), &notes);
    assert_has(&printed, &["options: {} # stays"]);
    assert_eq!([read("real.yml"), read("in/package-resources.yml"), read("in/chart.yaml")], [&printed, &app, chart]);
    assert_eq!(fs::metadata(folder.join("real.yml")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(run(&mut pkgfn(&folder, &["render", "-f", "real.yml"])), rendered);
    assert_eq!(documents(&run(&mut pkgfn(&folder, &["compile", "-f", "real.yml"]))), documents(&app));
}

#[test]
fn one_bad_file_stops_all_writing() {
    let folder = Folder::with_files(&[("app.yml", &app(STEPS)), ("bad.yml", "a: b\nc: [")]);
    assert_has(&failure(&mut pkgfn(&folder, &["migrate", "--write", "-f", "app.yml", "bad.yml"])), &["bad.yml:"]);
    assert_has(&failure(&mut pkgfn(&folder, &["migrate", "--write", "-f", "app.yml", "-"])), &["stdin"]);
    assert_eq!(fs::read_to_string(folder.join("app.yml")).unwrap(), app(STEPS));
}
