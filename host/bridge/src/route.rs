//! Who answers a command that kapp-controller has run where there is a host: the real tool, or pkgfn.
//!
//! The fetch finds its App's mode in the table, and fixes it for the reconcile. In `carvel` and `shadow` nothing here
//! needs the host.

mod reconciles;
pub mod report;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use parking_lot::Mutex;
use pkgfn_planner::Compiler;
use pkgfn_planner::mode::Mode;
use pkgfn_sdk::{Bytes, Error, Result};
use reconciles::{Reconciles, Running};
use report::{Report, Reporter};

use crate::client::{self, Host, START_TIME};
use crate::modes::table::{self, Subject, Table};
use crate::print::output::{Output, Stream};
use crate::real_tool;
use crate::request::Request;
use crate::request::deploy::{self, Verb};
use crate::request::invocation::{Invocation, SIDECAR_SOCKET, Tool};
use crate::resolve::files::Scope;
use crate::resolve::place::Record;
use crate::resolve::reconcile::Kind;
use crate::resolve::repository;

/// How long a command waits for the host to read whether its App is pinned, where the App has a safe mode meanwhile.
const CHECK_MILLISECONDS: i64 = 2000;
const POLL_PAUSE: Duration = Duration::from_millis(25);
const DEFAULT_PAUSE: Duration = Duration::from_millis(250);

/// Answers an invocation by its App's mode, and returns the exit status. `compiler` works in every mode.
pub fn answer(socket: &Path, mut invocation: Invocation, compiler: Compiler, output: &Output) -> Result<i32> {
    let sidecar = env::var_os(SIDECAR_SOCKET);
    let shared = sidecar.as_ref().and_then(|socket| Path::new(socket).parent());
    let host = Host::new(socket, shared);
    let Some(shared) = shared.filter(|_| !matches!(Request::parse(&invocation), Ok(Request::Version))) else {
        return client::forward(host.connect()?, &invocation, output).map(|()| 0);
    };
    if !table::path(socket).exists() {
        // A host with modes writes its table before it listens.
        let connection = host.connect()?;
        if !table::path(socket).exists() {
            return client::forward(connection, &invocation, output).map(|()| 0);
        }
    }
    let reconciles = Reconciles::in_folder(shared);
    let (mode, running) = find_mode(&host, &reconciles, &mut invocation)?;
    // What these print is the next command's stdin.
    let piped = running.as_ref().filter(|_| matches!(invocation.tool, Tool::Ytt | Tool::Kbld | Tool::Helm | Tool::Cue));
    let (status, stdout) = match (mode, piped) {
        (Mode::Pkgfn, None) => return client::forward(host.connect()?, &invocation, output).map(|()| 0),
        (Mode::Pkgfn, Some(_)) => (0, forward_for_stdout(&host, &invocation)?),
        _ => run_real(socket, &invocation, running.as_ref(), compiler)?,
    };
    if let Some(running) = piped.filter(|_| status == 0) {
        output.write(Stream::Stdout, "\n".repeat(reconciles.claim(running, &stdout)?))?;
    }
    output.write(Stream::Stdout, stdout)?;
    Ok(status)
}

/// Also returns the command's reconcile. A delete and an inspect have none.
fn find_mode(host: &Host<'_>, reconciles: &Reconciles, invocation: &mut Invocation) -> Result<(Mode, Option<Running>)> {
    let running = match invocation.tool {
        Tool::Vendir => {
            let (kind, uid) = Kind::of_cache(&invocation.cache_folder().ok_or_else(no_reconcile)?);
            let mode = look_up(host, &Subject::Uid(uid.clone()))?;
            reconciles.begin(&invocation.folder, kind, uid, mode)?
        }
        Tool::Kapp => {
            let request = deploy::kapp(invocation)?;
            let (verb, record) = (request.verb, Record::of(&request)?);
            // An App whose only template step is sops prints nothing to know it by.
            match if verb == Verb::Deploy { reconciles.go_on(invocation)? } else { None } {
                Some(running) => running,
                None => return Ok((look_up(host, &Subject::Record(record))?, None)),
            }
        }
        _ => reconciles.go_on(invocation)?.ok_or_else(no_reconcile)?,
    };
    Ok((running.mode, Some(running)))
}

fn no_reconcile() -> Error {
    Error::new("the command is part of no reconcile that pkgfn has seen begin, so it has no mode")
}

