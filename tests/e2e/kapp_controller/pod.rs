//! kapp-controller's Pod as processes: the controller, its sidecar and pkgfn's host, on a cluster of their own that has
//! pkgfn's webhook.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use pkgfn_fixture::{Cluster, Folder, Namespace, Process};
use pkgfn_fixture::{binary, free_port, peer, run, search_path, skip_optional, wait_until, workspace_root};
use serde_json::{Value, json};

use crate::bridge::functions;
use crate::controller::admission::route;
use crate::support::{Served, pkgfn, pkgfn_in};

const SYSTEM: &str = "kapp-controller";
const TOOLS: [&str; 7] = ["vendir", "ytt", "kbld", "kapp", "helm", "sops", "cue"];
/// Notes a run of a real tool, with its process id and its PATH.
const WITNESS: &str = "#!/bin/sh\necho \"TOOL $1 $$ $PATH\" >>LOG\nexec PROGRAM \"$@\"\n";

pub struct Pod {
    /// The host, pkgfn's `controller`, kapp-controller and each function's server, by name.
    processes: BTreeMap<&'static str, (Command, Process)>,
    _served: Vec<Served>,
    metrics_port: u16,
    pub cluster: Cluster,
    pub folder: Folder,
}

impl Pod {
    /// The one that most tests share, whose Apps are in `pkgfn`. `None` is a reported skip.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Pod>> = OnceLock::new();
        let program = kapp_controller()?;
        let start =
            || Some(Self::start(&program, Cluster::start()?, "--default-mode=pkgfn", &["vendir", "ytt", "kbld"], &[]));
        SHARED.get_or_init(start).as_ref()
    }

    /// A first install with the real tools in it, which one test at a time has to itself.
    pub fn with_real_tools() -> Option<MutexGuard<'static, Self>> {
        static SHARED: OnceLock<Option<Mutex<Pod>>> = OnceLock::new();
        let program = kapp_controller()?;
        let find =
            |name| if ["helm", "sops", "cue"].contains(&name) { pkgfn_fixture::program(name) } else { peer(name) };
        let real = TOOLS.map(|name| Some((name, find(name)?))).into_iter().collect::<Option<Vec<_>>>()?;
        let start =
            || Some(Self::start(&program, Cluster::start()?, "--functions-namespace=pkgfn-system", &TOOLS, &real));
        let pod = SHARED.get_or_init(|| start().map(Mutex::new)).as_ref()?;
        Some(pod.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// For each run of a real tool since the last call: its name, its first argument, its process id and its PATH.
    pub fn take_real_runs(&self) -> Vec<Vec<String>> {
        let log = self.folder.join("real/log");
        let text = fs::read_to_string(&log).unwrap_or_default();
        fs::write(log, "").unwrap();
        text.lines().map(|line| line.splitn(4, ' ').map(Into::into).collect()).collect()
    }

    pub fn process(&mut self, name: &str) -> &mut Process {
        &mut self.processes.get_mut(name).unwrap().1
    }

    pub fn restart(&mut self, name: &str) {
        let (command, process) = self.processes.get_mut(name).unwrap();
        process.kill();
        *process = Process::spawn(command);
        if name != "controller" {
            let socket =
                self.folder.join(if name == "host" { "work/pkgfn.sock".into() } else { format!("{name}.sock") });
            process.wait_until("its socket", || UnixStream::connect(&socket).is_ok());
        }
    }

    /// Starts the host as in a new Pod, which has no table of modes.
    pub fn renew_host(&mut self) {
        self.process("host").kill();
        fs::remove_file(self.folder.join("work/pkgfn.modes.json")).unwrap();
        self.restart("host");
    }

    /// The sum of the host's series that start with this.
    pub fn metric(&self, start: &str) -> f64 {
        let (mut connection, mut text) = (TcpStream::connect(("127.0.0.1", self.metrics_port)).unwrap(), String::new());
        connection.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        connection.read_to_string(&mut text).unwrap();
        let series = text.lines().filter(|line| line.starts_with(start));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// A namespace with a service account `installer` that may do anything in it.
    pub fn tenant(&self, name: &str) -> Namespace<'_> {
        let namespace = self.cluster.namespace(name);
        namespace.run(&["create", "serviceaccount", "installer"]);
        let account = format!("--serviceaccount={}:installer", namespace.name());
        namespace.run(&["create", "rolebinding", "installer", "--clusterrole=cluster-admin", &account]);
        namespace
    }

    /// Waits until an object's present spec has been reconciled, and returns its status.
    #[track_caller]
    pub fn reconciled(&self, namespace: &Namespace<'_>, kind: &str, name: &str) -> Value {
        let mut status = Value::Null;
        wait_until(&format!("the reconcile of {kind} {name}"), || {
            let object = namespace.get(kind, name);
            status = object["status"].clone();
            status["observedGeneration"] == object["metadata"]["generation"]
                && matches!(status["conditions"][0]["type"].as_str(), Some("ReconcileSucceeded" | "ReconcileFailed"))
        });
        status
    }

    #[track_caller]
    pub fn assert_succeeds(&self, namespace: &Namespace<'_>, kind: &str, name: &str) {
        let status = self.reconciled(namespace, kind, name);
        assert_eq!(
            status["conditions"][0]["type"],
            "ReconcileSucceeded",
            "{status:#}\n{}",
            self.processes["host"].1.log()
        );
    }

    /// `modes` is the host's flag for its default. `servers` are the built-ins to serve.
    fn start(
        program: &Path,
        cluster: Cluster,
        modes: &str,
        servers: &[&'static str],
        real: &[(&str, PathBuf)],
    ) -> Self {
        let (folder, api_port) =
            (Folder::with_files(&[("work/.keep", ""), ("account/namespace", SYSTEM)]), free_port());
        let system = cluster.namespace_named(SYSTEM);
        cluster.kubectl().apply(&installation(api_port));
        system.run(&["wait", "--for=condition=Established", "crd", "--all"]);
        folder.write("account/token", system.run(&["create", "token", SYSTEM, "--duration=24h"]).trim());
        folder.write("account/ca.crt", cluster.authority().pem());
        run(&mut pkgfn(&folder, &["link", "bin"]));
        let log = folder.join("real/log").display().to_string();
        for (name, program) in real {
            let script =
                WITNESS.replace("TOOL", name).replace("LOG", &log).replace("PROGRAM", program.to_str().unwrap());
            let path = format!("real/{name}");
            folder.write(&path, script);
            fs::set_permissions(folder.join(&path), Permissions::from_mode(0o755)).unwrap();
        }

        let (work, host_socket) = (folder.join("work"), folder.join("work/pkgfn.sock"));
        let container = |program: &Path| {
            let mut command = unshare();
            command.arg(workspace_root().join("tests/e2e/kapp_controller/pod.sh")).arg(folder.path()).arg(program);
            command.current_dir(folder.path()).env_clear().env("HOME", "/home/kapp-controller").envs([
                ("PATH", format!("{0}/bin:{0}/real:{1}", folder.path().display(), search_path().display())),
                ("KAPPCTRL_MEM_TMP_DIR", work.display().to_string()),
                ("KAPPCTRL_SIDECAREXEC_SOCK", work.join("sidecar.sock").display().to_string()),
                ("KAPPCTRL_SYSTEM_NAMESPACE", SYSTEM.into()),
                ("KAPPCTRL_API_PORT", api_port.to_string()),
                ("KUBERNETES_SERVICE_HOST", "127.0.0.1".into()),
                ("KUBERNETES_SERVICE_PORT", cluster.url().rsplit(':').next().unwrap().into()),
                ("PKGFN_HOST", format!("unix:{}", host_socket.display())),
            ]);
            command
        };

        let (served, metrics_port, mut processes) = (functions::serve(), free_port(), BTreeMap::new());
        let mut start = |name, mut command: Command, ready: &dyn Fn() -> bool| {
            let mut process = Process::spawn(&mut command);
            process.wait_until("its start", ready);
            processes.insert(name, (command, process));
        };
        let mut host = container(&binary("pkgfn"));
        host.args(["host", "--system-namespace", SYSTEM, modes, &format!("--listen=unix:{}", host_socket.display())]);
        host.arg(format!("--metrics-address=127.0.0.1:{metrics_port}"));
        host.args(served.iter().map(|it| format!("--function={}", it.flag)));
        for name in servers {
            let socket = folder.join(format!("{name}.sock"));
            let (mut server, endpoint) =
                (Command::new(binary(&format!("pkgfn-{name}"))), format!("unix:{}", socket.display()));
            server.args(["--listen", &endpoint]).env("PATH", search_path()).env("HOME", folder.join(".home"));
            start(*name, server, &|| UnixStream::connect(&socket).is_ok());
            host.arg(format!("--function={name}={endpoint}"));
        }
        start("host", host, &|| UnixStream::connect(&host_socket).is_ok());
        let mut sidecar = container(program);
        sidecar.arg("--sidecarexec");
        start("sidecar", sidecar, &|| work.join("sidecar.sock").exists());
        let flags = [
            "-packaging-global-namespace=global",
            "-metrics-bind-address=0",
            "-enable-api-priority-and-fairness=false",
        ];
        let mut controller = container(program);
        controller.args(flags);
        let packages = ["get", "--raw", "/apis/data.packaging.carvel.dev/v1alpha1/packages"];
        start("kapp-controller", controller, &|| system.succeeds(&packages));

        let install = [
            "install",
            "--repository=r.example",
            "--unpinned",
            "--without=vendir,ytt,kbld,kapp,helm,sops,cue,operations",
        ];
        cluster.kubectl().apply(&run(&mut pkgfn(&folder, &install)));
        let port = free_port();
        let arguments = ["controller", &format!("--webhook-address=127.0.0.1:{port}")];
        start("controller", pkgfn_in(cluster.kubeconfig(), &folder, &arguments), &|| true);
        route(&cluster.kubectl().in_namespace("pkgfn-system"), port);
        Self { processes, _served: served, metrics_port, cluster, folder }
    }
}

fn kapp_controller() -> Option<PathBuf> {
    let program = peer("kapp-controller")?;
    if !unshare().arg("true").status().is_ok_and(|status| status.success()) {
        skip_optional("`unshare --map-root-user --mount` is refused, and kapp-controller needs paths of its own");
        return None;
    }
    Some(program)
}

fn unshare() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount"]);
    command
}

