//! Calls a function from a test, through the same gRPC services as a host.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{self, BoxFuture};
use pkgfn_proto::{Call, Deployment, Reference, deployment::Position, reference::Kind};
use pkgfn_wire::{Client, Host, Input, Method, Output};
use serde_json::Value;

use crate::{App, Deployed, Documents, Event, Fetched, Query, Rendered, Result, Target, ValuesFile, capability};

/// One call in the making, for the App `test` in the namespace `default`. Clone it to call again.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// # struct Example;
/// # impl Template for Example {
/// # type Options = Options;
/// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
///     request.documents()
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let trial = Trial::new(Function::template(Example), json!({}));
/// assert_eq!(trial.clone().yaml("kind: Service").documents().await?[0].kind(), "Service");
///
/// let error = trial.yaml("kind: [").documents().await.unwrap_err();
/// assert_eq!(error.problems()[0].file, "the previous step's output");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Trial {
    /// The request, for whatever the methods below do not set. Its fields may change in any release.
    pub input: Input,
    client: Client,
    timeout: Duration,
    objects: Vec<Value>,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Trial {
    /// A call of a [`Function`](crate::Function) with these options.
    pub fn new(function: impl Into<Client>, options: Value) -> Self {
        let call = Call {
            options: options.to_string().into(),
            step: "test".into(),
            app: Some(App { name: "test".into(), namespace: "default".into(), ..App::default() }),
            capabilities: vec![capability::OBSERVE.into(), capability::STATE.into()],
            ..Call::default()
        };
        let target = Target {
            name: "test.app".into(),
            record_namespace: "default".into(),
            default_namespace: "default".into(),
            ..Target::default()
        };
        let input = Input { call, ..Input::default() };
        let (client, timeout) = (function.into(), Duration::from_secs(300));
        let mut trial = Self { input, client, timeout, objects: vec![], events: Arc::default() };
        trial.deployment().target = Some(target);
        trial
    }

    /// Adds a file to the fetched tree.
    ///
    /// # Panics
    /// If the path leaves the tree.
    #[must_use]
    pub fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let added = self.input.tree.get_or_insert_default().add_file(path, content.as_ref().to_vec());
        added.expect("a path inside the tree");
        self
    }

    /// Sets the previous step's documents.
    #[must_use]
    pub fn yaml(mut self, yaml: impl AsRef<[u8]>) -> Self {
        self.input.yaml = Some(yaml.as_ref().to_vec().into());
        self
    }

    /// Adds a file of the consumer's values.
    #[must_use]
    pub fn values(mut self, name: &str, yaml: impl AsRef<[u8]>) -> Self {
        self.input.values.push(ValuesFile { name: name.into(), data: yaml.as_ref().to_vec().into() });
        self
    }

    /// Adds a Secret that the options name.
    #[must_use]
    pub fn secret(self, name: &str, data: &[(&str, impl AsRef<[u8]>)]) -> Self {
        self.reference(Kind::Secret, name, data)
    }

    /// Adds a ConfigMap that the options name.
    #[must_use]
    pub fn config_map(self, name: &str, data: &[(&str, impl AsRef<[u8]>)]) -> Self {
        self.reference(Kind::ConfigMap, name, data)
    }

    fn reference(mut self, kind: Kind, name: &str, data: &[(&str, impl AsRef<[u8]>)]) -> Self {
        let data = data.iter().map(|(key, value)| (key.to_string(), Bytes::copy_from_slice(value.as_ref()))).collect();
        self.input.references.push(Reference { kind: kind.into(), name: name.into(), data, ..Reference::default() });
        self
    }

    /// Adds an object that the function can observe.
    #[must_use]
    pub fn observed(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    /// Sets the deadline.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The settings of a deploy call: its target, cluster access, dry run, position and state.
    pub fn deployment(&mut self) -> &mut Deployment {
        self.input.deployment.get_or_insert(Deployment { position: Position::Apply.into(), ..Deployment::default() })
    }

    /// Calls a fetch function.
    pub async fn fetch(&self) -> Result<Fetched> {
        self.call(Method::Fetch).await
    }

    /// Calls a template function.
    pub async fn render(&self) -> Result<Rendered> {
        self.call(Method::Template).await
    }

    /// Calls a template function, and parses its documents.
    pub async fn documents(&self) -> Result<Documents> {
        Documents::parse("the function's output", &self.render().await?.yaml.unwrap_or_default())
    }

    /// Calls a deploy function to deploy.
    pub async fn deploy(&self) -> Result<Deployed> {
        self.call(Method::Deploy).await
    }

    /// Calls a deploy function to delete.
    pub async fn delete(&self) -> Result<Deployed> {
        self.call(Method::Delete).await
    }

    /// Calls a deploy function to inspect.
    pub async fn inspect(&self) -> Result<Deployed> {
        self.call(Method::Inspect).await
    }

    /// What the function reported in the last call of this trial or a clone, even if it failed.
    pub fn events(&self) -> Vec<Event> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The messages of the logs among [`Trial::events`].
    pub fn logs(&self) -> Vec<String> {
        let message = |event| if let Event::Log(log) = event { Some(log.message) } else { None };
        self.events().into_iter().filter_map(message).collect()
    }

    async fn call<T: From<Output>>(&self, method: Method) -> Result<T> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner).clear();
        let mut input = self.input.clone();
        if matches!(method, Method::Delete | Method::Inspect) {
            input.yaml = None;
        }
        self.client.call(method, input, self.timeout, self).await
    }
}

impl Host for Trial {
    fn event(&self, event: Event) {
        self.events.lock().unwrap_or_else(PoisonError::into_inner).push(event);
    }

    fn observe<'a>(&'a self, query: &'a Query) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(future::ok(pkgfn_wire::select(&self.objects, query, "default")))
    }
}
