//! A Package that is run without a PackageInstall never takes the app of another.

use pkgfn_fixture::{Cluster, Folder, Namespace, run};
use serde_json::json;

use crate::support::{assert_has, failure, pkgfn, pkgfn_in};

/// A Package whose one ConfigMap has the name `object`.
fn package(ref_name: &str, object: &str) -> String {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": object}}).to_string();
    let steps = json!({"fetch": [{"inline": {"paths": {"a.yml": object}}}], "template": [{"ytt": {}}], "deploy": [{"kapp": {}}]});
    let spec = json!({"refName": ref_name, "version": "1.0.0", "template": {"spec": steps}});
    let name = format!("{ref_name}.1.0.0");
    json!({"apiVersion": "data.packaging.carvel.dev/v1alpha1", "kind": "Package", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn install(kind: &str, name: &str) -> String {
    format!(
        "{{apiVersion: packaging.carvel.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, \
         spec: {{packageRef: {{refName: cache.two.test, versionSelection: {{constraints: 1.0.0}}}}}}}}"
    )
}

fn folder() -> Folder {
    Folder::with_files(&[
        ("one.yml", &package("cache.one.test", "one")),
        ("renamed.yml", &package("cache.one.test", "renamed")),
        ("two.yml", &package("cache.two.test", "two")),
        ("installs/install.yml", &install("PackageInstall", "cache")),
        ("misspelt.yml", &install("PackageInstal", "cache")),
    ])
}

fn objects(namespace: &Namespace) -> Vec<serde_json::Value> {
    namespace.list("configmaps", "kapp.k14s.io/app").iter().map(|object| object["metadata"]["name"].clone()).collect()
}

#[test]
fn a_namesake_is_refused() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, folder) = (cluster.namespace("namesakes"), folder());
    let command = |verb, files: &[&str]| {
        let mut command = pkgfn_in(namespace.kubeconfig(), &folder, &[verb, "-n", namespace.name(), "--yes", "-f"]);
        command.args(files);
        command
    };
    run(&mut command("deploy", &["one.yml"]));

    // Without a name on record, only what the Package declares can tell.
    namespace.run(&["annotate", "configmap", "cache.app", "pkgfn.carvel.dev/package-"]);
    assert_has(&failure(&mut command("deploy", &["two.yml"])), &["may be another Package"]);
    run(&mut command("deploy", &["one.yml"]));

    for verb in ["deploy", "diff", "inspect", "delete"] {
        assert_has(&failure(&mut command(verb, &["two.yml"])), &["belongs to the Package `cache.one.test`"]);
    }
    assert_eq!(objects(&namespace), ["one"]);
    run(&mut command("deploy", &["renamed.yml"]));
    assert_eq!(objects(&namespace), ["renamed"]);

    run(&mut command("deploy", &["two.yml", "installs"]));
    assert_eq!(objects(&namespace), ["two"]);
    assert_has(&failure(&mut command("deploy", &["one.yml"])), &["belongs to the Package `cache.two.test`"]);
}

#[test]
fn a_package_install_is_not_passed_over() {
    let folder = folder();
    let error = failure(&mut pkgfn(&folder, &["render", "-f", "two.yml", "misspelt.yml"]));
    assert_has(&error, &["misspelt.yml", "did you mean `PackageInstall`"]);

    // In a linked folder, with a link back.
    std::fs::create_dir(folder.join("all")).unwrap();
    std::os::unix::fs::symlink("../installs", folder.join("all/linked")).unwrap();
    std::os::unix::fs::symlink("../all", folder.join("installs/back")).unwrap();
    let rendered = run(&mut pkgfn(&folder, &["render", "-f", "one.yml", "two.yml", "all"]));
    assert!(rendered.contains("name: two") && !rendered.contains("name: one"), "{rendered}");
}
