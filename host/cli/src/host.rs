//! `pkgfn host`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use futures::future::BoxFuture;
use pkgfn_bridge::{Bridge, Credentials, DefaultMode, Directories, ManagementCluster, Tool};
use pkgfn_controller::{ClusterDirectory, DirectoryOptions};
use pkgfn_kube::{Pool, Trust};
use pkgfn_planner::Step;
use pkgfn_planner::mode::Mode;
use pkgfn_runner::{Directory, Handle, LocalDirectory};
use pkgfn_sdk::{Error, Result, ResultExt, Stage};
use pkgfn_wire::Listen;

use crate::arguments::{ServerArguments, duration};
use crate::{builtins, inputs};

#[derive(Args)]
pub struct HostArguments {
    /// The socket for bridge processes, which find it in $PKGFN_HOST
    #[arg(long, value_name = "unix:PATH")]
    listen: Listen,
    /// kapp-controller's folder for temporary files; the host touches no other
    #[arg(long, env = "KAPPCTRL_MEM_TMP_DIR", value_name = "DIR")]
    work_dir: PathBuf,
    /// Serve /metrics and /healthz here
    #[arg(long, value_name = "IP:PORT")]
    metrics_address: Option<SocketAddr>,
    /// How long one reconcile repeats the deploy stage for steps that have not finished their work
    /// [default: 3s, or 5m without --system-namespace]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    settle_timeout: Option<Duration>,
    /// The memory limit that embedded functions keep to, if that is less than the cgroup's
    #[arg(long, env = "PKGFN_MEMORY_LIMIT_MIB", value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    memory_limit_mib: Option<u32>,
    /// The most memory for results of template steps, which are reused while their inputs stay the same; 0 reuses none
    #[arg(long, env = "PKGFN_REUSE_MIB", default_value_t = 32, value_name = "MIB")]
    reuse_mib: u16,
    /// The least level to log: error, warn, info or debug
    #[arg(long, env = "PKGFN_LOG", default_value = "info", value_name = "LEVEL")]
    log: tracing::Level,
    /// How to write the log
    #[arg(long, env = "PKGFN_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: pkgfn_wire::LogFormat,

    /// Find functions as PackageFunctions, and run images, with the runtimes in this namespace
    #[arg(long, value_name = "NAMESPACE", requires = "system_namespace", help_heading = "Functions")]
    functions_namespace: Option<String>,
    #[command(flatten)]
    servers: ServerArguments,

    /// kapp-controller's namespace; with it the host reads Apps, their Secrets and kapp-controller's configuration
    #[arg(long, env = "KAPPCTRL_SYSTEM_NAMESPACE", value_name = "NAMESPACE", help_heading = "Cluster")]
    system_namespace: Option<String>,
    /// Reach the cluster with this kubeconfig, not as the Pod's service account
    #[arg(long, value_name = "FILE", requires = "system_namespace", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// The mode of Apps that no label chooses one for: carvel, shadow or pkgfn
    /// [default: the cluster's, or no modes without --functions-namespace]
    #[arg(long, value_name = "MODE", requires = "system_namespace", help_heading = "Cluster")]
    #[arg(value_parser = |text: &str| Mode::parse(text).map_err(|error| error.to_string()))]
    default_mode: Option<Mode>,
}

pub async fn host(arguments: HostArguments) -> Result<()> {
    let Listen::Unix(socket) = &arguments.listen else {
        return Err(Error::new("the host listens only on a socket").help("pass --listen unix:PATH"));
    };
    pkgfn_wire::start_logging(arguments.log, arguments.log_format);
    pkgfn_wire::share_process(arguments.memory_limit_mib);
    let stop = pkgfn_wire::stop_signal()?;
    pkgfn_sandbox::PrivateFolder::sweep();
    let credentials = match &arguments.kubeconfig {
        Some(path) => Credentials::Given(inputs::kubeconfig(Some(path), None)?.0),
        None => Credentials::Pod,
    };
    let cluster = cluster_directory(&arguments, &credentials).await.context("--functions-namespace")?;

    let deployers = builtins::shared(Tool::Kapp, None);
    let mut names: BTreeSet<_> = arguments.servers.functions.iter().map(|(name, _)| name.clone()).collect();
    if cluster.is_none() {
        names.extend(deployers.iter().map(|function| function.name().to_owned()));
    }
    let embedded = Arc::new(LocalDirectory::new(deployers.clone(), arguments.servers.security()));
    let mut directory = LocalDirectory::new(deployers, arguments.servers.security());
    arguments.servers.add_to(&mut directory);
    let given = Arc::new(Given { names, directory });
    let directories: Directories = Box::new(move |app| {
        let others = cluster.as_ref().map(|cluster| match app {
            Some(app) => Box::new(cluster.for_app(app)) as Box<dyn Directory>,
            None => Box::new(cluster.clone()),
        });
        Arc::new(HostDirectory { given: given.clone(), others })
    });

    let management = arguments.system_namespace.map(|namespace| ManagementCluster::new(credentials, namespace));
    let bridge =
        Bridge::new(directories, embedded, Trust::Shared).with_cluster(management).with_compiler(builtins::compiler());
    let bridge = bridge.with_settle_time(arguments.settle_timeout).within(&arguments.work_dir)?;
    let bridge = bridge.with_reuse(usize::from(arguments.reuse_mib) << 20);
    let default = arguments.default_mode.map(DefaultMode::Given);
    let bridge = bridge.with_modes(socket, default.or(arguments.functions_namespace.map(DefaultMode::Namespace)))?;
    pkgfn_bridge::host::serve(bridge, socket, arguments.metrics_address, stop).await
}

async fn cluster_directory(arguments: &HostArguments, credentials: &Credentials) -> Result<Option<ClusterDirectory>> {
    let Some(namespace) = arguments.functions_namespace.clone() else { return Ok(None) };
    let client = match credentials {
        // This client reads the Pod's token again as the kubelet renews it.
        Credentials::Pod => kube::Client::try_from(kube::Config::incluster()?)?,
        Credentials::Given(access) => Pool::new(Trust::Local).connect(access).await?.client,
    };
    let options = DirectoryOptions { namespace, insecure: arguments.servers.insecure, ..DirectoryOptions::default() };
    Ok(Some(ClusterDirectory::new(client, options)))
}

/// The functions that the command line gives.
struct Given {
    names: BTreeSet<String>,
    directory: LocalDirectory,
}

/// Those, and then the cluster's.
struct HostDirectory {
    given: Arc<Given>,
    others: Option<Box<dyn Directory>>,
}

impl Directory for HostDirectory {
    fn find<'a>(&'a self, step: &'a Step) -> BoxFuture<'a, Result<Arc<Handle>>> {
        let name = step.function.to_string();
        match &self.others {
            _ if self.given.names.contains(&name) => self.given.directory.find(step),
            Some(others) => others.find(step),
            None => {
                let reason =
                    if step.stage == Stage::Deploy { "" } else { ", and runs no fetch or template step itself" };
                let error = Error::new(format!("pkgfn's host has no server for `{name}`{reason}"));
                let help = format!("start the host with --function {name}=ENDPOINT, or with --functions-namespace");
                Box::pin(std::future::ready(Err(error.help(help))))
            }
        }
    }
}
