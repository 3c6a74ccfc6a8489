//! One test's installation. The resources are cluster-scoped, so these tests take turns on a cluster of their own.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use pkgfn_controller::{ClusterDirectory, DirectoryOptions, Image};
use pkgfn_fixture::{Cluster, Folder, Kubectl, Process, run, wait_until};
use pkgfn_planner::{FunctionRef, Step};
use pkgfn_runner::{Directory, Handle};
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Result, Stage};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{documents, pkgfn, pkgfn_in};

/// As much of kapp-controller's release as the controller and the install's overlay touch.
const KAPP_CONTROLLER: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: kapp-controller}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kapp-controller, namespace: kapp-controller}
spec:
  template:
    spec:
      containers:
      - {name: kapp-controller, env: [], volumeMounts: []}
      - {name: kapp-controller-sidecarexec, env: [], volumeMounts: []}
      volumes: []
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: apps.kappctrl.k14s.io}
spec:
  group: kappctrl.k14s.io
  names: {kind: App, plural: apps}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: ANY
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              fetch: {type: array, items: {type: object, properties: {inline: ANY, git: ANY, path: {type: string}}}}
              template: {type: array, items: {type: object, properties: {ytt: ANY, kbld: ANY}}}
              deploy: {type: array, items: {type: object, properties: {kapp: ANY}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: internalpackages.internal.packaging.carvel.dev}
spec:
  group: internal.packaging.carvel.dev
  names: {kind: InternalPackage, plural: internalpackages}
  scope: Namespaced
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: ANY}}]
";

/// The namespace and the CRDs, of both kapp-controller and pkgfn.
fn definitions(folder: &Folder) -> String {
    folder.write(
        "release.yml",
        KAPP_CONTROLLER.replace("ANY", "{type: object, x-kubernetes-preserve-unknown-fields: true}"),
    );
    let all = documents(&run(&mut pkgfn(
        folder,
        &["install", "--repository=r.example/own", "--unpinned", "-f", "release.yml"],
    )));
    let wanted = all.iter().filter(|it| matches!(it.kind(), "Namespace" | "CustomResourceDefinition"));
    wanted.map(|document| format!("---\n{}\n", document.0)).collect()
}

