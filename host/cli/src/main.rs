//! `pkgfn`: Carvel packages, run by gRPC functions.
//!
//! Under a tool's name, such as `ytt`, the program goes straight to [`bridge`]. Otherwise [`commands`] parses the
//! command line and calls the command's module. For a package, [`inputs`] reads the manifests and finds the functions,
//! `pkgfn_planner` decides the steps, `pkgfn_runner` calls them, and [`terminal`] shows the progress and the result.

mod against;
mod arguments;
mod authoring;
mod bridge;
mod builtins;
mod check;
mod cluster_commands;
mod commands;
mod compile;
mod controller;
mod diagnosis;
mod exit;
mod function_list;
mod function_test;
mod given;
mod host;
mod inputs;
mod install;
mod json;
mod key_path;
mod last_version;
mod list;
mod migrate;
mod package_test;
mod production;
mod render;
mod report;
mod runtime;
mod serve;
mod set;
mod status;
mod terminal;
mod tools;
mod values;
mod values_schema;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use commands::{Arguments, Command, FunctionCommand, run};
use runtime::{block_on, run_until_interrupted};
use tokio::runtime::Builder;

fn main() {
    let status = if run_as_named() == ExitCode::SUCCESS { exit::success() } else { 1 };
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
        command @ (Command::Controller(_)
        | Command::Host(_)
        | Command::Function { command: FunctionCommand::Serve(_) }) => {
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
