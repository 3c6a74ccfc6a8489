//! What `pkgfn install` prints. The controller's tests apply it.

use std::process::Command;

use pkgfn_fixture::{Folder, Registry, peer, run, workspace_root};
use pkgfn_sdk::Document;
use serde_json::json;

use crate::support::{assert_has, documents, failure, pkgfn};

/// The parts of kapp-controller's release that the overlay touches.
const RELEASE: &str = "
# A comment, which ytt would refuse in a template.
apiVersion: apps/v1
kind: Deployment
metadata: {name: kapp-controller, namespace: carvel}
spec:
  template:
    spec:
      serviceAccount: packaging
      containers:
      - {name: kapp-controller, env: [{name: KEPT, value: kept}], volumeMounts: []}
      - {name: kapp-controller-sidecarexec, env: [], volumeMounts: []}
      volumes: [{name: template-fs, emptyDir: {}}]
";

fn install(folder: &Folder, flags: &[&str]) -> String {
    run(pkgfn(folder, &["install", "--repository=r.example:5000/team/", "--tag=7", "--unpinned"]).args(flags))
}

fn find(yaml: &str, kind: &str, name: &str) -> Option<Document> {
    documents(yaml).into_iter().find(|document| document.kind() == kind && document.name() == name)
}

#[test]
fn names_each_builtin_and_allows_only_those() {
    let pinned = format!("mirror.example/ytt:1@sha256:{}", "5".repeat(64));
    let output =
        install(&Folder::new(), &["--without=helm,sops,cue", "--replicas=2", &format!("--image=ytt={pinned}")]);
    let spec = |name| find(&output, "PackageFunction", name).map(|function| function["spec"].clone());
    assert_eq!(
        spec("kapp"),
        Some(json!({"function": "r.example:5000/team/pkgfn-kapp:7", "metricsPort": 9464, "runtime": {"replicas": 2}}))
    );
    assert_eq!((spec("ytt").unwrap()["function"].as_str(), spec("helm")), (Some(pinned.as_str()), None));
    let own = |name| format!("r.example:5000/team/pkgfn-{name}");
    let allowed = [own("vendir"), "mirror.example/ytt".into(), own("kbld"), own("kapp"), own("operations")];
    assert_eq!(find(&output, "ConfigMap", "pkgfn-allow-list").unwrap().text("/data/images"), allowed.join("\n") + "\n");
}

#[test]
fn a_repositorys_images_are_pinned_all_or_none() {
    let Some(registry) = Registry::start() else { return };
    let (folder, prefix) = (Folder::new(), registry.reference("team"));
    let pinned = ["pkgfn", "pkgfn-ytt"].map(|name| {
        registry.push_image(&format!("team/{name}:7"), Folder::with_files(&[("name", name)]).path());
        registry.pinned(&format!("team/{name}:7")).replace('@', ":7@")
    });
    let install = |flags: &[&str]| {
        let mut command = pkgfn(&folder, &["install", "--repository", &prefix, "--tag=7"]);
        let output = command.arg("--without=vendir,kbld,helm,sops,cue,operations").args(flags).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap())
    };
    let [printed, note] = install(&["--image=kapp=mirror.example/kapp:1"]);
    assert_has(&printed, &[&pinned[0], &pinned[1], "mirror.example/kapp:1\n", "/team/pkgfn-ytt\n"]);
    assert_eq!(note, "");

    let [printed, note] = install(&[]);
    assert_has(&note, &["not pinned", "pkgfn-kapp:7"]);
    assert!(!printed.contains("@sha256:"), "{printed}");
    registry.take_requests();
    assert_eq!(install(&["--unpinned"]), [printed, String::new()]);
    assert!(registry.take_requests().is_empty());
}

#[test]
fn the_version_of_helm_is_printed_only_if_it_is_chosen() {
    let runtime =
        |flags| find(&install(&Folder::new(), flags), "PackageFunction", "helm").unwrap()["spec"]["runtime"].clone();
    assert_eq!(runtime(&[]), json!(null));
    assert_eq!(runtime(&["--helm-version=4"]), json!({"args": ["--helm-version=4"]}));
}

