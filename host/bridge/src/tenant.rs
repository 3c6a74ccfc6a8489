//! The App that a command works for, as far as it is known, and what its steps can draw on.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use pkgfn_runner::cluster::segment;
use pkgfn_runner::manifest::{legacy, steps_of};
use pkgfn_runner::{App, Directory, Pipeline, Progress, RemoteCluster, Rendering, SopsStep, Step, Surroundings};
use pkgfn_sdk::proto::{ClusterFacts, Reference, reference::Kind};
use pkgfn_sdk::{Bytes, Error, Result, ResultExt, Stage, ValuesFile, capability};
use serde_json::Value;

use crate::Bridge;
use crate::bridge::Command;
use crate::home::{metadata, read};
use crate::reconcile::{self, Reconcile};
use crate::secrets;

pub struct Tenant<'a> {
    bridge: &'a Bridge,
    /// Has only the steps of this command.
    pub app: App,
    pub surroundings: Surroundings,
    pub directory: Arc<dyn Directory>,
    /// The reconcile, where the host has seen it begin.
    pub reconcile: Option<Arc<Reconcile>>,
    /// The App in the cluster, where the host is sure of it.
    object: Option<Arc<Value>>,
}

impl<'a> Tenant<'a> {
    /// For old steps, which bring all that they need.
    pub async fn new(command: &Command<'a>, steps: Vec<Step>, reconcile: Option<Arc<Reconcile>>) -> Result<Self> {
        let bridge = command.bridge;
        let configured = match &bridge.home {
            Some(home) => home.network().await.context("reading kapp-controller's configuration")?,
            None => None,
        };
        let network = configured.unwrap_or_else(|| command.invocation.network.to_network());
        let system_namespace = bridge.home.as_ref().map(|home| home.namespace.clone());
        let metadata = reconcile.as_ref().map(|reconcile| reconcile.metadata.clone()).unwrap_or_default();
        let secrets = reconcile.as_ref().map(|reconcile| reconcile.secrets().clone()).unwrap_or_default();
        Ok(Self {
            bridge,
            app: App { metadata, steps, ..App::default() },
            surroundings: Surroundings {
                network: Some(network),
                system_namespace,
                is_bridged: true,
                secrets: secrets.data,
                sops: secrets.sops,
                ..Surroundings::default()
            },
            directory: (bridge.functions)(None),
            reconcile,
            object: None,
        })
    }

    /// For steps from a marker, whose fetched files are at `root`. `claims` come from the downward API, and since a
    /// package's author can write them, they never decide whose Secrets or credentials are used.
    pub async fn of_marker(command: &Command<'a>, steps: Vec<Step>, root: &Path, claims: &Value) -> Result<Self> {
        let mut tenant = Self::new(command, steps, command.bridge.reconciles.of_path(root)).await?;
        tenant.app.metadata = metadata(claims);
        tenant.surroundings.facts = ClusterFacts {
            kubernetes_version: read(&claims["kubernetesVersion"]),
            group_versions: read(&claims["kubernetesAPIs"]),
            kapp_controller_version: read(&claims["kappControllerVersion"]),
        };
        let Some(home) = &command.bridge.home else { return Ok(tenant) };
        let object = home.app_of(tenant.reconcile.as_deref()).await?;
        let (spec, app) = (&object["spec"], &mut tenant.app);
        let given = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let secret = &spec["cluster"]["kubeconfigSecretRef"];
        app.metadata = metadata(&object);
        app.service_account = given(&spec["serviceAccountName"]);
        app.default_namespace = given(&spec["defaultNamespace"]);
        app.cluster = given(&secret["name"]).map(|name| RemoteCluster {
            secret: name,
            key: given(&secret["key"]).unwrap_or_else(|| "value".into()),
            namespace: given(&spec["cluster"]["namespace"]),
        });
        tenant.surroundings.home = Some(home.cluster().await?);
        tenant.directory = (command.bridge.functions)(Some(&object));
        tenant.object = Some(object);
        Ok(tenant)
    }

    /// Adds a Secret that is made of a command's own files.
    pub fn add_secret(&mut self, name: &str, data: BTreeMap<String, Bytes>) {
        let secret = Reference { kind: Kind::Secret.into(), name: name.into(), data, ..Reference::default() };
        self.surroundings.references.insert(secret);
    }

