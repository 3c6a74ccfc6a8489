//! The host's side of modes: it keeps the [`table`] current with the cluster's labels, and with what pins each App.
//!
//! An App leaves `pkgfn` only once its record has been read after pkgfn's last deploy of it.

mod cluster_default;
pub mod compared;
pub mod metrics;
mod publish;
pub mod table;
mod tracked;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use cluster_default::DefaultMode;
use compared::Compared;
use futures::FutureExt;
use futures::stream::{FuturesUnordered, StreamExt};
use metrics::ModeMetrics;
use parking_lot::Mutex;
use pkgfn_planner::mode::{Choices, LABEL, Mode};
use pkgfn_sdk::{Error, Result};
use publish::Published;
use table::{Subject, Table};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tracked::{Read, Tracked};

use crate::resolve::management_cluster::ManagementCluster;
use crate::resolve::pins::Facts;
use crate::resolve::place::Record;
use crate::resolve::reconcile::{Kind, Reconcile};
use crate::resolve::watch::Entry;

const MAX_READS: usize = 16;
const READ_TIME: Duration = Duration::from_secs(10);
/// How often reads and writes that have failed are looked at.
const RETRY_TICK: Duration = Duration::from_secs(2);
/// How long after the host's start commands wait for the cluster's default. The controller writes that, and one command
/// installs both, so its Pod may still be starting.
const DEFAULT_MILLISECONDS: i64 = 5 * 60 * 1000;

/// The mode of each App and PackageRepository.
pub struct Modes {
    pub cluster: Arc<ManagementCluster>,
    pub host_socket: PathBuf,
    default: DefaultMode,
    default_due: i64,
    state: Mutex<State>,
    reads: Semaphore,
    published: watch::Sender<Published>,
    pub metrics: ModeMetrics,
}

#[derive(Default)]
struct State {
    /// By UID.
    tracked: BTreeMap<String, Tracked>,
    /// As it is in the file.
    table: Table,
    /// Whether the file has all that the watches have shown.
    is_current: bool,
    /// The names of the Apps that are asked to leave `pkgfn`.
    leaving: HashSet<String>,
    default: Option<String>,
    has_read_default: bool,
    /// In a new Pod, until its first table: the namespaces and names of the Apps that the last Pod had in `pkgfn`.
    left_in_pkgfn: HashSet<(String, String)>,
}

impl Modes {
    /// Goes on from an earlier host's table. There is one from here on, so that no command takes this host for one
    /// without modes.
    pub fn new(
        cluster: Arc<ManagementCluster>,
        host_socket: &Path,
        default: DefaultMode,
        metrics: ModeMetrics,
    ) -> Result<Self> {
        let path = table::path(host_socket);
        let table = Table::read(&path).or_else(|_| Table::default().write(&path).map(|()| Table::default()))?;
        let tracked = table.0.iter().map(|(uid, row)| (uid.clone(), Tracked::from(row))).collect();
        let (state, reads) = (Mutex::new(State { tracked, table, ..State::default() }), Semaphore::new(MAX_READS));
        Ok(Self {
            cluster,
            host_socket: host_socket.into(),
            default,
            default_due: jiff::Timestamp::now().as_millisecond() + DEFAULT_MILLISECONDS,
            state,
            reads,
            published: Default::default(),
            metrics,
        })
    }

    /// Never returns.
    pub async fn keep(&self) {
        let default = self.default.follow(&self.cluster, |default| {
            let mut state = self.state.lock();
            // The controller puts back one that was deleted.
            (state.default, state.has_read_default) = (default.or(state.default.take()), true);
            self.cluster.changed.notify_one();
        });
        let namespace = self.default.namespace().unwrap_or(&self.cluster.namespace);
        let publish = publish::follow(&self.cluster, namespace, self.published.subscribe());
        let changes = async {
            self.recall(namespace).await;
            self.follow_changes().await;
        };
        tokio::join!(self.cluster.watch_for_modes(), default, publish, changes);
    }

