//! The template stage: turn files, values and earlier documents into documents.

use bytes::Bytes;
use pkgfn_proto as proto;
use pkgfn_wire::{Done, Output};

use crate::{Context, Documents, Info, Options, Result, Tree, ValuesFile};

/// A function that makes or changes documents.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// #[derive(Deserialize, JsonSchema)]
/// struct Options {
///     /// How many Pods each Deployment gets.
///     replicas: u32,
/// }
///
/// struct Scale;
///
/// impl Template for Scale {
///     type Options = Options;
///
///     fn check(&self, options: &Options) -> Result<()> {
///         if options.replicas % 2 == 1 { Ok(()) } else { Err(Error::new("a quorum needs an odd number")) }
///     }
///
///     async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
///         let mut documents = request.documents()?;
///         for document in documents.iter_mut().filter(|document| document.kind() == "Deployment") {
///             let spec = document.map_mut(&["spec"]).ok_or_else(|| Error::new("`spec` is not a map"))?;
///             spec.insert("replicas".into(), request.options.replicas.into());
///         }
///         Ok(documents)
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let scale = |replicas| Trial::new(Function::template(Scale), json!({"replicas": replicas}));
/// assert_eq!(scale(3).yaml("kind: Deployment").documents().await?[0]["spec"]["replicas"], 3);
/// assert!(scale(2).render().await.is_err());
/// # Ok(()) }
/// ```
pub trait Template: Send + Sync + 'static {
    /// The step's options. Doc comments on the fields become the schema's descriptions.
    type Options: Options;

    /// The function's name, version and capabilities.
    fn info(&self) -> Info {
        Info::of_type::<Self>()
    }

    /// Refuses options that the schema allows but that cannot work. Hosts ask before they run any step.
    fn check(&self, _options: &Self::Options) -> Result<()> {
        Ok(())
    }

    /// Whether the documents depend on the request alone, as [`Rendered::reusable`] explains.
    fn is_reusable(&self) -> bool {
        false
    }

    /// Makes the documents for the next step. The future is dropped if the call is cancelled.
    fn template(&self, request: TemplateRequest<Self::Options>) -> impl Future<Output = Result<Documents>> + Send;
}

/// The lower layer of [`Template`], for a function that writes its own YAML text or changes the tree.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// struct Verbatim;
///
/// impl Render for Verbatim {
///     type Options = Options;
///
///     fn info(&self) -> Info {
///         Info::new("verbatim", "1.0.0")
///     }
///
///     async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
///         Ok(Rendered::yaml(request.tree.read("app.yml")?))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let trial = Trial::new(Function::template(Verbatim), json!({})).file("app.yml", "kind: Pod # as written");
/// assert_eq!(trial.render().await?.yaml.unwrap(), "kind: Pod # as written");
/// # Ok(()) }
/// ```
pub trait Render: Send + Sync + 'static {
    /// The step's options. Doc comments on the fields become the schema's descriptions.
    type Options: Options;

    /// The function's name, version and capabilities.
    fn info(&self) -> Info;

    /// Refuses options that the schema allows but that cannot work. Hosts ask before they run any step.
    fn check(&self, _options: &Self::Options) -> Result<()> {
        Ok(())
    }

    /// Text that changes whenever a program or a file that the function renders with is replaced while its server runs.
    /// A host then reuses no earlier result. It is asked for at every step, so keep it cheap.
    fn revision(&self) -> String {
        String::new()
    }

    /// Makes the text or the tree for the next step. The future is dropped if the call is cancelled.
    fn render(&self, request: TemplateRequest<Self::Options>) -> impl Future<Output = Result<Rendered>> + Send;
}

impl<T: Template> Render for T {
    type Options = T::Options;

    fn info(&self) -> Info {
        Template::info(self)
    }

    fn check(&self, options: &T::Options) -> Result<()> {
        Template::check(self, options)
    }

    async fn render(&self, request: TemplateRequest<T::Options>) -> Result<Rendered> {
        Ok(Rendered::yaml(self.template(request).await?.into_yaml()).reusable(self.is_reusable()))
    }
}

/// One call of a template function.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// # struct Example;
/// # impl Template for Example {
/// # type Options = Options;
/// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
///     let mut documents = request.documents()?;
///     documents.extend(Documents::parse("extra.yml", &request.tree.read("extra.yml")?)?);
///     Ok(documents)
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let trial = Trial::new(Function::template(Example), json!({})).yaml("kind: Pod").file("extra.yml", "kind: Service");
/// assert_eq!(trial.documents().await?.into_yaml(), "kind: Pod\n---\nkind: Service\n");
/// # Ok(()) }
/// ```
#[non_exhaustive]
pub struct TemplateRequest<O> {
    /// The step's options, already validated.
    pub options: O,
    /// The App, its Secrets and ConfigMaps, and the reporter.
    pub context: Context,
    /// The fetched files.
    pub tree: Tree,
    /// The previous step's YAML stream. `None`, which is not the same as empty, where no step has made one.
    pub yaml: Option<Bytes>,
    /// The consumer's values, for a function with [`capability::VALUES`](crate::capability::VALUES).
    pub values: Vec<ValuesFile>,
}

impl<O> TemplateRequest<O> {
    /// The previous step's documents; none for a first step.
    pub fn documents(&self) -> Result<Documents> {
        Documents::parse("the previous step's output", self.yaml.as_deref().unwrap_or_default())
    }
}

/// What a template step made.
///
/// ```
/// use pkgfn_sdk::{Rendered, Tree};
///
/// // A step that decrypts files changes the tree for later steps, and makes no documents.
/// let mut tree = Tree::default();
/// tree.add_file("values.yml", "replicas: 3")?;
/// assert!(Rendered::tree(tree).yaml.is_none());
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Rendered {
    /// The YAML stream for the next step, if the step makes one.
    pub yaml: Option<Bytes>,
    /// A tree that replaces the fetched one, if the step changes it.
    pub tree: Option<Tree>,
    /// See [`Rendered::reusable`].
    pub is_reusable: bool,
}

impl Rendered {
    /// A YAML stream, passed on byte for byte.
    pub fn yaml(yaml: impl Into<Bytes>) -> Self {
        Self { yaml: Some(yaml.into()), ..Self::default() }
    }

    /// A changed tree, and no documents.
    pub fn tree(tree: Tree) -> Self {
        Self { tree: Some(tree), ..Self::default() }
    }

    /// Says whether this result depends on the request alone: not on the time, on chance, or on anything that the
    /// function looked up by itself. A host may then give it again for an equal request, and not run the function.
    #[must_use]
    pub fn reusable(self, is_reusable: bool) -> Self {
        Self { is_reusable, ..self }
    }
}

impl From<Rendered> for Output {
    fn from(Rendered { yaml, tree, is_reusable }: Rendered) -> Self {
        Self { tree, yaml, done: Done::Templated(proto::Templated { reusable: is_reusable, ..Default::default() }) }
    }
}

impl From<Output> for Rendered {
    fn from(output: Output) -> Self {
        let is_reusable = matches!(output.done, Done::Templated(done) if done.reusable);
        Self { yaml: output.yaml, tree: output.tree, is_reusable }
    }
}
