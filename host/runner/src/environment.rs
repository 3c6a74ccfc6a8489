//! All that a run takes from outside its App: Secrets, cluster facts, observed objects and credentials.

use std::sync::Arc;

use futures::future::BoxFuture;
use pkgfn_kube::{Pool, Trust};
use pkgfn_planner::{App, Compiler, Identity, References};
use pkgfn_sdk::proto::{ClusterFacts, Reference, reference::Kind};
use pkgfn_sdk::{Bytes, Error, Network, Query, Result, ResultExt, Target};
use pkgfn_wire::lookup;
use serde_json::{Value, json};

use crate::cluster::Cluster;

/// What one App's steps can draw on. The default has no cluster.
#[derive(Clone, Default)]
pub struct Environment {
    /// Secrets and ConfigMaps at hand. They hide the cluster's.
    pub references: References,
    /// The App's own cluster, with the host's credentials. Only the Secrets and ConfigMaps that steps name are read.
    pub cluster: Option<Cluster>,
    /// Where the App is deployed.
    pub destination: Option<Destination>,
    /// Finds that, where it takes requests that most runs do not need. Only a function with `lookup` uses it.
    pub find_destination: Option<FindDestination>,
    /// Objects that stand in for the cluster's when a function observes.
    pub observed: Option<Vec<Value>>,
    /// Facts that stand in for the cluster's; an empty field is asked for.
    pub facts: ClusterFacts,
    /// CAs and proxies for the functions.
    pub network: Option<Network>,
    /// kapp-controller's namespace, where it is known.
    pub system_namespace: Option<String>,
    /// Whether kapp-controller or kctrl runs the steps, so that nobody can pass pkgfn a flag.
    pub is_bridged: bool,
    /// The data of Secrets that reached the App's steps before this run, to keep out of its messages.
    pub secrets: Vec<Bytes>,
    /// Whether the App has a sops step beside the steps of this run.
    pub sops: SopsStep,
    /// For the Apps and Packages among the documents that the App deploys.
    pub compiler: Compiler,
    /// Whether the functions are asked for their remarks, for a comparison with the Carvel tools.
    pub explains: bool,
}

/// See [`Environment::find_destination`].
pub type FindDestination = Arc<dyn Fn() -> BoxFuture<'static, Result<Destination>> + Send + Sync>;

/// Whether an App has a sops step, and so means no ciphertext to be deployed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SopsStep {
    /// It has none.
    #[default]
    Absent,
    /// It has one.
    Present,
    /// The host cannot see the App. Only a built-in resource that is itself an encrypted file is refused.
    Unknown,
}

/// Where an App is deployed.
#[derive(Clone)]
pub struct Destination {
    /// The cluster, with the App's credentials.
    pub cluster: Cluster,
    /// The app's record and default namespace.
    pub target: Target,
}

impl Environment {
    /// Finds the App's destination, from the cluster that it is in. An App that names no identity is deployed with the
    /// host's own credentials.
    pub async fn connect(&mut self, app: &App, own: Cluster, pool: &Pool) -> Result<()> {
        self.cluster = Some(own.clone());
        let own_namespace = app.metadata.namespace.clone();
        let (cluster, record_namespace) = match &app.identity {
            Identity::ServiceAccount(account) => {
                let access = own.service_account(&own_namespace, account).await;
                let help = match self.is_bridged {
                    true => "create it, or change the App's `serviceAccountName`",
                    false => "create it, or pass --own-credentials to act as yourself",
                };
                (Cluster::connect(pool, access.map_err(|error| error.help(help))?).await?, own_namespace)
            }
            Identity::Cluster(remote) => {
                let secret = self.reference(Kind::Secret, &own_namespace, &remote.secret).await?;
                let text = secret.data.get(&remote.key).ok_or_else(|| {
                    Error::new(format!("Secret `{}` has no key `{}`", remote.secret, remote.key))
                        .suggest(&remote.key, secret.data.keys().map(String::as_str))
                })?;
                let flat = pkgfn_kube::parse(text, Trust::Shared).and_then(|config| pkgfn_kube::flatten(&config, None));
                let (access, preferred) = flat.with_context(|| format!("Secret `{}`", remote.secret))?;
                let namespace = remote.namespace.clone().or(preferred).unwrap_or_else(|| "default".into());
                (Cluster::connect(pool, access).await?, namespace)
            }
            Identity::Unnamed => (own, own_namespace),
        };
        self.destination = Some(Destination { cluster, target: app.target(record_namespace) });
        Ok(())
    }

