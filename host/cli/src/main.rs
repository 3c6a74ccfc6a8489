//! `pkgfn`: Carvel packages, run by gRPC functions.

mod arguments;
mod authoring;
mod bridge;
mod builtins;
mod cluster_commands;
mod compile;
mod controller;
mod function_list;
mod function_test;
mod host;
mod inputs;
mod install;
mod last_version;
mod migrate;
mod pages;
mod render;
mod report;
mod terminal;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use arguments::{Arguments, Command, FunctionCommand};
use clap::Parser;
use pkgfn_sdk::{Error, Result, ResultExt};
use tokio::runtime::Builder;

fn main() {
    pages::choose();
    let status = if run_as_named() == ExitCode::SUCCESS { 0 } else { 1 };
    // There is nowhere left to report a failure of this.
    let _ = std::io::stdout().flush();
    // A normal exit has the allocator hand its pages back one by one, which shows in a run of a few milliseconds.
    signal_hook::low_level::exit(status)
}

fn run_as_named() -> ExitCode {
    if let Some(tool) = std::env::args_os().next().and_then(|program| pkgfn_bridge::Tool::of_program(&program)) {
        return bridge::stand_in(tool);
    }
    let result = match Arguments::parse().command {
        // These handle signals themselves, to give up the lead or to finish their work.
        command @ (Command::Controller(_) | Command::Host(_)) => {
            block_on(Builder::new_multi_thread().worker_threads(2), run(command))
        }
        command => run_until_interrupted(run(command)),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::print_error(&error);
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Render(arguments) => render::render(&arguments).await,
        Command::Diff(arguments) => cluster_commands::diff(&arguments).await,
        Command::Deploy(arguments) => cluster_commands::deploy(&arguments).await,
        Command::Delete(arguments) => cluster_commands::delete(&arguments).await,
        Command::Inspect(arguments) => cluster_commands::inspect(&arguments).await,
        Command::Compile(arguments) => compile::compile(&arguments).await,
        Command::Migrate(arguments) => migrate::migrate(&arguments),
        Command::Schema(arguments) => authoring::schema(&arguments),
        Command::Completions { shell } => authoring::completions(shell),
        Command::Function(FunctionCommand::Init(options)) => authoring::init(&options),
        Command::Function(FunctionCommand::Release(options)) => authoring::release(&options).await,
        Command::Function(FunctionCommand::Docs(arguments)) => authoring::docs(&arguments),
        Command::Link(arguments) => bridge::link(&arguments),
        Command::Host(arguments) => host::host(arguments).await,
        Command::Function(FunctionCommand::Test(arguments)) => function_test::test(&arguments).await,
        Command::Function(FunctionCommand::List(arguments)) => function_list::list(&arguments).await,
        Command::Install(arguments) => install::install(&arguments).await,
        Command::Controller(arguments) => controller::run(arguments).await,
    }
}

/// Runs one command. Its heavy work has threads of its own, so more workers would only add to its start-up time.
fn run_until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    block_on(&mut Builder::new_current_thread(), until_interrupted(work))
}

/// A signal drops the work instead of killing the process, so that functions stop their programs and remove their files.
async fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    let stop = pkgfn_wire::stop_signal()?;
    tokio::select! {
        result = work => result,
        () = stop => Err(Error::new("interrupted")),
    }
}

fn block_on(runtime: &mut Builder, work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = runtime.enable_all().build().context("starting the runtime")?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(Duration::from_secs(if result.is_ok() { 0 } else { 1 }));
    result
}