    /// The table goes with its Pod, but an App must not leave `pkgfn` unread for that.
    async fn recall(&self, namespace: &str) {
        if self.state.lock().tracked.is_empty() {
            let apps = publish::in_pkgfn(&self.cluster, namespace).await.into_iter().filter(|it| it.kind == "App");
            self.state.lock().left_in_pkgfn = apps.map(|it| (it.namespace, it.name)).collect();
        }
    }

    async fn follow_changes(&self) {
        let (mut reads, mut has_news) = (FuturesUnordered::new(), true);
        loop {
            reads.extend(self.update(has_news).into_iter().map(|(uid, read)| self.read(uid, read)));
            let news = async {
                tokio::select! {
                    () = self.cluster.changed.notified() => {}
                    Some(()) = reads.next() => {}
                }
            };
            has_news = timeout(RETRY_TICK, news).await.is_ok();
            // Those that have ended together share one table.
            while reads.next().now_or_never().flatten().is_some() {}
        }
    }

    /// Returns the reads that are due. While a watch is down, the table stays as it is.
    ///
    /// With no news it builds nothing anew, so that the host of a large fleet can rest.
    fn update(&self, has_news: bool) -> Vec<(String, Read)> {
        let state = &mut *self.state.lock();
        if has_news || !state.is_current {
            state.is_current = state.has_read_default && self.track(state).is_some();
            if !state.is_current {
                return Vec::new();
            }
            let leaving = state.tracked.values().filter(|it| it.is_asked_to_leave());
            state.leaving = leaving.map(|it| it.name.clone()).collect();
            self.write(state);
            self.publish(state);
        }
        let due = state.tracked.iter_mut().filter_map(|(uid, it)| {
            // A delete needs to tell an App from those of its name that have another mode.
            let read = it.start_read(state.leaving.contains(&it.name))?;
            Some((uid.clone(), read))
        });
        due.collect()
    }

    fn publish(&self, state: &State) {
        let standings = state.tracked.values().map(Tracked::standing).collect();
        let new = Published { default: state.default.clone(), standings };
        self.published.send_if_modified(|old| {
            let is_new = *old != new;
            if is_new {
                self.metrics.set(&old.standings, &new.standings);
                *old = new;
            }
            is_new
        });
    }

    /// Takes in what the watches show. `None` unless all are up.
    fn track(&self, state: &mut State) -> Option<()> {
        let cluster = &self.cluster;
        let (apps, repositories) = (cluster.apps.all()?, cluster.repositories.all()?);
        let (installs, namespaces) = (cluster.installs.all()?, cluster.namespaces.all()?);
        let (mut before, left) = (std::mem::take(&mut state.tracked), std::mem::take(&mut state.left_in_pkgfn));
        for (kind, objects) in [(Kind::App, apps), (Kind::PackageRepository, repositories)] {
            for ((namespace, name), entry) in objects {
                let mut tracked = before.remove(&entry.uid).unwrap_or_else(|| Tracked::new(kind, &namespace, &name));
                if kind == Kind::App && left.contains(&(namespace.clone(), name)) {
                    tracked = tracked.left_in_pkgfn();
                }
                // Each watch can be behind the others.
                let install = match entry.install.as_ref().filter(|_| !tracked.is_orphan) {
                    Some((name, uid)) => {
                        installs.get(&(namespace.clone(), name.clone())).filter(|it| it.uid == *uid).map(label)
                    }
                    None => Some(None),
                };
                let around = install.zip(namespaces.get(&(String::new(), namespace)).map(label));
                let default = state.default.as_deref();
                let choices =
                    around.map(|(install, namespace)| Choices { own: label(&entry), install, namespace, default });
                let is_unchosen = |it: Choices<'_>| it.own.or(it.install).or(it.namespace).or(it.default).is_none();
                tracked.default_due = choices.is_some_and(is_unchosen).then_some(self.default_due);
                tracked.see(&entry, choices.map(|choices| choices.wanted()));
                state.tracked.insert(entry.uid, tracked);
            }
        }
        Some(())
    }

