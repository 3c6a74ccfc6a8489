//! What a bridge process tells the host of a real tool's work, on a socket of its own.
//!
//! It sends a [`Report`] with the invocation, and its stdin. Once the tool has ended it sends its stdout, as a success or a
//! failure. The host answers with one byte when it has that, and with another when it no longer needs the step's files.
//! Nothing that goes wrong here is an error of the command.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use pkgfn_sdk::Bytes;
use serde::{Deserialize, Serialize};

use crate::request::invocation::Invocation;
use crate::wire::{self, Kind};

/// The longest that a host which is slow, or stuck, can keep a command.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Deserialize, Serialize)]
pub enum Report {
    /// A command of an App in `shadow`, and its place in the reconcile.
    Step { uid: String, number: usize },
    /// What compiling has found in a PackageRepository, as the reasons and messages of Events.
    Findings { uid: String, findings: Vec<(String, String)> },
}

pub fn socket(host_socket: &Path) -> PathBuf {
    host_socket.with_extension("modes.sock")
}

/// Talks on a thread of its own, which the process does not wait for.
pub struct Reporter {
    outcome: Sender<(bool, Bytes)>,
    /// Disconnects when the thread has ended.
    done: Receiver<()>,
}

impl Reporter {
    pub fn start(host_socket: &Path, report: &Report, invocation: Option<&Invocation>) -> Self {
        let ((outcome, awaited), (working, done)) = (mpsc::channel::<(bool, Bytes)>(), mpsc::channel());
        let (socket, header) = (socket(host_socket), serde_json::to_vec(&(report, invocation)));
        let stdin = invocation.map(|it| it.stdin.clone()).unwrap_or_default();
        let talk = move || {
            let _working = working;
            let mut host = UnixStream::connect(socket)?;
            send(&host, Kind::Invocation, &header?)?;
            send(&host, Kind::Stdin, &stdin)?;
            let (has_succeeded, stdout) = awaited.recv().map_err(io::Error::other)?;
            send(&host, if has_succeeded { Kind::Succeeded } else { Kind::Failed }, &stdout)?;
            host.read_exact(&mut [0; 2])
        };
        drop(thread::Builder::new().spawn(talk));
        Self { outcome, done }
    }

    pub fn finish(self, has_succeeded: bool, stdout: Bytes) {
        drop(self.outcome.send((has_succeeded, stdout)));
        self.done.recv_timeout(PATIENCE).ok();
    }
}

fn send(mut host: &UnixStream, kind: Kind, bytes: &[u8]) -> io::Result<()> {
    host.write_all(&wire::head(kind, bytes.len())?)?;
    host.write_all(bytes)
}
