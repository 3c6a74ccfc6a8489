//! The command line chooses and installs a PackageInstall's Package by kapp-controller's rules.

use std::process::Command;

use pkgfn_fixture::{Cluster, Folder, Namespace, run};
use serde_json::{Value, json};

use crate::bridge::host::define_apps;
use crate::support::{assert_has, failure, pkgfn, pkgfn_in};

/// Its one ConfigMap has its version.
fn package(version: &str, kubernetes: &str) -> Value {
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "release"}, "data": {"version": version}});
    let fetch = json!({"inline": {"paths": {"a.yml": map.to_string()}}});
    json!({
        "apiVersion": "data.packaging.carvel.dev/v1alpha1", "kind": "Package", "metadata": {"name": version},
        "spec": {
            "refName": "shop.a.test", "version": version, "kubernetesVersionSelection": {"constraints": kubernetes},
            "template": {"spec": {"fetch": [fetch], "template": [{"ytt": {}}], "deploy": [{"kapp": {}}]}},
        },
    })
}

fn install() -> Value {
    json!({
        "apiVersion": "packaging.carvel.dev/v1alpha1", "kind": "PackageInstall", "metadata": {"name": "shop"},
        "spec": {"packageRef": {"refName": "shop.a.test", "versionSelection": {}}},
    })
}

struct Shop<'a>(Namespace<'a>, Folder);

impl Shop<'_> {
    fn new() -> Option<Self> {
        Some(Self(Cluster::shared()?.namespace("installs"), Folder::new()))
    }

    fn command(&self, verb: &str, manifests: &[&Value]) -> Command {
        self.1.write("all.yml", json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string());
        pkgfn_in(self.0.kubeconfig(), &self.1, &[verb, "-f", "all.yml", "-n", self.0.name(), "--yes"])
    }

    fn version(&self) -> Value {
        self.0.find("configmap", "release").unwrap_or_default()["data"]["version"].clone()
    }
}

#[test]
fn a_package_must_work_in_the_cluster() {
    let Some(shop) = Shop::new() else { return };
    let (old, new) = (package("1.0.0", ">=1.20.0"), package("2.0.0", ">=1.99.0"));
    run(&mut shop.command("deploy", &[&old, &new, &install()]));
    assert_eq!(shop.version(), "1.0.0");

    let render = |more: &[&str]| pkgfn(&shop.1, &["render", "-f", "all.yml"]).args(more).output().unwrap();
    assert_has(&String::from_utf8_lossy(&render(&["--kubernetes-version", "1.30.0"]).stdout), &["1.0.0"]);
    assert_has(&String::from_utf8_lossy(&render(&[]).stderr), &["2.0.0 needs Kubernetes >=1.99.0", "not known"]);

    let mut other = new.clone();
    other["spec"]["template"]["spec"]["deploy"] = json!([{"function": {"ref": "absent"}}]);
    assert_has(&run(&mut shop.command("inspect", &[&old, &other, &install()])), &["release"]);

    assert_has(&failure(&mut shop.command("deploy", &[&new, &install()])), &["needs Kubernetes >=1.99.0"]);
    run(&mut shop.command("delete", &[&new, &install()]));
    assert_eq!(shop.version(), Value::Null);
}

#[test]
fn a_downgrade_must_be_allowed() {
    let Some(shop) = Shop::new() else { return };
    let (old, new, mut allowing) = (package("1.0.0", ""), package("2.0.0", ""), install());
    run(&mut shop.command("deploy", &[&old, &new, &install()]));
    for verb in ["diff", "deploy"] {
        assert_has(&failure(&mut shop.command(verb, &[&old, &install()])), &["lower than 2.0.0", "downgradable"]);
    }
    assert_eq!(shop.version(), "2.0.0");

    allowing["metadata"]["annotations"] = json!({"packaging.carvel.dev/downgradable": ""});
    run(&mut shop.command("deploy", &[&old, &allowing]));
    run(&mut shop.command("deploy", &[&old, &install()]));
    assert_eq!(shop.version(), "1.0.0");

    // What kapp-controller has installed counts too.
    define_apps(Cluster::shared().unwrap());
    shop.0.apply(&install().to_string());
    let status = json!({"status": {"lastAttemptedVersion": "3.0.0"}}).to_string();
    shop.0.run(&["patch", "packageinstall", "shop", "--subresource=status", "--type=merge", "-p", &status]);
    assert_has(&failure(&mut shop.command("deploy", &[&new, &install()])), &["lower than 3.0.0"]);
}

#[test]
fn a_paused_app_is_not_deployed_but_can_be_deleted() {
    let Some(shop) = Shop::new() else { return };
    run(&mut shop.command("deploy", &[&package("1.0.0", ""), &install()]));
    let (new, mut stopped) = (package("2.0.0", ""), install());
    for field in ["paused", "canceled"] {
        stopped = install();
        stopped["spec"][field] = true.into();
        let mut broken = stopped.clone();
        broken["spec"]["serviceAccountName"] = "absent".into();
        let output = shop.command("deploy", &[&new, &broken]).output().unwrap();
        assert!(output.status.success());
        assert_has(&String::from_utf8_lossy(&output.stderr), &["`shop` is paused or canceled"]);
        assert_eq!(shop.version(), "1.0.0");
    }
    run(&mut shop.command("delete", &[&new, &stopped]));
    assert_eq!(shop.version(), Value::Null);
}

#[test]
fn a_key_among_others_is_refused_as_values_and_as_overlays() {
    let (folder, mut install) = (Folder::new(), install());
    install["spec"]["values"] = json!([{"secretRef": {"name": "sites", "key": "a.yml"}}]);
    let data = json!({"a.yml": "site: a", "b.yml": "site: b"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "sites"}, "stringData": data});
    for annotations in [json!({}), json!({"ext.packaging.carvel.dev/ytt-data-values-overlays": ""})] {
        install["metadata"]["annotations"] = annotations;
        folder.write("all.yml", format!("{}\n---\n{install}\n---\n{secret}", package("1.0.0", "")));
        assert_has(&failure(&mut pkgfn(&folder, &["render", "-f", "all.yml"])), &["key `a.yml`", "`a.yml`, `b.yml`"]);
    }
}

#[test]
fn a_diff_shows_an_overlays_effect_but_not_its_tokens() {
    let Some(shop) = Shop::new() else { return };
    let overlay = "#@ load('@ytt:overlay', 'overlay')\n#@overlay/match by=overlay.all\n\
                   #@overlay/match-child-defaults missing_ok=True\n---\ndata:\n  team: platform\n  token: Zx81kq0PwT\n";
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "o"}, "stringData": {"o.yml": overlay}});
    let mut install = install();
    install["metadata"]["annotations"] = json!({"ext.packaging.carvel.dev/ytt-paths-from-secret-name": "o"});
    let diff = run(&mut shop.command("diff", &[&package("1.0.0", ""), &install, &secret]));
    assert_has(&diff, &["team: platform", "token: <redacted>"]);
}
