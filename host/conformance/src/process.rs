//! A server that the suite starts itself.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use pkgfn_sdk::{Error, Result, ResultExt};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tonic::transport::Endpoint;

/// Long enough for `cargo run` to build first.
const START_TIME: Duration = Duration::from_mins(20);
const STOP_TIME: Duration = Duration::from_secs(60);

pub struct Process {
    child: Child,
    _folder: TempDir,
}

impl Process {
    /// Starts the server on a socket, and waits until it listens.
    pub async fn start(command: &[String]) -> Result<(Self, Endpoint)> {
        let folder = tempfile::tempdir()?;
        let (socket, log) = (folder.path().join("function.sock"), folder.path().join("log"));
        let mut child = spawn(command, &format!("unix:{}", socket.display()), File::create(&log)?.into())?;
        let listening = async {
            while tokio::net::UnixStream::connect(&socket).await.is_err() {
                if let Some(status) = child.try_wait()? {
                    let said = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
                    return Err(Error::new(format!("the server ended with {status} before it listened\n{said}")));
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        timeout(START_TIME, listening).await.map_err(|_| Error::new("the server does not listen on `--listen`"))??;
        Ok((Self { child, _folder: folder }, socket_endpoint(&socket)?))
    }

    pub async fn stop(mut self) -> Result<()> {
        let id = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        kill_process(id.ok_or_else(|| Error::new("the server has ended already"))?, Signal::TERM)?;
        let status = timeout(STOP_TIME, self.child.wait()).await.map_err(|_| Error::new("it is still running"))??;
        if status.success() { Ok(()) } else { Err(Error::new(format!("it ended with {status}, not 0"))) }
    }
}

pub async fn refuses_plain_tcp(command: &[String]) -> Result<()> {
    let mut child = spawn(command, "127.0.0.1:0", Stdio::null())?;
    match timeout(STOP_TIME, child.wait()).await {
        Ok(Ok(status)) if !status.success() => Ok(()),
        _ => Err(Error::new("it must end with an error, unless it is given --tls-dir or --insecure")),
    }
}

pub fn socket_endpoint(socket: &Path) -> Result<Endpoint> {
    Ok(Endpoint::from_shared(format!("unix://{}", std::path::absolute(socket)?.display()))?)
}

fn spawn(command: &[String], address: &str, log: Stdio) -> Result<Child> {
    let (program, arguments) = command.split_first().ok_or_else(|| Error::new("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(arguments).args(["--listen", address]).env_remove("PKGFN_TLS_DIR");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).kill_on_drop(true);
    command.spawn().with_context(|| format!("starting {program}"))
}
