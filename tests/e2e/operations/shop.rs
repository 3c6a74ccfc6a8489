//! The restore example, installed in a namespace. Its Pods become ready, and its Jobs run until a test ends them.

use std::process::Command;

use pkgfn_fixture::{ApiRequests, Cluster, Folder, Namespace, Process, run, search_path, workspace_root};
use serde_json::{Value, json};

use crate::support::pkgfn_in;

pub struct Shop {
    pub namespace: Namespace<'static>,
    pub folder: Folder,
    cluster: &'static Cluster,
    all_requests: ApiRequests,
    _kubelet: Process,
}

impl Shop {
    pub fn install(name: &str) -> Option<Self> {
        Self::install_with(name, |_, text| text)
    }

    /// `edit` gets the path and the text of each of the example's files.
    pub fn install_with(name: &str, edit: impl Fn(&str, String) -> String) -> Option<Self> {
        let cluster = Cluster::shared()?;
        let (namespace, folder, examples) = (cluster.namespace(name), Folder::new(), workspace_root().join("examples"));
        let read = |file: &str| std::fs::read_to_string(examples.join("database-restore").join(file)).unwrap();
        for file in ["app.yml", "config/schema.yml", "config/shop.yml", "config/restore.yml"] {
            folder.write(file, edit(file, read(file)));
        }
        namespace.apply(&read("rbac.yml"));
        let mut kubelet = Command::new(examples.join("without-nodes"));
        kubelet.args([namespace.name(), "Running"]).env("PATH", search_path()).env("HOME", folder.path());
        let _kubelet = Process::spawn(kubelet.env("KUBECONFIG", cluster.kubeconfig()));
        let all_requests = cluster.requests(&deployer(&namespace));
        let shop = Self { namespace, folder, cluster, all_requests, _kubelet };
        shop.set_timestamp("");
        run(&mut shop.command("deploy"));
        Some(shop)
    }

    pub fn set_timestamp(&self, timestamp: &str) {
        let data = json!({"values.yml": json!({"backupTimestamp": timestamp}).to_string()});
        let values =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop-values"}, "data": data});
        self.folder.write("values.yml", values.to_string());
    }

    pub fn command(&self, verb: &str) -> Command {
        let arguments = [verb, "-f", "app.yml", "-f", "values.yml", "--from-dir", "config", "--yes"];
        pkgfn_in(self.namespace.kubeconfig(), &self.folder, &arguments)
    }

    /// Deploys, lets the Job's Pod end in a phase while the shop is down, and returns the output.
    pub fn deploy_ending_job_as(&self, phase: &str) -> String {
        let mut deploy = Process::spawn(&mut self.command("deploy"));
        let pod = self.running_job_pod(&mut deploy);
        self.assert_down();
        self.end_pod(&pod, phase);
        assert_eq!(deploy.wait().success(), phase == "Succeeded", "{}", deploy.log());
        deploy.log()
    }

    /// Waits until a Job's Pod runs, and names it.
    pub fn running_job_pod(&self, deploy: &mut Process) -> String {
        let mut found = None;
        deploy.wait_until("the Job's Pod", || {
            found = self.job_pod();
            found.is_some()
        });
        found.unwrap()
    }

    pub fn job_pod(&self) -> Option<String> {
        let running =
            self.namespace.list("pods", "job-name").into_iter().find(|pod| pod["status"]["phase"] == "Running");
        Some(running?["metadata"]["name"].as_str()?.to_owned())
    }

    pub fn end_pod(&self, pod: &str, phase: &str) {
        self.namespace.set_status("pod", pod, &json!({"phase": phase}));
    }

    pub fn order(&self, order: &str) {
        let annotations = json!({"metadata": {"annotations": {"operations.pkgfn.carvel.dev/restore": order}}});
        self.namespace.patch("configmap", "shop.app.pkgfn-state", &annotations);
    }

    #[track_caller]
    pub fn assert_down(&self) {
        assert_eq!(self.standing(), (false, vec![0, 0]));
        assert_eq!(self.namespace.list("pods", "app in (web, worker, database)").len(), 1, "only the database runs");
    }

    #[track_caller]
    pub fn assert_up(&self) {
        assert_eq!(self.standing(), (true, vec![2, 1]));
    }

    /// Whether there is an Ingress, and the size of each Deployment.
    fn standing(&self) -> (bool, Vec<u64>) {
        let sizes =
            self.namespace.list("deployments", "").into_iter().filter_map(|one| one["spec"]["replicas"].as_u64());
        (self.namespace.find("ingress", "shop").is_some(), sizes.collect())
    }

    /// The operation's saved record.
    pub fn record(&self) -> Value {
        record_in(&self.namespace.get("configmap", "shop.app.pkgfn-state"))
    }

    /// A line for each of pkgfn's Events: type, reason and message.
    pub fn events(&self) -> String {
        let lines = r#"jsonpath={range .items[*]}{.type} {.reason} {.message}{"\n"}{end}"#;
        self.namespace.run(&["get", "events", "--field-selector", "source=pkgfn", "-o", lines])
    }

    /// The requests of the App's service account from now on.
    pub fn requests(&self) -> ApiRequests {
        self.cluster.requests(&deployer(&self.namespace))
    }

    /// How often the API server was asked to create a Job.
    pub fn jobs_created(&self) -> usize {
        self.all_requests.writes().iter().filter(|write| write.verb == "create" && write.resource == "jobs").count()
    }
}

pub fn record_in(state: &Value) -> Value {
    let steps: Value = serde_json::from_str(state["data"]["steps"].as_str().unwrap()).unwrap();
    steps["operations"]["state"]["operations"]["restore"].clone()
}

fn deployer(namespace: &Namespace<'_>) -> String {
    format!("system:serviceaccount:{}:shop-deployer", namespace.name())
}