/// The least that kapp-controller runs with: its kinds with no schema, its rights, and the way to its API of Packages.
fn installation(api_port: u16) -> String {
    let definitions = [
        ("kappctrl.k14s.io", "App", "apps"),
        ("packaging.carvel.dev", "PackageInstall", "packageinstalls"),
        ("packaging.carvel.dev", "PackageRepository", "packagerepositories"),
        ("internal.packaging.carvel.dev", "InternalPackage", "internalpackages"),
        ("internal.packaging.carvel.dev", "InternalPackageMetadata", "internalpackagemetadatas"),
    ]
    .map(|(group, kind, plural)| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({
            "name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}},
        });
        let names = json!({"kind": kind, "plural": plural});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        });
        format!("---\n{definition}\n")
    });
    format!(
        "---
{{apiVersion: v1, kind: Namespace, metadata: {{name: global}}}}
---
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {SYSTEM}, namespace: {SYSTEM}}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: {SYSTEM}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
subjects: [{{kind: ServiceAccount, name: {SYSTEM}, namespace: {SYSTEM}}}]
---
apiVersion: v1
kind: Service
metadata: {{name: packaging-api, namespace: {SYSTEM}}}
spec: {{type: ExternalName, externalName: localhost}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {{name: v1alpha1.data.packaging.carvel.dev}}
spec:
  group: data.packaging.carvel.dev
  version: v1alpha1
  groupPriorityMinimum: 1
  versionPriority: 1
  service: {{name: packaging-api, namespace: {SYSTEM}, port: {api_port}}}
{}",
        definitions.concat()
    )
}