    fn write(&self, state: &mut State) {
        let table = Table(state.tracked.iter().map(|(uid, it)| (uid.clone(), it.row())).collect());
        if table != state.table {
            match table.write(&table::path(&self.host_socket)) {
                Ok(()) => state.table = table,
                Err(error) => {
                    tracing::error!("{error}");
                    state.is_current = false;
                }
            }
        }
    }

    async fn read(&self, uid: String, read: Read) {
        let Read { namespace, name, .. } = &read;
        let turn = self.reads.acquire().await.ok();
        let work = async {
            match &read.install {
                Some(install) => Ok((Facts::default(), self.cluster.is_install_gone(namespace, install).await?)),
                None => Ok((self.cluster.facts(namespace, name, turn).await?, false)),
            }
        };
        let found = timeout(READ_TIME, work).await.unwrap_or_else(|_| Err(Error::new("its cluster does not answer")));
        let (facts, is_orphan) =
            found.unwrap_or_else(|error| (Facts { error: Some(error), ..Facts::default() }, false));
        let pinned = {
            let mut state = self.state.lock();
            let pinned = state.tracked.get_mut(&uid).and_then(|it| it.end_read(&read, facts, is_orphan));
            self.cluster.changed.notify_one();
            pinned
        };
        if let Some((wanted, reasons)) = pinned {
            let metadata = pkgfn_sdk::App { uid, namespace: read.namespace, name: read.name, ..Default::default() };
            let message = format!(
                "The App stays in the mode pkgfn, though `{LABEL}` or the default asks for {wanted}: {reasons}."
            );
            self.cluster.warn(&Reconcile::new(Path::new(""), Kind::App, metadata), "PinnedToPkgfn", message).await;
        }
    }

    /// Holds an App in `pkgfn` while pkgfn deploys it, and until its record has been read again. Its record stands
    /// for it where the host has not seen the reconcile begin.
    pub fn deploying(&self, uid: Option<String>, record: Record) -> Deploying<'_> {
        let mut state = self.state.lock();
        let mut rows = state.table.rows(&uid.map_or(Subject::Record(record), Subject::Uid));
        // Its label may have just changed, but that must not take others of its name along.
        if rows.len() > 1 {
            rows.retain(|(_, row)| row.mode == Some(Mode::Pkgfn));
        }
        let uids: Vec<_> = rows.into_iter().map(|(uid, _)| uid.clone()).collect();
        self.count_deploy(&mut state, &uids, true);
        Deploying { modes: self, uids }
    }

    fn count_deploy(&self, state: &mut State, uids: &[String], is_start: bool) {
        let mut has_changed = false;
        for uid in uids {
            has_changed |= state.tracked.get_mut(uid).is_some_and(|it| it.count_deploy(is_start));
        }
        if has_changed {
            self.write(state);
            self.cluster.changed.notify_one();
        }
    }

    /// Who has a UID.
    pub fn subject(&self, uid: &str) -> Option<(Kind, pkgfn_sdk::App)> {
        let state = self.state.lock();
        let Tracked { kind, namespace, name, .. } = state.tracked.get(uid)?;
        let (uid, namespace, name) = (uid.into(), namespace.clone(), name.clone());
        Some((*kind, pkgfn_sdk::App { uid, namespace, name, ..Default::default() }))
    }

    /// Reads or changes what has been compared for an App, if that is in `shadow` and is not being deleted.
    pub fn compared<T>(&self, uid: &str, work: impl FnOnce(&mut Compared) -> T) -> Option<T> {
        let mut state = self.state.lock();
        let compared = state.tracked.get_mut(uid)?.compared()?;
        let (before, result) = (compared.differs(), work(compared));
        if compared.differs() != before {
            self.cluster.changed.notify_one();
        }
        Some(result)
    }
}

fn label(entry: &Entry) -> Option<&str> {
    entry.mode.as_deref()
}

/// See [`Modes::deploying`].
pub struct Deploying<'a> {
    modes: &'a Modes,
    uids: Vec<String>,
}

impl Drop for Deploying<'_> {
    fn drop(&mut self) {
        self.modes.count_deploy(&mut self.modes.state.lock(), &self.uids, false);
    }
}
