//! The flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use pkgfn_connect::Security;
use pkgfn_runner::LocalDirectory;
use pkgfn_wire::TlsDir;

use crate::set::{Assignments, SetParser};

// What to run, and with which functions.
#[derive(Args, Clone, Default)]
pub struct PackageArguments {
    /// A file or folder of Apps, Packages, PackageInstalls, PackageFunctions, Secrets and ConfigMaps; `-` is stdin
    #[arg(short, long = "file", value_name = "FILE", required = true, num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// A values file for the first template step that takes values, or for the step of that name or number
    #[arg(long, value_name = "[STEP=]FILE")]
    pub values: Vec<String>,
    /// Values as in Helm, such as `image.tag=v2,ports={80,443}`; they override those of --values
    #[arg(long, value_name = "KEY=VALUE,..", value_parser = SetParser::Typed)]
    pub set: Vec<Assignments>,
    /// Like --set, but each value is a string
    #[arg(long, value_name = "KEY=VALUE,..", value_parser = SetParser::Strings)]
    pub set_string: Vec<Assignments>,
    /// Use this folder in place of the fetch stage
    #[arg(long, value_name = "DIR")]
    pub from_dir: Option<PathBuf>,
    /// Run only the app of this name, where the files have several
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
    /// The App's namespace, where its manifest names none
    #[arg(short, long)]
    pub namespace: Option<String>,

    #[command(flatten)]
    pub servers: ServerArguments,

    /// The kubeconfig, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, in place of the current one
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub context: Option<String>,
    /// Act as yourself, not as the App's service account
    #[arg(long, help_heading = "Cluster")]
    pub own_credentials: bool,
    /// The version of Kubernetes that templates see, in place of the cluster's
    #[arg(long, value_name = "VERSION", help_heading = "Cluster")]
    pub kubernetes_version: Option<String>,
    /// The API groups and versions that templates see, in place of the cluster's
    #[arg(long, value_name = "GROUP/VERSION,..", value_delimiter = ',', help_heading = "Cluster")]
    pub kubernetes_apis: Vec<String>,
    /// The version of kapp-controller that templates see, in place of the cluster's
    #[arg(long, value_name = "VERSION", help_heading = "Cluster")]
    pub kapp_controller_version: Option<String>,
}

impl PackageArguments {
    /// Each --set and then each --set-string, which is Helm's order.
    pub fn assignments(&self) -> impl Iterator<Item = &Assignments> {
        self.set.iter().chain(&self.set_string)
    }
}

// Function servers that run already.
#[derive(Args, Clone, Default)]
pub struct ServerArguments {
    /// For steps whose `ref` or `image` is NAME: `./PROGRAM`, `krm:./PROGRAM`, `start:./SERVER`, `unix:PATH` or `HOST:PORT`
    #[arg(long = "function", value_name = "NAME=ENDPOINT", value_parser = pair, help_heading = "Functions")]
    pub functions: Vec<(String, String)>,
    /// A folder with ca.crt, tls.crt and tls.key, for mutual TLS with function servers
    #[arg(long, env = "PKGFN_TLS_DIR", value_name = "DIR", help_heading = "Functions")]
    pub tls_dir: Option<PathBuf>,
    /// Allow plain TCP to function servers
    #[arg(long, help_heading = "Functions")]
    pub insecure: bool,
}

impl ServerArguments {
    pub fn security(&self) -> Security {
        Security { tls: self.tls_dir.clone().map(TlsDir), insecure: self.insecure }
    }

    /// Adds the servers, which hide other functions of their names.
    pub fn add_to(&self, directory: &mut LocalDirectory) {
        self.functions.iter().for_each(|(name, address)| directory.add_server(name, address));
    }
}

#[derive(Args)]
pub struct RenderArguments {
    #[command(flatten)]
    pub package: PackageArguments,
    /// Stop after this step: its name, a template step's number, or `fetch`. A step that makes files lists them
    #[arg(long, value_name = "STEP", help_heading = None)]
    pub after: Option<String>,
    /// Also write the files, as they are after the last step that runs, into this new or empty folder
    #[arg(long, value_name = "DIR", help_heading = None)]
    pub output_dir: Option<PathBuf>,
    /// Objects that functions observe in place of a cluster's
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub observed: Vec<PathBuf>,
    /// Read Secrets, ConfigMaps, versions and observed objects from the cluster; --kubeconfig and --context imply it
    #[arg(long, help_heading = "Cluster")]
    pub cluster: bool,
}

#[derive(Args)]
pub struct ClusterArguments {
    #[command(flatten)]
    pub package: PackageArguments,
    /// Change the cluster without showing a summary and asking
    #[arg(short, long, help_heading = None)]
    pub yes: bool,
    /// How long to repeat the deploy stage for steps that have not finished their work
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration, help_heading = None)]
    pub settle_timeout: Duration,
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, endpoint)) if !name.is_empty() && !endpoint.is_empty() => Ok((name.into(), endpoint.into())),
        _ => Err("expected NAME=ENDPOINT, such as ytt=unix:/run/ytt.sock"),
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    pkgfn_planner::parse_duration(text).map_err(|error| error.to_string())
}
