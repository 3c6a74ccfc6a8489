//! A function of any stage, ready to be served or embedded.

use std::sync::Arc;

use pkgfn_proto::DescribeResponse;
use pkgfn_wire::{Client, Handler, Input, Method, Output, Run, derive_schema};

use crate::options::{self, Options};
use crate::{Context, Deploy, DeployRequest, Error, Fetch, FetchRequest, Render, Result, Stage, TemplateRequest};

/// The names of what functions and hosts can do.
pub mod capability {
    /// A template function that takes the consumer's values.
    pub const VALUES: &str = "values";
    /// A function that may ask for cluster objects, or a host that answers.
    pub const OBSERVE: &str = "observe";
    /// A function that makes the wider queries that function.proto lists, or a host that has objects to answer them from.
    pub const LOOKUP: &str = "lookup";
    /// A function that reads the notes at the start of its documents, or a host that carries them to the applier.
    pub const NOTES: &str = "notes";
    /// A deploy function that needs credentials for the cluster.
    pub const CLUSTER: &str = "cluster";
    /// The deploy function that puts the documents in the cluster.
    pub const APPLY: &str = "apply";
    /// A deploy function whose step must come before the applier.
    pub const BEFORE_APPLY: &str = "before-apply";
    /// A deploy function that keeps state, or a host that saves it and runs a step again when it asks.
    pub const STATE: &str = "state";
    /// An applier that can have the API server judge a dry run, or a call that asks for that.
    pub const SERVER_DRY_RUN: &str = "server-dry-run";
}

/// What a function says about itself.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// struct AddLabels;
///
/// impl Template for AddLabels {
/// #   type Options = Options;
///     fn info(&self) -> Info {
///         Info::new("labels", "1.2.0").summary("Adds labels.").capability(capability::VALUES)
///     }
/// #   async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> { request.documents() }
///     // ...
/// }
///
/// assert_eq!(Function::template(AddLabels).name(), "labels");
/// ```
#[derive(Clone, Debug)]
pub struct Info(DescribeResponse);

impl Info {
    /// A lower-case name, and a version such as `env!("CARGO_PKG_VERSION")`.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self(DescribeResponse { name: name.into(), version: version.into(), ..DescribeResponse::default() })
    }

    /// Names `AddLabels` as `add-labels`.
    pub(crate) fn of_type<T: ?Sized>() -> Self {
        let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
        let mut name = String::new();
        for letter in path.rsplit("::").next().unwrap_or_default().chars() {
            if letter.is_uppercase() && !name.is_empty() {
                name.push('-');
            }
            name.extend(letter.to_lowercase());
        }
        Self::new(name, "0.0.0")
    }

    /// One sentence for people. The default is the doc comment of the options type.
    #[must_use]
    pub fn summary(mut self, summary: impl Into<String>) -> Self {
        self.0.summary = summary.into();
        self
    }

    /// A JSON Schema in place of the one that is derived from the options type, for options that are known only at run
    /// time. That type is then usually `serde_json::Value`.
    #[must_use]
    pub fn options_schema(mut self, schema: &serde_json::Value) -> Self {
        self.0.options_schema = schema.to_string().into();
        self
    }

    /// Declares a [`capability`].
    #[must_use]
    pub fn capability(mut self, capability: &str) -> Self {
        self.0.capabilities.push(capability.into());
        self
    }
}

/// A function of any stage, to serve or to test. Cheap to make and to clone.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// struct AddLabels;
///
/// impl Template for AddLabels {
/// #   type Options = Options;
/// #   async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> { request.documents() }
///     // ...
/// }
///
/// // With no `info`, a function is named after its type.
/// assert_eq!(Function::template(AddLabels).name(), "add-labels");
/// ```
#[derive(Clone)]
pub struct Function(Handler);

impl Function {
    /// Wraps a fetch function.
    pub fn fetch<F: Fetch>(function: F) -> Self {
        Self::new(
            Stage::Fetch,
            function.info(),
            Arc::new(function),
            F::check,
            |function, _, options, context, _| async move {
                Ok(function.fetch(FetchRequest { options, context }).await?.into())
            },
        )
    }

    /// Wraps a [`Template`](crate::Template) or [`Render`] function.
    pub fn template<F: Render>(function: F) -> Self {
        let function = Arc::new(function);
        let Self(handler) = Self::new(
            Stage::Template,
            function.info(),
            function.clone(),
            F::check,
            |function, _, options, context, input| async move {
                let Input { tree, yaml, values, .. } = input;
                let request = TemplateRequest { options, context, tree: tree.unwrap_or_default(), yaml, values };
                Ok(function.render(request).await?.into())
            },
        );
        Self(handler.with_revision(move || function.revision()))
    }

    /// Wraps a deploy function.
    pub fn deploy<F: Deploy>(function: F) -> Self {
        Self::new(
            Stage::Deploy,
            function.info(),
            Arc::new(function),
            F::check,
            |function, method, options, context, input| async move {
                let deployment = input.deployment.ok_or_else(|| Error::new("the request has no `deployment` part"))?;
                let request = DeployRequest {
                    options,
                    context,
                    position: deployment.position(),
                    target: deployment.target.unwrap_or_default(),
                    dry_run: deployment.dry_run,
                    pass: deployment.pass,
                    deploy_id: deployment.deploy_id,
                    yaml: input.yaml,
                    changes: input.changes,
                    state: deployment.state,
                    cluster: deployment.cluster,
                };
                let deployed = match method {
                    Method::Delete => function.delete(request).await,
                    Method::Inspect => function.inspect(request).await,
                    _ => function.deploy(request).await,
                };
                Ok(deployed?.into())
            },
        )
    }

    fn new<F, O, R>(
        stage: Stage,
        info: Info,
        function: Arc<F>,
        check: fn(&F, &O) -> Result<()>,
        run: fn(Arc<F>, Method, O, Context, Input) -> R,
    ) -> Self
    where
        F: Send + Sync + 'static,
        O: Options,
        R: Future<Output = Result<Output>> + Send + 'static,
    {
        Self(Handler::new(info.0, stage, derive_schema::<O>, move |options| {
            let (function, options) = (function.clone(), options::typed(options)?);
            check(&function, &options)?;
            let run: Run = Box::new(move |method, state, mut input| {
                Box::pin(run(function, method, options, Context::new(state, &mut input), input))
            });
            Ok(run)
        }))
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        self.0.name()
    }
}

impl From<Function> for Handler {
    fn from(function: Function) -> Self {
        function.0
    }
}

impl From<Function> for Client {
    fn from(function: Function) -> Self {
        Self::embedded(function)
    }
}
