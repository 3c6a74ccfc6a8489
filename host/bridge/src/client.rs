//! The bridge process where there is a host. It runs for every step of every App, so it starts no runtime.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use pkgfn_sdk::{Error, Result, ResultExt};
use pkgfn_wire::socket_path;

use crate::modes::table;
use crate::print::output::{Output, Stream};
use crate::request::invocation::{Invocation, SIDECAR_SOCKET};
use crate::wire::{self, Kind};

/// The containers of a Pod start, and restart, in no order.
pub const START_TIME: Duration = Duration::from_secs(20);
/// Several of the host's signs of life.
const SILENCE_TIME: Duration = Duration::from_secs(90);

/// The host's socket: that in `PKGFN_HOST`, or else a `pkgfn.sock` beside the socket of kapp-controller's sidecar.
pub fn host_socket() -> Result<Option<PathBuf>> {
    if let Some(address) = env::var_os("PKGFN_HOST").filter(|address| !address.is_empty()) {
        let path = address.to_str().and_then(socket_path);
        return path.map(Some).ok_or_else(|| Error::new("PKGFN_HOST is not `unix:PATH`"));
    }
    let beside = env::var_os(SIDECAR_SOCKET).map(|sidecar| Path::new(&sidecar).with_file_name("pkgfn.sock"));
    Ok(beside.filter(|path| path.exists()))
}

/// The way to the host.
pub struct Host<'a> {
    pub socket: &'a Path,
    /// A file that is as old as the host's absence. kapp-controller has four workers, so if each command waited anew,
    /// a few Apps in `pkgfn` would keep all others from their turn.
    absence: Option<PathBuf>,
}

impl<'a> Host<'a> {
    /// `shared` is the folder that kapp-controller's containers share.
    pub fn new(socket: &'a Path, shared: Option<&Path>) -> Self {
        let has_modes = table::path(socket).exists();
        Self { socket, absence: shared.filter(|_| has_modes).map(|folder| folder.join("pkgfn-host-absent")) }
    }

    /// Waits for a host that may be starting.
    pub fn connect(&self) -> Result<UnixStream> {
        let started = Instant::now();
        let connected = loop {
            match UnixStream::connect(self.socket) {
                Err(error) if is_starting(&error) && self.absent_for().max(started.elapsed()) < START_TIME => {
                    thread::sleep(Duration::from_millis(200));
                }
                result => break result,
            }
        };
        let host = connected.map_err(|error| {
            Error::from(error)
                .context(format_args!("cannot reach pkgfn's host at {}", self.socket.display()))
                .help("see the log of `pkgfn host`, in kapp-controller's Pod")
        })?;
        self.absence.iter().for_each(|file| drop(fs::remove_file(file)));
        host.set_read_timeout(Some(SILENCE_TIME))?;
        host.set_write_timeout(Some(SILENCE_TIME))?;
        Ok(host)
    }

    fn absent_for(&self) -> Duration {
        let Some(file) = &self.absence else { return Duration::ZERO };
        let made = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
        // Each host makes its socket anew, so an older file is of an outage that has ended.
        if made(file).is_some_and(|since| Some(since) < made(self.socket)) {
            drop(fs::remove_file(file));
        }
        drop(fs::File::create_new(file));
        made(file).and_then(|since| since.elapsed().ok()).unwrap_or_default()
    }
}

/// Has the host answer an invocation.
pub fn forward(host: UnixStream, invocation: &Invocation, output: &Output) -> Result<()> {
    let mut answers = BufReader::new(&host);
    let lost = |error: io::Error| {
        let reason = match error.kind() {
            io::ErrorKind::UnexpectedEof => "it stopped".into(),
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "it is silent".into(),
            _ => error.to_string(),
        };
        Error::new(format!("pkgfn's host did not finish its answer: {reason}")).help("see the log of `pkgfn host`")
    };
    let header = serde_json::to_vec(invocation).context("the working folder")?;
    send(&host, &header, &invocation.stdin).map_err(lost)?;
    loop {
        match receive(&mut answers).map_err(lost)? {
            (Kind::Stdout, bytes) => output.write(Stream::Stdout, bytes)?,
            (Kind::Stderr, bytes) => output.write(Stream::Stderr, bytes)?,
            (Kind::Succeeded, _) => return Ok(()),
            (Kind::Failed, text) => return Err(Error::new(String::from_utf8_lossy(&text))),
            (Kind::Alive | Kind::Invocation | Kind::Stdin, _) => {}
        }
    }
}

fn is_starting(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

fn send(host: &UnixStream, header: &[u8], stdin: &[u8]) -> io::Result<()> {
    let (first, second) = (wire::head(Kind::Invocation, header.len())?, wire::head(Kind::Stdin, stdin.len())?);
    // The host wakes once for a small request.
    let mut host = BufWriter::new(host);
    [wire::GREETING, &first[..], header, &second, stdin].iter().try_for_each(|part| host.write_all(part))?;
    host.flush()
}

fn receive(host: &mut impl Read) -> io::Result<(Kind, Vec<u8>)> {
    let mut head = [0; wire::HEAD_BYTES];
    host.read_exact(&mut head)?;
    let (kind, len) = wire::read_head(head)?;
    let mut bytes = vec![0; len];
    host.read_exact(&mut bytes)?;
    Ok((kind, bytes))
}
