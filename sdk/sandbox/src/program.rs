//! Runs a real program, such as git or helm, for one call.

mod memory;

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{env, fs};

use bytesize::ByteSize;
use pkgfn_memory::Reservation;
use pkgfn_sdk::{Bytes, Error, Result, ResultExt};
use pkgfn_wire::MAX_STREAM_BYTES;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

/// Set for every program, so that a copy of the bridge that is run by mistake refuses instead of looping.
pub const NESTED_VARIABLE: &str = "PKGFN_NESTED";

const MAX_STDERR_BYTES: usize = 64 << 10;
const STDOUT_PIECE: u64 = 256 << 10;

/// Finds a program on `PATH`, passing over pkgfn's bridge, which answers to the same names.
pub fn find(name: &str) -> Result<PathBuf> {
    let mut candidates = which::which_all_global(name).into_iter().flatten();
    candidates.find(|candidate| candidate.is_absolute() && !is_bridge(candidate)).ok_or_else(|| {
        Error::new(format!("the program `{name}` is not on PATH")).help("install it where this function runs")
    })
}

fn is_bridge(path: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    fs::canonicalize(path).is_ok_and(|target| target.file_name() == Some(OsStr::new("pkgfn")))
        || env::current_exe().is_ok_and(|own| identity(&own) == identity(path))
}

/// A command that inherits nothing of the server's environment but `PATH`. Run it with [`run`].
pub fn command(name: &str) -> Result<Command> {
    let mut command = Command::new(find(name)?);
    command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default()).env(NESTED_VARIABLE, "1");
    Ok(command)
}

/// How a program ended.
#[derive(Debug)]
pub struct Finished {
    /// The program's file name.
    pub name: String,
    /// Its exit status.
    pub status: ExitStatus,
    /// All its standard output.
    pub stdout: Bytes,
    /// The first 64 KiB of its standard error.
    pub stderr: String,
}

impl Finished {
    /// The output if the program succeeded, or else an error with what it said.
    pub fn success(self) -> Result<Bytes> {
        match self.stderr.trim() {
            _ if self.status.success() => Ok(self.stdout),
            "" => Err(Error::new(format!("{} ended with {}", self.name, self.status))),
            stderr => Err(Error::new(format!("{}: {stderr}", self.name))),
        }
    }
}

/// Runs a command to its end with `stdin` as its input. The program and its children are killed when it ends, and
/// when the future is dropped, as it is on cancellation.
pub async fn run(command: &mut Command, stdin: &[u8]) -> Result<Finished> {
    start(command)?.finish(stdin).await
}

/// The first half of [`run`], for a caller that needs the process id or starts programs from a thread of its own.
pub fn start(command: &mut Command) -> Result<Running> {
    let name = Path::new(command.as_std().get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    let child = command.spawn().with_context(|| format!("starting {name}"))?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    Ok(Running { name, group, child })
}

/// A program that has started. Dropping this kills it and its children.
pub struct Running {
    name: String,
    group: Group,
    child: Child,
}

impl Running {
    /// The process id.
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Gives the program its input, and waits for its end. Its memory counts against the call's.
    pub async fn finish(self, stdin: &[u8]) -> Result<Finished> {
        let Self { name, mut child, group } = self;
        let (input, mut output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let write = async {
            if let Some(mut input) = input {
                // A program need not read its input; its exit status tells how it went.
                let _ = input.write_all(stdin).await;
            }
            Ok(())
        };
        let stdout = async {
            let (mut kept, mut room) = (Vec::new(), Reservation::current());
            while let Some(output) = &mut output
                && output.take(STDOUT_PIECE).read_to_end(&mut kept).await? > 0
            {
                if kept.len() > MAX_STREAM_BYTES {
                    return Err(Error::new(format!(
                        "{name} printed more than {:.0}",
                        ByteSize(MAX_STREAM_BYTES as u64)
                    )));
                }
                // The buffer doubles as it grows.
                room.cover(2 * kept.len()).await?;
            }
            room.shrink(kept.capacity());
            room.keep();
            Ok(kept)
        };
        let stderr = async {
            let (kept, rest) = read_up_to(errors, MAX_STDERR_BYTES).await?;
            if let Some(mut rest) = rest {
                tokio::io::copy(&mut rest, &mut tokio::io::sink()).await?;
            }
            Ok(String::from_utf8_lossy(&kept).into_owned())
        };
        let wait = async {
            let status = tokio::select! {
                status = child.wait() => status,
                refused = memory::follow(group.0) => return Err(Error::new(refused).context(&name)),
            };
            // A child left behind would hold the pipes open.
            drop(group);
            Ok(status?)
        };
        let ((), stdout, stderr, status) = tokio::try_join!(write, stdout, stderr, wait)?;
        Ok(Finished { name, status, stdout: stdout.into(), stderr })
    }
}

async fn read_up_to<R: AsyncRead + Unpin>(mut pipe: Option<R>, most: usize) -> Result<(Vec<u8>, Option<R>)> {
    let mut kept = Vec::new();
    if let Some(pipe) = &mut pipe {
        pipe.take(most as u64).read_to_end(&mut kept).await?;
    }
    Ok((kept, pipe))
}

/// Kills a process group when dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // Fails only where nothing is left to kill.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