#[test]
fn only_vendir_and_kbld_get_a_cloud_identity_and_only_on_request() {
    let folder = Folder::new();
    assert!(!install(&folder, &[]).contains("CREDENTIAL_HELPERS"));
    let flags = ["--credential-helper=gcr", "--credential-helper=*.r.example=own", "--registry-service-account=pull"];
    let output = install(&folder, &flags);
    let runtime = |name| find(&output, "PackageFunction", name).unwrap()["spec"]["runtime"].clone();
    let variable = json!({"name": "PKGFN_CREDENTIAL_HELPERS", "value": "gcr,*.r.example=own"});
    let expected = json!({"env": [variable], "serviceAccountName": "pull"});
    assert_eq!(["vendir", "kbld", "helm"].map(runtime), [expected.clone(), expected, json!(null)]);
    let refused = pkgfn(&folder, &["install", "--repository=r.example", "--credential-helper=aws"]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&refused.stderr), &["ecr-login (AWS)"]);
}

#[test]
fn the_webhook_is_deleted_first_and_can_be_left_out() {
    let folder = Folder::new();
    assert_eq!(documents(&install(&folder, &[]))[0].kind(), "MutatingWebhookConfiguration");
    let without = install(&folder, &["--no-admission"]);
    assert!(find(&without, "Deployment", "pkgfn-controller").is_some());
    for part in ["apiVersion: admissionregistration", "pkgfn-webhook", "--webhook-address", "preStop"] {
        assert!(!without.contains(part), "{part}");
    }
}

#[test]
fn adds_the_bridge_to_a_release_once() {
    let folder = Folder::with_files(&[("release.yml", RELEASE)]);
    let output = install(&folder, &["-f", "release.yml"]);
    let subject = json!({"kind": "ServiceAccount", "name": "packaging", "namespace": "carvel"});
    assert_eq!(find(&output, "ClusterRoleBinding", "pkgfn-host").unwrap()["subjects"], json!([subject]));
    let deployment = find(&output, "Deployment", "kapp-controller").unwrap();
    let containers = &deployment["spec"]["template"]["spec"]["containers"];
    assert_eq!(containers[0]["env"][0]["name"], "KEPT");
    assert_has(&containers[1]["env"].to_string(), &["\"/pkgfn/bin:", "PKGFN_HOST"]);
    assert_eq!(containers[2]["image"], "r.example:5000/team/pkgfn:7");
    // kapp goes from the controller to the host, and from that to the functions.
    let order = |kind, name| find(&output, kind, name).unwrap()["metadata"]["annotations"].to_string();
    let after = |group| format!("\"upsert after upserting pkgfn.carvel.dev/{group}\"");
    assert_has(&order("Deployment", "pkgfn-controller"), &["\"pkgfn.carvel.dev/controller\""]);
    assert_has(&order("Deployment", "kapp-controller"), &[&after("controller"), "\"pkgfn.carvel.dev/host\""]);
    assert_has(&order("PackageFunction", "ytt"), &[&after("host")]);

    folder.write("release.yml", deployment.0.to_string());
    assert_eq!(install(&folder, &["-f", "release.yml"]), output);
}

#[test]
fn the_real_ytt_takes_the_templates_and_the_printed_overlay() {
    let Some(ytt) = peer("ytt") else { return };
    let folder = Folder::with_files(&[("release.yml", RELEASE)]);
    let overlay = folder.write("overlay.yml", install(&folder, &["--overlay"]));
    let patched = run(Command::new(&ytt).arg("-f").arg(folder.join("release.yml")).arg("-f").arg(overlay));
    let deployment = |yaml: &str| find(yaml, "Deployment", "kapp-controller").unwrap().0;
    assert_eq!(deployment(&patched), deployment(&install(&folder, &["-f", "release.yml"])));

    let mut render = Command::new(ytt);
    render.arg("-f").arg(workspace_root().join("packages/pkgfn"));
    let theirs = documents(&run(render.args(["-v", "repository=r.example:5000/team", "-v", "tag=7"]))).into_values();
    let ours = documents(&install(&folder, &[])).into_values();
    assert!(ours.len() == theirs.len() && ours.iter().all(|document| theirs.contains(document)));
}

#[test]
fn mistakes_are_explained() {
    let folder = Folder::with_files(&[("other.yml", "kind: Service")]);
    let refusal = |flags: &[&str]| failure(pkgfn(&folder, &["install", "--unpinned"]).args(flags));
    assert_has(&refusal(&[]), &["where its images are", "--bundle"]);
    assert_has(&refusal(&["--repository=https://r.example"]), &["--repository", "no scheme"]);
    assert_has(&refusal(&["--repository=r.example", "-f", "other.yml"]), &["no Deployment named `kapp-controller`"]);
    assert_has(&refusal(&["--repository=r.example", "-n", "kapp-controller"]), &["cannot share"]);
    for flag in ["--allow-image=r.example*", "--image=yt=a", "--without=yt", "--namespace=A", "--replicas=0"] {
        let output = pkgfn(&folder, &["install", "--repository=r.example", flag]).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{flag}");
    }
}