/// A reconcile can be ahead of the host's watches, and at an install the host can be ahead of the controller.
fn look_up(host: &Host<'_>, subject: &Subject) -> Result<Mode> {
    let mut started = Instant::now();
    loop {
        let table = Table::read(&table::path(host.socket))?;
        let (rows, now) = (table.rows(subject), jiff::Timestamp::now().as_millisecond());
        let mut checks = rows.iter().filter_map(|(_, row)| row.checking_since);
        let is_checking = checks.any(|since| (0..CHECK_MILLISECONDS).contains(&(now - since)));
        let awaits_default = rows.iter().any(|(_, row)| row.default_due.is_some_and(|due| now < due));
        match table::mode_of(&rows) {
            _ if awaits_default => {
                drop(host.connect().map_err(|error| error.context("the cluster has no default mode yet"))?);
                thread::sleep(DEFAULT_PAUSE);
                started = Instant::now();
            }
            Some(_) if is_checking => {}
            Some(mode) => return mode.map_err(|error| error.context("pkgfn has no mode for this App")),
            None if started.elapsed() > START_TIME => {
                return Err(
                    Error::new("pkgfn's host has not found this App's mode").help("see the log of `pkgfn host`")
                );
            }
            None => drop(host.connect().map_err(|error| error.context("the table of modes does not have this App"))?),
        }
        thread::sleep(POLL_PAUSE + started.elapsed() / 10);
    }
}

fn forward_for_stdout(host: &Host<'_>, invocation: &Invocation) -> Result<Bytes> {
    let (stdout, own) = (Arc::new(Mutex::new(Vec::new())), Output::standard());
    let kept = stdout.clone();
    let output = Output::new(move |stream, bytes| {
        match stream {
            Stream::Stdout => kept.lock().push(bytes),
            Stream::Stderr => drop(own.write(stream, bytes)),
        }
        Ok(())
    });
    client::forward(host.connect()?, invocation, &output)?;
    let mut pieces = std::mem::take(&mut *stdout.lock());
    Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
}

/// Returns the exit status, and the stdout that is still to be printed. Function steps are compiled on their way into
/// the cluster, as they are by pkgfn's own steps.
fn run_real(
    socket: &Path,
    invocation: &Invocation,
    running: Option<&Running>,
    compiler: Compiler,
) -> Result<(i32, Bytes)> {
    let (tool, scope) = (invocation.tool, Scope { folder: &invocation.folder, limit: None });
    let Some(running) = running else {
        return Ok((real_tool::run(tool, &invocation.stdin, false)?.status, Bytes::new()));
    };
    let compiled = if tool == Tool::Kapp { compiler.for_deploy(&invocation.stdin)? } else { None };
    let step = Report::Step { uid: running.uid.clone(), number: running.commands };
    let reporter = (running.mode == Mode::Shadow).then(|| Reporter::start(socket, &step, Some(invocation)));
    // kapp-controller shows kapp's output as it comes.
    let ended = real_tool::run(tool, compiled.as_deref().unwrap_or(&invocation.stdin), tool != Tool::Kapp)?;
    let is_repository = running.kind == Kind::PackageRepository && ended.status == 0;
    // Before the report, since the host compares only fetched files that have not changed after it.
    if is_repository && tool == Tool::Vendir {
        let documents = pkgfn_yaml::json::parse_all(&invocation.stdin).unwrap_or_default();
        let is_bundle =
            |config: &serde_json::Value| config["directories"][0]["contents"][0]["imgpkgBundle"].is_object();
        repository::note(scope, documents.iter().any(is_bundle))?;
    }
    reporter.into_iter().for_each(|reporter| reporter.finish(ended.status == 0, ended.stdout.clone()));
    let mut stdout = ended.stdout;
    if is_repository && tool == Tool::Ytt && running.commands == 1 {
        let lock = repository::in_folder(scope, &running.folder).map(|it| it.and_then(|it| it.lock));
        let (compiled, findings) = compiler.for_repository(&stdout, lock.as_ref().ok().and_then(Option::as_ref))?;
        if let Some(compiled) = compiled {
            // A lock that pkgfn cannot read matters only to what it compiles.
            lock?;
            stdout = compiled.into();
        }
        if !findings.is_empty() {
            let findings = findings.into_iter().map(|it| (it.reason.into(), it.message)).collect();
            let report = Report::Findings { uid: running.uid.clone(), findings };
            Reporter::start(socket, &report, None).finish(true, Bytes::new());
        }
    }
    Ok((ended.status, stdout))
}
