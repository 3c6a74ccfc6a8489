//! The fetch stage: get a package's files.

use std::collections::BTreeMap;

use pkgfn_proto as proto;
use pkgfn_wire::{Done, Output};

use crate::{Context, Info, Options, Result, Tree};

/// A function that gets a package's files.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// #[derive(Deserialize, JsonSchema)]
/// struct Options {
///     /// Whom to greet.
///     who: String,
/// }
///
/// struct Greeting;
///
/// impl Fetch for Greeting {
///     type Options = Options;
///
///     async fn fetch(&self, request: FetchRequest<Options>) -> Result<Fetched> {
///         let mut tree = Tree::default();
///         tree.add_file("greeting.txt", format!("Hello, {}!", request.options.who))?;
///         Ok(Fetched::new(tree, "1"))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let fetched = Trial::new(Function::fetch(Greeting), json!({"who": "Ada"})).fetch().await?;
/// assert_eq!(fetched.tree.read("greeting.txt")?, "Hello, Ada!");
/// # Ok(()) }
/// ```
pub trait Fetch: Send + Sync + 'static {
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

    /// Gets the files. The future is dropped if the call is cancelled.
    fn fetch(&self, request: FetchRequest<Self::Options>) -> impl Future<Output = Result<Fetched>> + Send;
}

/// One call of a fetch function.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options { tag: String }
/// # struct Example;
/// # impl Fetch for Example {
/// # type Options = Options;
/// async fn fetch(&self, request: FetchRequest<Options>) -> Result<Fetched> {
///     let FetchRequest { options, context, .. } = request;
///     Ok(Fetched::new(Tree::default(), format!("{}@{}", context.app().name, options.tag)))
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let fetched = Trial::new(Function::fetch(Example), json!({"tag": "v2"})).fetch().await?;
/// assert_eq!(fetched.revision, "test@v2");
/// # Ok(()) }
/// ```
#[non_exhaustive]
pub struct FetchRequest<O> {
    /// The step's options, already validated.
    pub options: O,
    /// The App, its Secrets and ConfigMaps, and the reporter.
    pub context: Context,
}

/// What a fetch step got.
///
/// ```
/// use pkgfn_sdk::{Fetched, Tree};
///
/// let mut fetched = Fetched::new(Tree::default(), "4f2a9c1");
/// fetched.details.insert("tag".into(), "v1.2.0".into());
/// assert_eq!(fetched.revision, "4f2a9c1");
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fetched {
    /// The files.
    pub tree: Tree,
    /// What identifies them at their source: a digest, a commit or a chart version. Empty if nothing does.
    pub revision: String,
    /// More about the revision, such as the `tag` that was selected.
    pub details: BTreeMap<String, String>,
}

impl Fetched {
    /// A tree and its revision.
    pub fn new(tree: Tree, revision: impl Into<String>) -> Self {
        Self { tree, revision: revision.into(), details: BTreeMap::new() }
    }
}

impl From<Fetched> for Output {
    fn from(Fetched { tree, revision, details }: Fetched) -> Self {
        Self { tree: Some(tree), yaml: None, done: Done::Fetched(proto::Fetched { revision, details }) }
    }
}

impl From<Output> for Fetched {
    fn from(output: Output) -> Self {
        let done = if let Done::Fetched(done) = output.done { done } else { proto::Fetched::default() };
        Self { tree: output.tree.unwrap_or_default(), revision: done.revision, details: done.details }
    }
}