/// It dereferences to kubectl in the functions' namespace.
pub struct Site {
    pub cluster: &'static Cluster,
    pub namespace: String,
    pub controller: Process,
    pub directory: ClusterDirectory,
    pub tokio: Runtime,
    kubectl: Kubectl,
    controller_login: PathBuf,
    folder: Folder,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    /// Applies `pkgfn install` with no built-ins, allowing `r.example/allowed/*`, and starts the controller.
    pub fn start(flags: &[&str]) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        static CLUSTER: OnceLock<Option<Cluster>> = OnceLock::new();
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = Folder::new();
        let cluster = CLUSTER.get_or_init(|| {
            let cluster = Cluster::start()?;
            cluster.kubectl().apply(&definitions(&folder));
            cluster.kubectl().run(&["wait", "--for=condition=Established", "crd", "--all"]);
            Some(cluster)
        });
        let (cluster, namespace) = (cluster.as_ref()?, format!("functions-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        cluster.kubectl().run(&["delete", "packagefunctions,functionruntimes", "--all"]);
        let mut install =
            pkgfn(&folder, &["install", "--repository=r.example/own", "--unpinned", "--namespace", &namespace]);
        install.args(["--allow-image=r.example/allowed/*", "--without=vendir,ytt,kbld,kapp,helm,sops,cue,operations"]);
        cluster.kubectl().apply(&run(&mut install));

        let controller_login = cluster.service_account(&namespace, "pkgfn-controller");
        let host_login = cluster.service_account("kapp-controller", "kapp-controller-sa");
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let directory = tokio.block_on(async {
            let kubeconfig = kube::config::Kubeconfig::read_from(host_login).unwrap();
            let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
            let options = DirectoryOptions { namespace: namespace.clone(), ..DirectoryOptions::default() };
            ClusterDirectory::new(config.try_into().unwrap(), options)
        });
        let mut command = pkgfn_in(&controller_login, &folder, &["controller", "--idle-time=2s", "-n", &namespace]);
        let (controller, kubectl) = (Process::spawn(command.args(flags)), cluster.kubectl().in_namespace(&namespace));
        Some(Self { cluster, namespace, controller, directory, tokio, kubectl, controller_login, folder, _turn: turn })
    }

    pub fn another_controller(&self) -> Process {
        self.controller_with(&[])
    }

    pub fn controller_with(&self, flags: &[&str]) -> Process {
        Process::spawn(
            pkgfn_in(&self.controller_login, &self.folder, &["controller", "-n", &self.namespace]).args(flags),
        )
    }

    pub fn function_list(&self) -> String {
        run(&mut pkgfn_in(self.cluster.kubeconfig(), &self.folder, &["function", "list"]))
    }

    pub fn function(&self, name: &str, spec: Value) {
        let (version, metadata) = ("data.packaging.carvel.dev/v1alpha2", json!({"name": name}));
        self.apply(
            &json!({"apiVersion": version, "kind": "PackageFunction", "metadata": metadata, "spec": spec}).to_string(),
        );
    }

    /// Creates or changes an App, and returns it.
    pub fn app(&self, name: &str, spec: Value) -> Value {
        let (version, metadata) = ("kappctrl.k14s.io/v1alpha1", json!({"name": name}));
        self.apply(&json!({"apiVersion": version, "kind": "App", "metadata": metadata, "spec": spec}).to_string());
        self.get("apps.kappctrl.k14s.io", name)
    }

    /// Waits until an object exists and passes a test, and returns it.
    #[track_caller]
    pub fn until(&self, kind: &str, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        let mut object = None;
        wait_until(&format!("{kind} {name}"), || {
            object = self.find(kind, name).filter(&test);
            object.is_some()
        });
        object.unwrap()
    }

    /// Waits for a condition of the object's present generation to have a reason.
    #[track_caller]
    pub fn until_reason(&self, kind: &str, name: &str, condition: &str, reason: &str) -> Value {
        self.until(kind, name, |object| {
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && conditions.any(|it| it["type"] == condition && it["reason"] == reason)
        })
    }

    #[track_caller]
    pub fn until_gone(&self, kind: &str, name: &str) {
        wait_until(&format!("{kind} {name} to go"), || self.find(kind, name).is_none());
    }

    /// Finds a function as a host does. A name with a `/` is an image.
    pub fn handle(&self, app: Option<&Value>, function: &str, options: Value) -> Result<Arc<Handle>> {
        let function = if function.contains('/') { FunctionRef::Image } else { FunctionRef::Name }(function.into());
        let step = Step::new(Stage::Template, 1, function, options);
        match app {
            Some(app) => self.tokio.block_on(self.directory.for_app(app).find(&step)),
            None => self.tokio.block_on(self.directory.find(&step)),
        }
    }

    /// Calls a template function, and returns the name of the Pod that answered.
    pub fn call(&self, app: Option<&Value>, function: &str) -> Result<String> {
        let trial = self.trial(&*self.handle(app, function, json!({}))?);
        Ok(self.tokio.block_on(trial.documents())?[0].name().into())
    }

    pub fn trial(&self, handle: &Handle) -> Trial {
        Trial::new(handle.client.clone(), json!({})).timeout(Duration::from_secs(120))
    }
}

impl Deref for Site {
    type Target = Kubectl;

    fn deref(&self) -> &Kubectl {
        &self.kubectl
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the controller's log:\n{}", self.controller.log());
        }
    }
}

pub fn runtime_of(image: &str) -> String {
    image.parse::<Image>().unwrap().runtime_name()
}
