//! `pkgfn compile`.

use std::fs;

use pkgfn_fixture::{Folder, run};

use crate::support::{app, assert_has, failure, pkgfn};

const PACKAGE: &str = r##"
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata: {name: shop.example.com.1.0.0}
spec:
  refName: shop.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - function:
          ref: vendir
          options:
            inline:
              paths:
                values.yml: "#@data/values\n---\nsize: 1"
                shop.yml: "#@ load('@ytt:data', 'data')\nsize: #@ data.values.size"
                skipped.yml: "skipped: true"
            excludePaths: [skipped.yml]
      template:
      - function: {ref: ytt, name: base, timeout: 1m}
      - function: {ref: kbld}
      deploy:
      - function: {ref: kapp, options: {serverSideApply: true}}
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: shop
  annotations: {ext.packaging.carvel.dev/ytt-paths-from-secret-name: overlay}
spec:
  packageRef: {refName: shop.example.com, versionSelection: {constraints: 1.0.0}}
  values: [{secretRef: {name: values}}]
---
{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yml: "size: 2"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: overlay}, stringData: {more.yml: "more: true"}}
"##;

#[test]
fn a_compiled_package_renders_the_same() {
    let folder = Folder::with_files(&[("source.yml", PACKAGE)]);
    let compiled = run(&mut pkgfn(&folder, &["compile", "-f", "source.yml"]));
    assert_has(&compiled, &["- kbld: {}", "needs pkgfn", "serverSideApply: true", "kind: Secret"]);
    folder.write("compiled.yml", &compiled);
    let [before, after] = ["source.yml", "compiled.yml"].map(|file| run(&mut pkgfn(&folder, &["render", "-f", file])));
    assert_eq!(before, "---\nsize: 2\n---\nmore: true\n");
    assert_eq!(after, before);
    assert_eq!(run(&mut pkgfn(&folder, &["compile", "-f", "compiled.yml"])), compiled);
}

#[test]
fn wrong_options_are_refused_with_their_line() {
    let folder = Folder::with_files(&[("app.yml", &app("template:\n- function: {ref: ytt, options: {path: [a]}}"))]);
    let error = failure(&mut pkgfn(&folder, &["compile", "-f", "app.yml"]));
    assert_has(&error, &["template step 1 (ytt)", "app.yml:6", "did you mean `paths`?"]);
}

#[test]
fn an_unknown_function_is_compiled_with_a_warning() {
    let folder = Folder::with_files(&[("app.yml", &app("template: [{function: {ref: yt}}]"))]);
    let output = pkgfn(&folder, &["compile", "-f", "app.yml"]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), &["ref: yt\n"]);
    assert_has(&String::from_utf8_lossy(&output.stderr), &["warning: template step 1 (yt)", "did you mean `ytt`?"]);
}

#[test]
fn template_and_deploy_images_go_into_the_lock() {
    let spec = "fetch: [{function: {image: example.com/early@sha256:aa}}]\n\
                template: [{function: {image: example.com/late@sha256:bb}}]";
    let folder = Folder::with_files(&[("app.yml", &app(spec)), ("tag.yml", &app(&spec.replace("@sha256:bb", ":1")))]);
    run(&mut pkgfn(&folder, &["compile", "-f", "app.yml", "--images-lock", ".imgpkg/images.yml"]));
    let lock = fs::read_to_string(folder.join(".imgpkg/images.yml")).unwrap();
    assert!(lock.contains("image: example.com/late@sha256:bb") && !lock.contains("early"), "{lock}");
    assert_has(&failure(&mut pkgfn(&folder, &["compile", "-f", "tag.yml", "--images-lock", "lock"])), &["no digest"]);
}
