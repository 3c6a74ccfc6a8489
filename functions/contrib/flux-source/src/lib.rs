//! The flux-source function: fetches the artifact that Flux's source-controller has made for a source object.
//!
//! A call asks the host for the source object, and reads the artifact's URL and digest from its status (`source`). It
//! fetches the archive and checks that digest (`download`), and returns its files (`unpack`) with the artifact's
//! revision.

mod download;
mod source;
mod unpack;

use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Error, Fetch, FetchRequest, Fetched, Function, Info, Result, ResultExt, capability};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::source::{Artifact, Kind};

/// An administrator's limits.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The most that an artifact may have, packed or unpacked
    #[arg(long, env = "PKGFN_MAX_SIZE_MIB", default_value_t = Self::default().max_size_mib, value_name = "MIB")]
    pub max_size_mib: u32,
    /// The most files, folders and links that an artifact may have
    #[arg(long, env = "PKGFN_MAX_FILES", default_value_t = Self::default().max_files, value_name = "COUNT")]
    pub max_files: usize,
    /// Download only from these hosts (`NAME` or `NAME:PORT`); by default, from any that a source's status names
    #[arg(long = "allow-host", env = "PKGFN_ALLOW_HOSTS", value_delimiter = ',', value_name = "HOST")]
    pub allowed_hosts: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_size_mib: 512, max_files: 100_000, allowed_hosts: Vec::new() }
    }
}

impl Settings {
    fn max_bytes(&self) -> u64 {
        u64::from(self.max_size_mib) << 20
    }

    fn too_large(&self) -> Error {
        Error::new(format!("the artifact has more than {} MiB", self.max_size_mib))
            .help("leave files out with the source's `spec.ignore`, or raise the server's --max-size-mib")
    }
}

/// Fetches the artifact of a Flux source in the App's namespace.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Options {
    /// The source's kind.
    kind: Kind,
    /// The source's name.
    #[schemars(length(min = 1))]
    name: String,
    /// Take only this folder of the artifact.
    sub_path: Option<String>,
}

/// The flux-source function.
pub fn function(settings: Settings) -> Function {
    Function::fetch(FluxSource(settings))
}

struct FluxSource(Settings);

impl Fetch for FluxSource {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("flux-source", env!("CARGO_PKG_VERSION")).capability(capability::OBSERVE)
    }

    fn check(&self, options: &Options) -> Result<()> {
        pkgfn_sdk::tree::clean_path(options.sub_path.as_deref().unwrap_or_default()).map(drop).context("`subPath`")
    }

    async fn fetch(&self, request: FetchRequest<Options>) -> Result<Fetched> {
        let source = format!("{:?} `{}`", request.options.kind, request.options.name);
        self.fetch_artifact(request).await.context(source)
    }
}

impl FluxSource {
    async fn fetch_artifact(&self, FetchRequest { options, context, .. }: FetchRequest<Options>) -> Result<Fetched> {
        let artifact = Artifact::observe(&context, options.kind, &options.name)?;
        let archive = download::download(&context, &self.0, &artifact).await?;
        let (settings, cancellation) = (self.0.clone(), context.cancellation.clone());
        let mut tree = context.blocking(move || unpack::unpack(&archive, &settings, &cancellation)).await?;
        if let Some(folder) = &options.sub_path {
            tree = tree.subtree(folder)?;
        }
        tree.check_links()?;
        if tree.iter().all(|(_, entry)| matches!(entry, Entry::Directory)) {
            return Err(Error::new("its artifact has no files").help("check the source's `spec.ignore`, and `subPath`"));
        }
        let mut fetched = Fetched::new(tree, artifact.revision);
        fetched.details.insert("digest".into(), artifact.digest);
        Ok(fetched)
    }
}
