//! Finds and runs the real program that a bridge process stands in for.

use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::{env, fs, thread};

use pkgfn_sandbox::program;
use pkgfn_sdk::{Bytes, Error, Result, ResultExt};

use crate::request::invocation::Tool;

/// Has the id of the bridge process that a real tool must not outlive.
pub const PARENT_VARIABLE: &str = "PKGFN_BRIDGE_PID";

/// How a real tool has ended.
pub struct Ended {
    /// As a shell gives it.
    pub status: i32,
    /// Empty where it has gone to this process's own.
    pub stdout: Bytes,
}

/// The real tool, with this process's arguments and variables. The bridge is not on its `PATH`, since vendir runs helm.
pub fn command(tool: Tool) -> Result<Command> {
    let missing = |_| Error::new(format!("the real {tool} is not on PATH")).help("keep its folder after the bridge's");
    let mut command = Command::new(program::find(tool.name()).map_err(missing)?);
    let own = env::current_exe().and_then(fs::canonicalize).context("finding this program")?;
    let is_bridges = |folder: &Path| fs::canonicalize(folder.join(tool.name())).is_ok_and(|target| target == own);
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).filter(|folder| !is_bridges(folder)))?;
    command.args(env::args_os().skip(1)).env("PATH", path).env_remove(PARENT_VARIABLE);
    Ok(command)
}

/// Runs it to its end, with the `stdin` that this process has read. Its stderr is this process's own.
pub fn run(tool: Tool, stdin: &[u8], keeps_stdout: bool) -> Result<Ended> {
    let command = if tool == Tool::Kapp { bound(tool)? } else { command(tool)? };
    finish(command, tool, stdin, keeps_stdout)
}

/// The same for a command that has been made.
pub fn finish(mut command: Command, tool: Tool, stdin: &[u8], keeps_stdout: bool) -> Result<Ended> {
    command.stdin(if stdin.is_empty() { Stdio::inherit() } else { Stdio::piped() });
    command.stdout(if keeps_stdout { Stdio::piped() } else { Stdio::inherit() });
    let mut child = command.spawn().with_context(|| format!("starting the real {tool}"))?;
    let output = thread::scope(|scope| {
        if let Some(mut pipe) = child.stdin.take() {
            // A tool need not read its input; its exit status tells how it went.
            scope.spawn(move || pipe.write_all(stdin));
        }
        child.wait_with_output()
    });
    let process::Output { status, stdout, .. } = output.with_context(|| format!("running the real {tool}"))?;
    let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
    Ok(Ended { status, stdout: stdout.into() })
}

/// kapp-controller cancels kapp with SIGKILL, which nobody can pass on. Only a child itself can ask to die with its
/// parent, so this starts the bridge again, for [`replace_if_bound`].
fn bound(tool: Tool) -> Result<Command> {
    let mut command = Command::new(env::current_exe().context("finding this program")?);
    command.arg0(tool.name()).args(env::args_os().skip(1)).env(PARENT_VARIABLE, process::id().to_string());
    Ok(command)
}

/// Becomes the real tool, if a bridge process has started this one for that.
pub fn replace_if_bound(tool: Tool) -> Result<()> {
    let Some(parent) = env::var_os(PARENT_VARIABLE) else { return Ok(()) };
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    if parent != std::os::unix::process::parent_id().to_string().as_str() {
        return Err(Error::new("the command was cancelled"));
    }
    Err(Error::from(command(tool)?.exec()).context(format_args!("starting the real {tool}")))
}
