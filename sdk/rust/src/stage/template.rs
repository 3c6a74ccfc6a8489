//! The template stage: turn files, values and earlier documents into documents.

use bytes::Bytes;
use pkgfn_proto as proto;
use pkgfn_wire::{Done, Output};

use crate::{Context, Documents, Info, Options, Result, Tree, ValuesFile};

/// A function that makes or changes documents.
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

    /// Makes the documents for the next step. The future is dropped if the call is cancelled.
    fn template(&self, request: TemplateRequest<Self::Options>) -> impl Future<Output = Result<Documents>> + Send;
}

/// The lower layer of [`Template`], for a function that writes its own YAML text or changes the tree.
pub trait Render: Send + Sync + 'static {
    /// The step's options. Doc comments on the fields become the schema's descriptions.
    type Options: Options;

    /// The function's name, version and capabilities.
    fn info(&self) -> Info;

    /// Refuses options that the schema allows but that cannot work. Hosts ask before they run any step.
    fn check(&self, _options: &Self::Options) -> Result<()> {
        Ok(())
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
        Ok(Rendered::yaml(self.template(request).await?.into_yaml()))
    }
}

/// One call of a template function.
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
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Rendered {
    /// The YAML stream for the next step, if the step makes one.
    pub yaml: Option<Bytes>,
    /// A tree that replaces the fetched one, if the step changes it.
    pub tree: Option<Tree>,
}

impl Rendered {
    /// A YAML stream, passed on byte for byte.
    pub fn yaml(yaml: impl Into<Bytes>) -> Self {
        Self { yaml: Some(yaml.into()), tree: None }
    }

    /// A changed tree, and no documents.
    pub fn tree(tree: Tree) -> Self {
        Self { yaml: None, tree: Some(tree) }
    }
}

impl From<Rendered> for Output {
    fn from(Rendered { yaml, tree }: Rendered) -> Self {
        Self { tree, yaml, done: Done::Templated(proto::Templated {}) }
    }
}

impl From<Output> for Rendered {
    fn from(output: Output) -> Self {
        Self { yaml: output.yaml, tree: output.tree }
    }
}