    /// A Secret or a ConfigMap: one that is at hand, or else the cluster's.
    pub async fn reference(&self, kind: Kind, namespace: &str, name: &str) -> Result<Reference> {
        if let Some(reference) = self.references.get(kind, namespace, name) {
            return Ok(reference.clone());
        }
        let missing = Error::new(format!("there is no {kind} `{name}` in the namespace `{namespace}`"));
        match &self.cluster {
            Some(cluster) => cluster.reference(kind, namespace, name).await?.ok_or(missing),
            None if self.is_bridged => {
                Err(missing
                    .help("use `pkgfn host` with --system-namespace, or `pkgfn compile` with the function's schema"))
            }
            None => Err(missing.help("pass it with another -f, or read it from the cluster with --cluster")),
        }
    }

    /// The facts that were given, and the cluster's for the rest.
    pub async fn cluster_facts(&self) -> Result<ClusterFacts> {
        let mut facts = self.facts.clone();
        if let Some(destination) = &self.destination
            && (facts.kubernetes_version.is_empty() || facts.group_versions.is_empty())
        {
            let live = destination.cluster.facts().await?;
            if facts.kubernetes_version.is_empty() {
                facts.kubernetes_version = live.kubernetes_version;
            }
            if facts.group_versions.is_empty() {
                facts.group_versions = live.group_versions;
            }
        }
        if let (Some(cluster), "") = (&self.cluster, facts.kapp_controller_version.as_str()) {
            let version = cluster.kapp_controller_version(self.system_namespace.as_deref()).await;
            facts.kapp_controller_version = version.unwrap_or_default();
        }
        Ok(facts)
    }

    /// Whether [`Self::look_up`] has anything to read.
    pub(crate) fn has_objects(&self) -> bool {
        self.observed.is_some() || self.destination.is_some() || self.find_destination.is_some()
    }

    /// Like [`Self::observe`], for a function with the `lookup` capability.
    pub(crate) async fn look_up(&self, app: &App, query: &Query) -> Result<Vec<Value>> {
        let Destination { cluster, target } = match (&self.observed, &self.destination, &self.find_destination) {
            (Some(objects), ..) if *query == lookup::kinds(&query.name) => {
                let list =
                    |object: &Value| json!({"metadata": {"name": object["apiVersion"]}, "kinds": [object["kind"]]});
                let asked = objects.iter().filter(|object| query.name.is_empty() || object["apiVersion"] == query.name);
                return Ok(asked.map(list).collect());
            }
            (None, Some(destination), _) => destination.clone(),
            (None, None, Some(find)) => find().await?,
            _ => return self.observe(app, query).await,
        };
        cluster.look_up(query, &target).await
    }

    /// Reads as the App's own identity, never as the host's.
    pub(crate) async fn observe(&self, app: &App, query: &Query) -> Result<Vec<Value>> {
        match (&self.observed, &self.destination) {
            (Some(objects), _) => {
                let namespace = app.default_namespace.as_ref().unwrap_or(&app.metadata.namespace);
                Ok(pkgfn_wire::select(objects, query, namespace))
            }
            (None, Some(Destination { cluster, target })) => cluster.observe(query, &target.default_namespace).await,
            (None, None) => {
                let error =
                    Error::new(format!("the function observes {} objects, and there is no cluster", query.kind));
                Err(error.help(match self.is_bridged {
                    true => "a fetch or template step can observe only through `pkgfn host` with --system-namespace",
                    false => "pass them with --observed FILE, or read them from the cluster with --cluster",
                }))
            }
        }
    }
}
