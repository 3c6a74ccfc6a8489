//! A namespace with Apps, a stand-in for kapp-controller's Deployment, and a user who may only do what the check needs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use pkgfn_fixture::{Cluster, Folder, Namespace, run};
use serde_json::{Value, json};

use crate::bridge::host::{APP, define};
use crate::support::pkgfn_in;

/// Of its own, since other tests look for kapp-controller's Deployment in every namespace.
pub fn cluster() -> Option<&'static Cluster> {
    static OWN: OnceLock<Option<Cluster>> = OnceLock::new();
    let start = || {
        let cluster = Cluster::start()?;
        define(&cluster, APP, "App");
        define(&cluster, "packageinstalls.packaging.carvel.dev", "PackageInstall");
        define(&cluster, "packagerepositories.packaging.carvel.dev", "PackageRepository");
        Some(cluster)
    };
    OWN.get_or_init(start).as_ref()
}

const SET_UP: &str = "---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: installer}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: installer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: installer}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator}
rules:
- {apiGroups: [kappctrl.k14s.io, packaging.carvel.dev], resources: ['*'], verbs: [list]}
- {apiGroups: [apps], resources: [deployments], verbs: [list]}
- {apiGroups: [''], resources: [secrets, configmaps, namespaces], verbs: [get]}
- {apiGroups: [''], resources: [serviceaccounts/token], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kapp-controller, annotations: {kapp-controller.carvel.dev/version: v0.53.1}}
spec:
  replicas: 0
  selector: {matchLabels: {app: kapp-controller}}
  template:
    metadata: {labels: {app: kapp-controller}}
    spec:
      containers:
      - {name: kapp-controller, image: none, env: [{name: KAPPCTRL_SYSTEM_NAMESPACE, value: here}]}
      - {name: sidecar, image: none, args: [--sidecarexec]}
";

/// It dereferences to its namespace.
pub struct Tenant {
    namespace: Namespace<'static>,
    pub folder: Folder,
    operator: PathBuf,
}

/// What a check has printed.
pub struct Report {
    pub status: i32,
    pub stdout: String,
}

impl Tenant {
    pub fn new() -> Option<Self> {
        let namespace = cluster()?.namespace("check");
        namespace.apply(SET_UP);
        Some(Self { operator: namespace.service_account("operator"), namespace, folder: Folder::new() })
    }

    /// Creates or changes an App, as one that kapp-controller has reconciled.
    pub fn app(&self, name: &str, spec: Value) {
        self.apply(&manifest(name, spec));
        let generation = &self.get(APP, name)["metadata"]["generation"];
        self.set_status(APP, name, &json!({"observedGeneration": generation}));
    }

    /// Deploys what an App of this spec renders, as the App `name`.
    pub fn deploy(&self, name: &str, spec: Value) {
        self.folder.write("app.yml", manifest(name, spec));
        run(&mut pkgfn_in(self.kubeconfig(), &self.folder, &["deploy", "--yes", "-f", "app.yml", "-n", self.name()]));
    }

    /// Both.
    pub fn install(&self, name: &str, spec: Value) {
        self.deploy(name, spec.clone());
        self.app(name, spec);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = pkgfn_in(&self.operator, &self.folder, &["check", "-n", self.name()]);
        command
            .args(["--kapp-controller-namespace", self.name(), "--functions-namespace", self.name()])
            .args(arguments);
        command
    }

    pub fn check(&self, arguments: &[&str]) -> Report {
        Report::of(&mut self.command(arguments))
    }

    pub fn account(&self, name: &str) -> String {
        format!("system:serviceaccount:{}:{name}", self.name())
    }
}

impl std::ops::Deref for Tenant {
    type Target = Namespace<'static>;

    fn deref(&self) -> &Self::Target {
        &self.namespace
    }
}

impl Report {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        Self { status: output.status.code().unwrap(), stdout: String::from_utf8(output.stdout).unwrap() }
    }

    /// The same with `--output json`.
    pub fn json(command: &mut Command) -> Self {
        Self::of(command.args(["--output", "json"]))
    }

    #[track_caller]
    pub fn exits_with(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn entry(&self, list: &str, key: &str, name: &str) -> Value {
        let report: Value = serde_json::from_str(&self.stdout).unwrap();
        report[list].as_array().unwrap().iter().find(|it| it[key] == name).expect(&self.stdout).clone()
    }

    #[track_caller]
    pub fn app(&self, name: &str) -> Value {
        self.entry("apps", "name", name)
    }
}

/// One of a verdict's lists, as `update ConfigMap/a data.b`.
pub fn writes(list: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |write: &Value| {
        let start = format!(
            "{} {}/{}",
            text(&write["operation"]),
            text(&write["object"]["kind"]),
            text(&write["object"]["name"])
        );
        [start].into_iter().chain(write["fields"].as_array().unwrap().iter().map(text)).collect::<Vec<_>>().join(" ")
    };
    let mut lines: Vec<_> = list.as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

/// The spec of an App that renders these files with ytt.
pub fn inline(files: &[(&str, &str)]) -> Value {
    let paths: Value = files.iter().copied().collect();
    json!({"fetch": [{"inline": {"paths": paths}}]})
}

/// The same for a chart with one template.
pub fn chart(template: &str) -> Value {
    let mut spec =
        inline(&[("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"), ("templates/all.yaml", template)]);
    spec["template"] = json!([{"helmTemplate": {}}]);
    spec
}

pub fn config_map(name: &str, value: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  key: {value}\n")
}

pub fn manifest(name: &str, spec: Value) -> String {
    let deploy = json!([{"kapp": {"rawOptions": ["--wait=false"]}}]);
    let mut whole = json!({"serviceAccountName": "installer", "template": [{"ytt": {}}], "deploy": deploy});
    whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    json!({"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": name}, "spec": whole})
        .to_string()
}
