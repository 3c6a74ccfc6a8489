//! One step's wait for its function.

use std::sync::Arc;

use pkgfn_planner::{FunctionRef, Step};
use pkgfn_runner::Handle;
use pkgfn_sdk::{Error, Result, ResultExt};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::Shared;
use super::connections::Server;
use crate::api::{self, text};
use crate::identity::{HOST_SECRET, tls_address};
use crate::replicas::ready_addresses;
use crate::resources::{RuntimeSettings, User, reason};
use crate::{Image, allow};

pub struct Search<'a> {
    pub shared: &'a Shared,
    pub step: &'a Step,
    pub user: Option<&'a User>,
    pub is_deleting: bool,
}

enum Progress {
    Found(Arc<Handle>),
    /// Why not yet.
    Waiting(String),
}

impl Search<'_> {
    pub async fn run(self) -> Result<Arc<Handle>> {
        let Shared { changes, options, .. } = self.shared;
        let (mut changes, deadline) = (changes.subscribe(), Instant::now() + options.start_timeout);
        loop {
            let why = match self.look().await? {
                Progress::Found(handle) => return Ok(handle),
                Progress::Waiting(why) => why,
            };
            if timeout_at(deadline, changes.changed()).await.is_err() {
                let error = Error::new(format!("the function is not ready after {:?}: {why}", options.start_timeout));
                return Err(error.help(self.where_to_look()));
            }
        }
    }

    async fn look(&self) -> Result<Progress> {
        let Shared { functions, runtimes, allow_lists, peers, .. } = self.shared;
        for mirror in [functions, runtimes, allow_lists, &peers.slices, &peers.secret] {
            if !mirror.is_filled().map_err(|error| error.help("check that all of `pkgfn install` is applied"))? {
                return Ok(Progress::Waiting("the API server has not answered".into()));
            }
        }
        match &self.step.function {
            FunctionRef::Image(image) => self.runtime(&image.parse()?, None).await,
            FunctionRef::Name(name) => match functions.get(name) {
                Some(function) => self.function(name, &function).await,
                None => self.runtime(&self.former_image(name).ok_or_else(|| self.unknown(name))?, Some(name)).await,
            },
        }
    }

    async fn function(&self, name: &str, function: &Value) -> Result<Progress> {
        let (progress, is_rolled_out) = match function["spec"]["endpoint"].as_str() {
            Some(endpoint) => (self.endpoint(name, endpoint, function).await?, true),
            None => {
                let wanted = text(&function["spec"]["function"]).parse::<Image>();
                // The controller leaves the old image in the status until the new one is ready.
                let image = function["status"]["image"].as_str().map_or_else(|| wanted.clone(), str::parse);
                let image = image.with_context(|| format!("the PackageFunction `{name}`"))?;
                let is_rolled_out = wanted.is_ok_and(|wanted| wanted.to_string() == image.to_string());
                (self.runtime(&image, Some(name)).await?, is_rolled_out)
            }
        };
        // The schema in the spec belongs to the image in the spec.
        if is_rolled_out && let Some(schema) = self.shared.connections.declared_schema(function) {
            schema.check(self.step.options.clone(), |pointer, error| self.step.origin.join(pointer).place(error))?;
        }
        Ok(progress)
    }

    async fn endpoint(&self, name: &str, endpoint: &str, function: &Value) -> Result<Progress> {
        let server = match tls_address(endpoint).with_context(|| format!("the PackageFunction `{name}`"))? {
            Some(_) if self.shared.peers.identity().is_none() => return Ok(no_certificate()),
            Some((address, host)) => Server::Tls { address: address.into(), host },
            None => Server::Plain(endpoint.into()),
        };
        // Nothing tells when such a server is upgraded, so it is asked again every minute.
        let revision = json!([function["metadata"]["generation"], jiff::Timestamp::now().as_second() / 60]);
        Ok(Progress::Found(self.shared.connections.handle(self.shared, function, revision, server).await?))
    }

    async fn runtime(&self, image: &Image, function: Option<&str>) -> Result<Progress> {
        let Shared { api, runtimes, allow_lists, peers, connections, .. } = self.shared;
        allow::check(allow_lists, &api.namespace, image)?;
        let name = image.runtime_name();
        let waiting = |why: &str| Ok(Progress::Waiting(format!("FunctionRuntime `{name}`: {why}")));
        let Some(runtime) = runtimes.get(&name) else {
            // The controller creates a PackageFunction's runtime, with its settings.
            if function.is_none() {
                api.create_runtime(image, RuntimeSettings::default()).await.context("starting the function")?;
            }
            return waiting("it does not exist yet");
        };
        if runtime["spec"]["image"] != image.to_string() {
            return Err(Error::new(format!("the FunctionRuntime `{name}` is not for {image}")).help("delete it"));
        }
        if !runtime["metadata"]["deletionTimestamp"].is_null() || !self.note_user(&runtime, function).await? {
            return waiting("it is being deleted");
        }
        let (status, metadata) = (&runtime["status"], &runtime["metadata"]);
        let ready = &status["conditions"][0];
        let is_current = status["observedGeneration"] == metadata["generation"];
        if ready["status"] == "True" && !ready_addresses(&peers.slices, &name).is_empty() {
            if peers.identity().is_none() {
                return Ok(no_certificate());
            }
            let revision = json!([metadata["generation"], status["digest"], status["described"]]);
            return Ok(Progress::Found(connections.handle(self.shared, &runtime, revision, Server::Runtime).await?));
        }
        match text(&ready["reason"]) {
            "" => waiting("the controller has not seen it"),
            // The allow-list was checked above, so the controller is only behind.
            reason::STARTING | reason::NOT_ALLOWED => waiting(text(&ready["message"])),
            // kapp-controller has few workers, so a step does not wait for what is known to be stuck.
            why if is_current && ready["status"] == "False" => {
                let error = Error::new(format!("the image {image} does not run: {why}: {}", text(&ready["message"])));
                Err(error.help(self.where_to_look()))
            }
            _ => waiting("no Pod is ready"),
        }
    }

    /// Lists the App as a user, once for each of its generations. Returns whether the runtime is still there.
    async fn note_user(&self, runtime: &Value, function: Option<&str>) -> Result<bool> {
        let Some(user) = self.user_of(function) else { return Ok(true) };
        if runtime["status"]["users"][user.key()]["generation"].as_i64() >= Some(user.generation) {
            return Ok(true);
        }
        let status = json!({"users": {user.key(): user}});
        let patched = self.shared.api.patch_status(api::RUNTIME, api::name(runtime), None, status).await;
        Ok(patched.context("listing the App as a user of the function")?.is_some())
    }

    fn user_of(&self, function: Option<&str>) -> Option<User> {
        Some(User { function: function.map(Into::into), ..self.user?.clone() })
    }

    /// What a deleted PackageFunction last stood for. An App may be removed together with its function, and must
    /// still be able to finish its delete.
    fn former_image(&self, function: &str) -> Option<Image> {
        let key = self.user_of(Some(function)).filter(|_| self.is_deleting)?.key();
        let runtime = self.shared.runtimes.all().into_values().find(|it| it["status"]["users"][&key].is_object())?;
        text(&runtime["spec"]["image"]).parse().ok()
    }

    fn unknown(&self, name: &str) -> Error {
        let error = Error::new(format!("the cluster has no PackageFunction `{name}`"));
        match pkgfn_wire::did_you_mean(name, self.shared.functions.all().keys().map(String::as_str)) {
            Some(known) => error.help(format_args!("did you mean `{known}`?")),
            None => error.help("install the function, or name its `image` in the step"),
        }
    }

    fn where_to_look(&self) -> String {
        format!("see `pkgfn function list`, and the Pods in the namespace `{}`", self.shared.api.namespace)
    }
}

fn no_certificate() -> Progress {
    Progress::Waiting(format!("the controller has not issued the Secret `{HOST_SECRET}`"))
}
