//! A package from a registry to a real API server.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use pkgfn_fixture::{
    Authority, Cluster, Folder, Namespace, Process, Registry, binary, free_port, program, run, wait_until,
};
use pkgfn_sdk::{Documents, Function, Result, Template, TemplateRequest};

use crate::support::{Served, assert_has, failure, pkgfn_in};

const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const KINDS: &str = "deployments,services,secrets,serviceaccounts";

const SCHEMA: &str = "#@data/values-schema\n---\nreplicas: 1\npassword: first-password\nexposed: true\n";
const TEMPLATE: &str = r#"#@ load("@ytt:data", "data")
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: #@ data.values.replicas
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {serviceAccountName: web, containers: [{name: web, image: web}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData:
  password: #@ data.values.password
#@ if/end data.values.exposed:
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [port: 80]}
"#;

const PACKAGE: &str = "
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata: {name: shop.example.com.1.0.0}
spec:
  refName: shop.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - function: {ref: vendir, options: {imgpkgBundle: {image: BUNDLE}}}
      template:
      - function: {ref: ytt, options: {paths: [config]}}
      - kbld: {paths: ['-', .imgpkg/images.yml]}
      deploy:
      - function: {ref: kapp, options: {rawOptions: [--wait=false]}}
";

/// The package in a registry, and a namespace for it.
pub struct Shop {
    pub namespace: Namespace<'static>,
    pub folder: Folder,
    pub registry: Registry,
}

impl Shop {
    pub fn new(name: &str) -> Option<Self> {
        Self::in_cluster(Cluster::shared()?, name)
    }

    pub fn in_cluster(cluster: &'static Cluster, name: &str) -> Option<Self> {
        let shop = Self { namespace: cluster.namespace(name), folder: Folder::new(), registry: Registry::start()? };
        shop.publish(&[]);
        Some(shop)
    }

    /// Pushes the bundle, with any more files, and points the Package at it.
    pub fn publish(&self, more: &[(&str, &str)]) {
        let lock = format!(
            "apiVersion: imgpkg.carvel.dev/v1alpha1\nkind: ImagesLock\n\
             images: [{{image: {}/web@{DIGEST}, annotations: {{kbld.carvel.dev/id: web}}}}]\n",
            self.registry.host()
        );
        let files = [("config/schema.yml", SCHEMA), ("config/web.yml", TEMPLATE), (".imgpkg/images.yml", &lock)];
        self.registry.push_bundle("shop:1", Folder::with_files(&[&files, more].concat()).path());
        self.folder.write("package.yml", PACKAGE.replace("BUNDLE", &self.registry.reference("shop:1")));
    }

    /// The identity of each of the app's objects.
    pub fn uids(&self) -> Vec<String> {
        self.namespace
            .list(KINDS, "kapp.k14s.io/app")
            .iter()
            .map(|object| object["metadata"]["uid"].to_string())
            .collect()
    }

    pub fn pkgfn(&self, command: &str, more: &[&str]) -> Command {
        let arguments = [command, "-f", "package.yml", "-n", self.namespace.name()];
        let mut command = pkgfn_in(self.namespace.kubeconfig(), &self.folder, &arguments);
        command.args(more);
        command
    }

    /// Each of the app's objects, as `Kind@resourceVersion`. Controllers write to a Deployment, so it has its generation.
    pub fn objects(&self) -> Vec<String> {
        let version = |object: &serde_json::Value| match object["metadata"]["generation"].as_u64() {
            Some(generation) => format!("{}@{generation}", object["kind"]),
            None => format!("{}@{}", object["kind"], object["metadata"]["resourceVersion"]),
        };
        self.namespace.list(KINDS, "kapp.k14s.io/app").iter().map(version).collect()
    }

    fn live_through(&self, flags: &[&str]) {
        let pkgfn = |command, more: &[&str]| run(self.pkgfn(command, more).args(flags));
        assert_has(&pkgfn("deploy", &["--yes"]), &["4 to create, 0 to update, 0 to delete"]);
        let deployment = self.namespace.get("deployment", "web");
        let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
        assert_eq!(image, format!("{}/web@{DIGEST}", self.registry.host()));
        self.namespace.get("configmap", "shop.app");

        let before = self.objects();
        assert_has(&pkgfn("deploy", &["--yes"]), &["No changes"]);
        assert_eq!((before.len(), &before), (4, &self.objects()));
        assert_has(&pkgfn("inspect", &[]), &["Deployment", "Service", "kapp"]);

        self.folder.write("values.yml", "replicas: 2\nexposed: false\npassword: second-password");
        let diff = pkgfn("diff", &["--values", "values.yml"]);
        assert_has(&diff, &["@@ update deployment/web", "replicas: 2", "0 to create, 2 to update, 1 to delete"]);
        assert!(!diff.contains("-password") && !diff.contains('\x1b'), "{diff}");
        assert_eq!(before, self.objects());
        pkgfn("deploy", &["--values", "values.yml", "--yes"]);
        assert_eq!(self.namespace.get("deployment", "web")["spec"]["replicas"], 2);
        assert!(self.namespace.find("service", "web").is_none());

        pkgfn("delete", &["--yes"]);
        assert_eq!(self.objects(), [""; 0]);
        assert!(self.namespace.find("configmap", "shop.app").is_none());
    }
}

#[test]
fn embedded_functions_deploy_upgrade_and_delete() {
    let Some(shop) = Shop::new("embedded") else { return };
    shop.live_through(&[]);
}

#[test]
fn separate_servers_do_the_same_over_mutual_tls() {
    let (Some(shop), Some(grpcurl)) = (Shop::new("mtls"), program("grpcurl")) else { return };
    let authority = Authority::new();
    let (server, host) = (authority.server(), authority.client("host"));
    let mut flags = vec!["--tls-dir".to_owned(), host.folder.display().to_string()];
    let mut servers = Vec::new();
    for (name, service) in [("vendir", "Fetch"), ("ytt", "Template"), ("kbld", "Template"), ("kapp", "Deploy")] {
        let port = free_port();
        let address = format!("127.0.0.1:{port}");
        let mut command = Command::new(binary(&format!("pkgfn-{name}")));
        command
            .args(["--listen", &address, "--tls-dir"])
            .arg(&server.folder)
            .env_clear()
            .env("HOME", shop.folder.join("server"));
        let mut process = Process::spawn(&mut command);
        process.wait_for_port(port);
        let ask = |what: &str| {
            let mut command = Command::new(&grpcurl);
            command.arg("-cacert").arg(authority.certificate()).arg("-cert").arg(&host.certificate);
            run(command.arg("-key").arg(&host.key).args([&address, what]))
        };
        assert_has(&ask("list"), &["pkgfn.v1.Function", &format!("pkgfn.v1.{service}"), "grpc.health.v1.Health"]);
        assert_has(&ask("pkgfn.v1.Function/Describe"), &[&format!("\"name\": \"{name}\"")]);
        assert_has(&ask("grpc.health.v1.Health/Check"), &["SERVING"]);
        flags.extend(["--function".into(), format!("{name}={address}")]);
        servers.push(process);
    }
    shop.live_through(&flags.iter().map(String::as_str).collect::<Vec<_>>());
    for mut server in servers {
        assert_has(&server.log(), &["outcome=\"done\""]);
        server.terminate();
        assert!(server.wait().success(), "{}", server.log());
    }
}

#[test]
fn without_yes_and_without_a_terminal_nothing_changes() {
    let Some(shop) = Shop::new("ask") else { return };
    assert_has(&failure(&mut shop.pkgfn("deploy", &[])), &["pass --yes"]);
    assert!(shop.namespace.requests().writes().is_empty());
}

static IS_CALLED: AtomicBool = AtomicBool::new(false);

/// Stands where kbld would, until its server is taken away.
struct Kbld;

impl Template for Kbld {
    type Options = serde_json::Map<String, serde_json::Value>;

    async fn template(&self, request: TemplateRequest<Self::Options>) -> Result<Documents> {
        request.context.report.info("working");
        IS_CALLED.store(true, Ordering::SeqCst);
        std::future::pending().await
    }
}

#[test]
fn a_failing_step_leaves_the_running_app_alone() {
    let Some(mut shop) = Shop::new("failing") else { return };
    run(&mut shop.pkgfn("deploy", &["--yes"]));
    let (before, requests) = (shop.objects(), shop.namespace.requests());

    shop.folder.write("values.yml", "replica: 2");
    let error = failure(&mut shop.pkgfn("deploy", &["--yes", "--values", "values.yml"]));
    assert_has(&error, &["template step 1 (ytt)", "values.yml:1", "`replicas`"]);

    let served = Served::new(Function::template(Kbld));
    let mut deploy = Process::spawn(&mut shop.pkgfn("deploy", &["--yes", "--function", &served.flag]));
    wait_until("the call", || IS_CALLED.load(Ordering::SeqCst));
    drop(served);
    assert_eq!(deploy.wait().code(), Some(1));
    assert_has(&deploy.log(), &["error: template step 2 (kbld): the call to the function at unix:", "broke off"]);

    shop.registry.stop();
    assert_has(&failure(&mut shop.pkgfn("deploy", &["--yes"])), &["error: fetch step 1 (vendir)"]);

    assert!(requests.writes().is_empty());
    assert_eq!(before, shop.objects());
    // A delete needs no source.
    run(&mut shop.pkgfn("delete", &["--yes"]));
    assert_eq!(shop.objects(), [""; 0]);
}
