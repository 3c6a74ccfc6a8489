//! The tree of commands, and the function that each calls.

use clap::{CommandFactory, Parser, Subcommand};
use pkgfn_sdk::Result;

use crate::arguments::{ClusterArguments, RenderArguments};
use crate::runtime::{Work, boxed};
use crate::{
    authoring, bridge, cluster_commands, compile, controller, function_list, function_test, host, install, migrate,
    render, terminal,
};

/// Carvel packages, run by gRPC functions.
#[derive(Parser)]
#[command(name = "pkgfn", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

// Only the chosen command's flags are built. A doc comment on a struct of its flags would then replace its summary.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Fetch and template a package, and print the result; needs no cluster
    Render(RenderArguments),
    /// Print a package's values with their defaults and descriptions, or check some against its valuesSchema
    Values(crate::values::ValuesArguments),
    /// Run a package's test cases; needs no cluster
    Test(crate::package_test::PackageTestArguments),
    /// Show what a deploy would change, or how two versions or sets of values differ
    Diff(cluster_commands::DiffArguments),
    /// Fetch, template and deploy a package
    Deploy(cluster_commands::DeployArguments),
    /// Remove a deployed package
    Delete(ClusterArguments),
    /// List the resources of a deployed package, and how its steps stand
    Inspect(cluster_commands::InspectArguments),
    /// Show the deployed apps, with their last change and any operation under way
    List(crate::list::AppListArguments),
    /// Turn function steps into fields that kapp-controller and kctrl keep, and print the result
    Compile(compile::CompileArguments),
    /// Turn kapp-controller's own step fields into function steps, keeping comments and layout
    Migrate(migrate::MigrateArguments),
    /// Print a JSON Schema of the manifests, for an editor
    Schema(authoring::SchemaArguments),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Fill a folder with links that stand in for vendir, ytt, kbld, helm, sops, cue and kapp
    Link(bridge::LinkArguments),
    /// Answer for those links in kapp-controller's Pod, by calling function servers
    Host(host::HostArguments),
    /// Work with functions
    Function {
        #[command(subcommand)]
        command: FunctionCommand,
    },
    /// Say what would differ if pkgfn reconciled a cluster's Apps; writes nothing, and needs nothing installed
    Check(crate::check::CheckArguments),
    /// Print what a cluster needs to run functions
    Install(install::InstallArguments),
    /// Show whether the cluster's pkgfn is healthy, and how many Apps are in each mode
    Status(crate::status::StatusArguments),
    /// Run PackageFunctions and FunctionRuntimes; `pkgfn install` deploys this
    Controller(controller::ControllerArguments),
}

#[derive(Subcommand)]
pub enum FunctionCommand {
    /// Make a project for a new function, with tests
    Init(pkgfn_authoring::InitOptions),
    /// Push a function's image and bundle, and write its Package; prints the image
    Release(Box<pkgfn_authoring::ReleaseOptions>),
    /// Print the reference of a function's options, as Markdown
    Docs(authoring::DocsArguments),
    /// Check a function's server against the protocol and its author's cases
    Test(function_test::TestArguments),
    /// Serve a script, a KRM function or another program, confined; a released one's image runs this
    Serve(Box<crate::serve::ServeArguments>),
    /// Show a cluster's runtimes, with their digests and users
    List(function_list::ListArguments),
}

pub fn run(command: Command) -> Work<'static> {
    match command {
        Command::Render(arguments) => boxed(async move || render::render(&arguments).await),
        Command::Values(arguments) => boxed(async move || crate::values::values(&arguments).await),
        Command::Test(arguments) => boxed(async move || crate::package_test::test(&arguments).await),
        Command::Diff(arguments) => boxed(async move || cluster_commands::diff(&arguments).await),
        Command::Deploy(arguments) => boxed(async move || cluster_commands::deploy(&arguments).await),
        Command::Delete(arguments) => boxed(async move || cluster_commands::delete(&arguments).await),
        Command::Inspect(arguments) => boxed(async move || cluster_commands::inspect(&arguments).await),
        Command::List(arguments) => boxed(async move || crate::list::list(&arguments).await),
        Command::Compile(arguments) => boxed(async move || compile::compile(&arguments).await),
        Command::Migrate(arguments) => boxed(async move || migrate::migrate(&arguments)),
        Command::Schema(arguments) => boxed(async move || authoring::schema(&arguments)),
        Command::Completions { shell } => boxed(async move || completions(shell)),
        Command::Link(arguments) => boxed(async move || bridge::link(&arguments)),
        Command::Host(arguments) => boxed(async move || host::host(arguments).await),
        Command::Function { command } => run_function(command),
        Command::Check(arguments) => boxed(async move || crate::check::check(&arguments).await),
        Command::Install(arguments) => boxed(async move || install::install(&arguments).await),
        Command::Status(arguments) => boxed(async move || crate::status::status(&arguments).await),
        Command::Controller(arguments) => boxed(async move || controller::run(arguments).await),
    }
}

fn run_function(command: FunctionCommand) -> Work<'static> {
    match command {
        FunctionCommand::Init(options) => boxed(async move || authoring::init(&options)),
        FunctionCommand::Release(options) => boxed(async move || authoring::release(&options).await),
        FunctionCommand::Docs(arguments) => boxed(async move || authoring::docs(&arguments)),
        FunctionCommand::Test(arguments) => boxed(async move || function_test::test(&arguments).await),
        FunctionCommand::Serve(arguments) => boxed(async move || crate::serve::serve(*arguments).await),
        FunctionCommand::List(arguments) => boxed(async move || function_list::list(&arguments).await),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "pkgfn", &mut script);
    terminal::print(&script)
}
