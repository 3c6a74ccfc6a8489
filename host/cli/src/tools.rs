//! The tools' own command lines, as a person at a shell types them. pkgfn renders for ytt, and all else goes to the
//! real tool. The commands of kapp-controller and kctrl go on to the bridge.

mod streams;
mod ytt;

use std::env;
use std::io::{self, IsTerminal};

use pkgfn_bridge::hand_over::RealTool;
use pkgfn_bridge::{Caller, Invocation, Tool, is_from_a_step, tool_version};
use pkgfn_sdk::{Error, Result};
use streams::{print, warn};

/// Returns the command if it is for the bridge. Any other has been answered by then, or this process is the real tool.
pub fn for_bridge(tool: Tool) -> Result<Option<Invocation>> {
    let caller = Caller::of_process(tool);
    if caller == Caller::Pipeline {
        return Invocation::of_process(tool).map(Some);
    }
    // A real tool would inherit the allocator's choice.
    pkgfn_wire::use_huge_pages();
    let is_piped = caller == Caller::Piped && !io::stdin().is_terminal();
    let piped = is_piped.then(|| Invocation::of_process(tool)).transpose()?;
    let stdin = piped.as_ref().map(Invocation::stdin);
    if stdin.is_some_and(is_from_a_step) {
        return Ok(piped);
    }
    let unanswered = match tool {
        Tool::Ytt => match ytt::Flags::of_process() {
            Ok(flags) => return ytt::answer(&flags, stdin).map(|()| None),
            Err(reason) => reason,
        },
        _ => format!("pkgfn does not answer this {tool} command"),
    };
    match (RealTool::find(tool), stdin, caller) {
        (Some(real), Some(stdin), _) => match real.run_on(stdin)? {},
        (Some(real), None, _) => match real.replace_process()? {},
        (None, Some(_), _) => Ok(piped),
        (None, None, Caller::Piped | Caller::Either) => Invocation::of_process(tool).map(Some),
        (None, None, _) => describe(tool, &unanswered).map(|()| None),
    }
}

/// Without the real tool: answers `version` and `--help` for a tool whose work pkgfn does at a shell.
fn describe(tool: Tool, unanswered: &str) -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let is = |words: &[&str]| matches!(arguments.as_slice(), [only] if words.iter().any(|word| only == word));
    match tool_version(tool).filter(|_| tool != Tool::Kapp) {
        Some(version) if is(&["version", "--version"]) => {
            print(format!("{tool} version {version}\n").as_bytes())?;
            warn(&format!("pkgfn {}, standing in for {tool}\n", env!("CARGO_PKG_VERSION")));
            Ok(())
        }
        _ if tool == Tool::Ytt && is(&["help", "--help", "-h"]) => print(ytt::Flags::help().as_bytes()),
        _ => Err(Error::new(format!("{unanswered}, and the real {tool} is not installed"))
            .help(format_args!("this `{tool}` is a link to pkgfn; install {tool} in a folder further along PATH"))),
    }
}
