//! Finds out which App and which steps a request is for, and gathers their input into a task.

mod apps;
mod cue;
pub mod deploy;
pub mod fetch;
pub mod files;
pub mod management_cluster;
mod marker;
mod metadata;
pub mod pins;
pub mod place;
pub mod reconcile;
pub mod relay;
pub mod repository;
mod saved_steps;
mod secrets;
mod stdin;
mod subject;
pub mod template;
pub mod tenant;
pub mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use files::Scope;
use management_cluster::ManagementCluster;
use pkgfn_kube::{Pool, Trust};
use pkgfn_planner::{Compiler, FunctionRef, Step};
use pkgfn_runner::Directory;
use pkgfn_sdk::Stage;
use reconcile::{Reconcile, Reconciles};
use serde_json::Value;

use crate::request::invocation::Invocation;

/// Gives the directory for a step. It gets the App where the host knows it, to note who uses a function.
pub type Directories = Box<dyn Fn(Option<&Value>) -> Arc<dyn Directory> + Send + Sync>;

/// What lasts from one command to the next.
pub struct Resolver {
    directories: Directories,
    /// The functions inside this process. They alone get kapp-controller's own token.
    embedded: Arc<dyn Directory>,
    trust: Trust,
    pool: Pool,
    reconciles: Reconciles,
    pub cluster: Option<Arc<ManagementCluster>>,
    pub compiler: Compiler,
    /// Has no links in it.
    pub work_folder: Option<PathBuf>,
}

/// One invocation, while it is answered.
pub struct Command<'a> {
    resolver: &'a Resolver,
    invocation: &'a Invocation,
    pub scope: Scope<'a>,
    /// The reconcile in which a real tool has run this command, if pkgfn only runs it again to compare.
    shadowed: Option<&'a Arc<Reconcile>>,
    /// Only its files are read now.
    is_snapshot: bool,
}

impl Resolver {
    pub fn new(directories: Directories, embedded: Arc<dyn Directory>, trust: Trust) -> Self {
        let (pool, reconciles) = (Pool::new(trust), Reconciles::default());
        Self {
            directories,
            embedded,
            trust,
            pool,
            reconciles,
            cluster: None,
            compiler: Compiler::default(),
            work_folder: None,
        }
    }

    pub fn command<'a>(&'a self, invocation: &'a Invocation) -> Command<'a> {
        let scope = Scope { folder: &invocation.folder, limit: self.work_folder.as_deref() };
        Command { resolver: self, invocation, scope, shadowed: None, is_snapshot: false }
    }

    /// A command that a real tool has answered. It changes no file, and the host's own reconciles know nothing of it.
    pub fn shadow<'a>(&'a self, invocation: &'a Invocation, reconcile: &'a Arc<Reconcile>) -> Command<'a> {
        Command { shadowed: Some(reconcile), ..self.command(invocation) }
    }
}

impl Command<'_> {
    /// A step that calls the function of the command's own tool.
    fn own_step(&self, stage: Stage, number: usize, options: Value) -> Step {
        Step::new(stage, number, FunctionRef::Name(self.invocation.tool.name().into()), options)
    }
}