    /// Whether a step's function is this built-in, under whatever name or image.
    pub async fn calls(&self, step: &Step, built_in: &str) -> Result<bool> {
        Ok(step.calls(built_in) || self.find(step).await?.description.name == built_in)
    }

    pub async fn find(&self, step: &Step) -> Result<Arc<pkgfn_runner::Handle>> {
        let found = self.directory.find(step).await.context(step);
        found.inspect_err(|_| self.bridge.metrics.record(step, true, None))
    }

    /// Does for a marker's fetch or template step what kapp-controller could not: applies its PackageInstall's
    /// annotations, and gets the App's credentials if the function will ask about the cluster.
    pub async fn complete(&mut self, index: usize) -> Result<()> {
        let (Some(home), Some(object)) = (&self.bridge.home, self.object.clone()) else { return Ok(()) };
        let step = &self.app.steps[index];
        let is_first_helm = || {
            let steps = steps_of(&object["spec"]).unwrap_or_default();
            steps.iter().find(|other| other.calls("helm")).is_some_and(|first| first.options == step.options)
        };
        if step.calls("vendir") || (step.calls("helm") && is_first_helm()) {
            let annotations = self.install_annotations(&object).await.context("reading the PackageInstall")?;
            legacy::annotate_step(&mut self.app.steps[index], &annotations);
        }
        let step = &self.app.steps[index];
        let function = &self.find(step).await?.description;
        let lacks_facts = self.surroundings.facts == ClusterFacts::default();
        if function.can(capability::OBSERVE) || (lacks_facts && function.schema.needs(&step.options).cluster_facts) {
            self.surroundings.destination = Some(home.destination(&self.app, &object).await.context(step)?);
        }
        Ok(())
    }

    async fn install_annotations(&self, app: &Value) -> Result<BTreeMap<String, String>> {
        let mut owners = app["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let owner = owners.find(|owner| owner["kind"] == "PackageInstall").and_then(|owner| owner["name"].as_str());
        let (Some(name), Some(cluster)) = (owner, &self.surroundings.home) else { return Ok(BTreeMap::new()) };
        let (namespace, name) = (segment(&self.app.metadata.namespace)?, segment(name)?);
        let path = format!("/apis/packaging.carvel.dev/v1alpha1/namespaces/{namespace}/packageinstalls/{name}");
        Ok(read(&cluster.get(&path).await?.unwrap_or_default()["metadata"]["annotations"]))
    }

    pub async fn prepare<'p>(&'p self, stage: Stage, progress: &'p dyn Progress) -> Result<Pipeline<'p>> {
        let stages = [stage];
        let prepared = Pipeline::prepare(&self.app, (&stages, &[]), &*self.directory, &self.surroundings, progress);
        prepared.await.inspect_err(|error| {
            let is_blamed = |step: &&Step| error.problems().iter().any(|it| it.message.starts_with(&step.to_string()));
            self.app.steps.iter().filter(is_blamed).for_each(|step| self.bridge.metrics.record(step, true, None));
        })
    }

    /// Finds out whether the App has a sops step, if the host can, and if that matters for this input.
    pub async fn find_sops_step(&mut self, input: &Rendering, values: &[ValuesFile]) -> Result<()> {
        let (Some(home), Some(reconcile)) = (&self.bridge.home, &self.reconcile) else { return Ok(()) };
        let others = self.surroundings.references.data().chain(values.iter().map(|file| &file.data));
        if self.surroundings.sops == SopsStep::Unknown && secrets::has_ciphertext(input, others) {
            self.surroundings.sops = match reconcile.kind {
                reconcile::Kind::App => secrets::sops_step(&*home.app_of(Some(reconcile)).await?),
                reconcile::Kind::PackageRepository => SopsStep::Absent,
            };
        }
        Ok(())
    }

    /// Keeps what a pipeline of this tenant's has learned, for the later steps of the reconcile.
    pub fn remember(&self, pipeline: &Pipeline<'_>) {
        if let Some(reconcile) = &self.reconcile {
            *reconcile.secrets() = secrets::Secrets { data: pipeline.secrets(), sops: pipeline.sops_step() };
        }
    }

    /// Passes on the error of a step that ran.
    pub fn failed(&self, error: Error) -> Error {
        if let (Some(home), Some(object)) = (&self.bridge.home, &self.object) {
            home.forget_destination(object);
        }
        error
    }
}
