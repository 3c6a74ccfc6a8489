//! The command forms that kapp-controller and kctrl use, a module for each tool.

mod cue;
mod helm;
mod kapp;
mod kbld;
mod marked;
mod sops;
mod template;
mod vendir;
mod ytt;

use pkgfn_runner::{FunctionRef, Step};
use pkgfn_sdk::{Result, Stage};
use serde_json::Value;

use crate::Tool;
use crate::bridge::Command;

pub async fn run(command: &Command<'_>) -> Result<()> {
    match command.invocation.tool {
        Tool::Vendir => Box::pin(vendir::run(command)).await,
        Tool::Ytt => Box::pin(ytt::run(command)).await,
        Tool::Kbld => Box::pin(kbld::run(command)).await,
        Tool::Helm => Box::pin(helm::run(command)).await,
        Tool::Sops => Box::pin(sops::run(command)).await,
        Tool::Cue => Box::pin(cue::run(command)).await,
        Tool::Kapp => Box::pin(kapp::run(command)).await,
    }
}

/// A step that calls the function of the command's own tool.
fn own_step(command: &Command<'_>, stage: Stage, number: usize, options: Value) -> Step {
    Step::new(stage, number, FunctionRef::Name(command.invocation.tool.name().into()), options)
}
