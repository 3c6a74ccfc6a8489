//! A Package follows a Flux GitRepository.

use std::process::Command;

use pkgfn_fixture::{Cluster, Folder, Web, WebResponse, run};
use serde_json::json;

use crate::support::{assert_has, failure, pkgfn_in, spawn_function};

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gitrepositories.source.toolkit.fluxcd.io}
spec:
  group: source.toolkit.fluxcd.io
  names: {kind: GitRepository, plural: gitrepositories}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

const PACKAGE: &str = "
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata: {name: shop.flux.example.com.2.0.0}
spec:
  refName: shop.flux.example.com
  version: 2.0.0
  template:
    spec:
      fetch:
      - function: {ref: flux-source, options: {kind: GitRepository, name: shop, subPath: config}}
      template: [ytt: {}]
      deploy: [kapp: {}]
";

#[test]
fn a_package_follows_the_revisions_of_a_git_repository() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, folder) = (cluster.namespace("flux"), Folder::with_files(&[("package.yml", PACKAGE)]));
    let storage = folder.path().to_owned();
    let web = Web::start(move |request| WebResponse::ok(std::fs::read(storage.join(&request.path[1..])).unwrap()));
    let (_function, flag) = spawn_function("flux-source", &folder);
    let arguments = ["deploy", "-f", "package.yml", "--yes", "--function", &flag];
    let deploy = || pkgfn_in(namespace.kubeconfig(), &folder, &arguments);
    assert_has(&failure(&mut deploy()), &["GitRepository `shop`: there is none in the namespace"]);

    namespace.apply(DEFINITION);
    namespace.run(&["wait", "--for=condition=Established", "crd/gitrepositories.source.toolkit.fluxcd.io"]);
    namespace.apply("apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: shop}");
    assert_has(&failure(&mut deploy()), &["it has no artifact yet"]);

    let colour = || namespace.get("configmap", "shop")["data"]["colour"].clone();
    for (commit, value) in [("1111", "red"), ("2222", "blue")] {
        let settings =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop"}, "data": {"colour": value}});
        folder.write("config/shop.yml", settings.to_string());
        let file = format!("{commit}.tar.gz");
        run(Command::new("tar").args(["-czf", &file, "config", "package.yml"]).current_dir(folder.path()));
        let archive = std::fs::read(folder.join(&file)).unwrap();
        let (url, revision) = (web.url(&format!("/{file}")), format!("main@sha1:{commit}"));
        let digest = pkgfn_oci::Digest::of(&archive);
        let artifact = json!({"url": url, "revision": revision, "digest": digest, "size": archive.len()});
        namespace.set_status("gitrepository", "shop", &json!({"artifact": artifact}));
        assert_has(&String::from_utf8_lossy(&deploy().output().unwrap().stderr), &[&revision]);
        assert_eq!(colour(), value);
    }

    std::fs::copy(folder.join("1111.tar.gz"), folder.join("2222.tar.gz")).unwrap();
    assert_has(&failure(&mut deploy()), &["does not have the digest"]);
    assert_eq!(colour(), "blue");
}
