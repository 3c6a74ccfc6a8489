//! One App's mode: what is asked for, what has been read of it, and what follows from the two.

use std::time::{Duration, Instant};

use pkgfn_planner::mode::{Mode, Pin, Standing};
use pkgfn_sdk::{Error, Result};

use super::compared::Compared;
use super::table::Row;
use crate::resolve::pins::Facts;
use crate::resolve::place::Place;
use crate::resolve::reconcile::Kind;
use crate::resolve::watch::Entry;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Tracked {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// Its PackageInstall is gone.
    pub is_orphan: bool,
    /// See [`Row::default_due`].
    pub default_due: Option<i64>,
    entry: Entry,
    /// `None` while the watches do not show all its labels.
    wanted: Option<Result<Mode>>,
    /// The last mode that it had.
    mode: Option<Mode>,
    facts: Facts,
    /// Counts all that makes the facts out of date.
    version: u64,
    /// The version that the facts are of.
    read: Option<u64>,
    is_reading: bool,
    checking_since: Option<i64>,
    /// After a read that failed: when the next is due, and the pause before it.
    retry: Option<(Instant, Duration)>,
    /// Those of pkgfn's that are under way.
    deploys: usize,
    compared: Compared,
}

/// A request that [`Tracked`] needs made.
pub struct Read {
    pub namespace: String,
    pub name: String,
    /// The name and UID of a PackageInstall that no watch shows. Otherwise the App's facts are needed.
    pub install: Option<(String, String)>,
    version: u64,
}

impl From<&Row> for Tracked {
    fn from(row: &Row) -> Self {
        Self { mode: row.mode.or(row.last_mode), ..Self::new(row.kind, &row.namespace, &row.name) }
    }
}

impl Tracked {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let place = if kind == Kind::App { Place::Unknown } else { Place::Local };
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
            is_orphan: false,
            default_due: None,
            entry: Entry::default(),
            wanted: None,
            mode: None,
            facts: Facts { place, ..Facts::default() },
            version: 0,
            read: None,
            is_reading: false,
            checking_since: None,
            retry: None,
            deploys: 0,
            compared: Compared::default(),
        }
    }

    /// For one that an earlier Pod's host had in `pkgfn`. It leaves that as any other does.
    pub fn left_in_pkgfn(self) -> Self {
        Self { mode: Some(Mode::Pkgfn), ..self }
    }

    /// Takes what the watches show.
    pub fn see(&mut self, entry: &Entry, wanted: Option<Result<Mode>>) {
        if entry.generation != self.entry.generation || wanted != self.wanted {
            self.outdate();
        }
        if entry.generation != self.entry.generation && self.kind == Kind::App {
            self.facts.place = Place::Unknown;
        }
        self.is_orphan &= entry.install == self.entry.install;
        (self.entry, self.wanted) = (entry.clone(), wanted);
        self.decide();
    }

    fn outdate(&mut self) {
        (self.version, self.retry) = (self.version + 1, None);
    }

    pub fn is_asked_to_leave(&self) -> bool {
        matches!(self.wanted, Some(Ok(Mode::Carvel | Mode::Shadow)))
    }

    fn is_current(&self) -> bool {
        self.kind != Kind::App || self.read == Some(self.version)
    }

    fn decide(&mut self) {
        self.mode = match self.wanted {
            _ if self.deploys > 0 => Some(Mode::Pkgfn),
            Some(Ok(Mode::Pkgfn)) => Some(Mode::Pkgfn),
            Some(Ok(_)) if self.is_current() && !self.facts.pins.is_empty() => Some(Mode::Pkgfn),
            Some(Ok(wanted)) if self.is_current() && self.facts.error.is_none() => Some(wanted),
            // Only pkgfn's deploys change what kapp would harm, and the real tools refuse a new marker.
            Some(Ok(wanted)) => self.mode.map(|last| if last == Mode::Pkgfn { last } else { wanted }),
            None | Some(Err(_)) => self.mode,
        };
        let is_checking = self.wanted.is_none() || (self.is_asked_to_leave() && !self.is_current());
        let since = || self.checking_since.unwrap_or_else(|| jiff::Timestamp::now().as_millisecond());
        self.checking_since = (is_checking && self.deploys == 0).then(since);
        if self.mode != Some(Mode::Shadow) {
            self.compared = Compared::default();
        }
    }

    /// Returns whether that changes its row.
    pub fn count_deploy(&mut self, is_start: bool) -> bool {
        self.deploys = if is_start { self.deploys + 1 } else { self.deploys.saturating_sub(1) };
        // Markers hold until the spec changes, whatever the record says.
        if self.facts.pins.contains(&Pin::Markers) && self.is_current() {
            return false;
        }
        let before = self.row();
        self.outdate();
        self.decide();
        self.row() != before
    }

    /// The read that is due, if one is. `needs_facts` is whether any App of this name is asked to leave `pkgfn`.
    pub fn start_read(&mut self, needs_facts: bool) -> Option<Read> {
        let install = self.entry.install.clone().filter(|_| self.wanted.is_none() && !self.is_orphan);
        let is_due = self.retry.map_or(!self.is_current(), |(due, _)| due <= Instant::now());
        if !(is_due && (needs_facts || install.is_some())) || self.is_reading || self.deploys > 0 {
            return None;
        }
        self.is_reading = true;
        Some(Read { namespace: self.namespace.clone(), name: self.name.clone(), install, version: self.version })
    }

    /// For an App that is pinned, returns the mode that it does not get, and why.
    pub fn end_read(&mut self, read: &Read, mut facts: Facts, is_orphan: bool) -> Option<(Mode, String)> {
        self.is_reading = false;
        self.is_orphan |= is_orphan;
        if read.version != self.version {
            return None;
        }
        // pkgfn may have deployed it with an earlier kubeconfig.
        if facts.is_out_of_reach && facts.pins.is_empty() && self.mode == Some(Mode::Pkgfn) {
            facts.error = Some(Error::new("pkgfn cannot use the App's kubeconfig, so it cannot read the app's record"));
        }
        if let (Some(error), None) = (&facts.error, self.retry) {
            tracing::warn!(app = format!("{}/{}", self.namespace, self.name), "finding the App's mode: {error}");
        }
        let pause = self.retry.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(2 * pause));
        self.retry = (facts.error.is_some() || read.install.is_some()).then(|| (Instant::now() + pause, pause));
        if read.install.is_some() {
            return None;
        }
        let place = if facts.place == Place::Unknown { self.facts.place.clone() } else { facts.place };
        (self.facts, self.read) = (Facts { place, ..facts }, Some(self.version));
        self.decide();
        let reasons: Vec<_> = self.pins().iter().map(Pin::to_string).collect();
        Some((self.wanted.clone()?.ok()?, reasons.join("; "))).filter(|_| !reasons.is_empty())
    }

    /// Those that keep it from the mode that is asked for.
    fn pins(&self) -> &[Pin] {
        if self.is_asked_to_leave() && self.mode == Some(Mode::Pkgfn) { &self.facts.pins } else { &[] }
    }

    pub fn compared(&mut self) -> Option<&mut Compared> {
        (self.mode == Some(Mode::Shadow) && !self.entry.is_deleting).then_some(&mut self.compared)
    }

    pub fn row(&self) -> Row {
        let (mode, error) = match (&self.wanted, &self.facts.error) {
            (Some(Err(error)), _) => (None, error.to_string()),
            (_, Some(error)) if self.mode.is_none() && self.is_current() => {
                (None, Error::clone(error).context("cannot tell whether kapp would harm the App").to_string())
            }
            _ => (self.mode, String::new()),
        };
        let (namespace, name, place) = (self.namespace.clone(), self.name.clone(), self.facts.place.clone());
        let Self { kind, checking_since, default_due, .. } = *self;
        let last_mode = self.mode.filter(|_| mode.is_none());
        Row { kind, namespace, name, place, mode, last_mode, error, checking_since, default_due }
    }

    pub fn standing(&self) -> Standing {
        let Row { kind, namespace, name, mode, last_mode, error, .. } = self.row();
        let (kind, pins, differs) = (format!("{kind:?}"), self.pins().to_vec(), self.compared.differs());
        Standing { kind, namespace, name, mode, last_mode, error, pins, differs }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(app: &mut Tracked, mode: Mode) {
        app.see(&Entry::default(), Some(Ok(mode)));
    }

    #[test]
    fn an_app_leaves_pkgfn_only_on_a_record_that_was_read_after_its_last_deploy() {
        let mut app = Tracked::new(Kind::App, "shop", "web");
        ask(&mut app, Mode::Pkgfn);
        ask(&mut app, Mode::Carvel);
        let early = app.start_read(true).unwrap();
        app.count_deploy(true);
        app.end_read(&early, Facts::default(), false);
        assert!(app.start_read(true).is_none(), "the deploy may still write the record");
        app.count_deploy(false);
        assert_eq!(app.row().mode, Some(Mode::Pkgfn));

        let failed = app.start_read(true).unwrap();
        app.end_read(&failed, Facts { error: Some(Error::new("no answer")), ..Facts::default() }, false);
        assert_eq!(app.row().mode, Some(Mode::Pkgfn));
        app.end_read(&failed, Facts::default(), false);
        assert_eq!(app.row().mode, Some(Mode::Carvel));
    }

    #[test]
    fn a_kubeconfig_that_pkgfn_cannot_use_keeps_only_an_app_that_is_in_pkgfn() {
        for (before, after) in [(Mode::Pkgfn, Mode::Pkgfn), (Mode::Carvel, Mode::Shadow)] {
            let mut app = Tracked::new(Kind::App, "shop", "web");
            ask(&mut app, before);
            ask(&mut app, Mode::Shadow);
            let read = app.start_read(true).unwrap();
            app.end_read(&read, Facts { is_out_of_reach: true, ..Facts::default() }, false);
            assert_eq!(app.row().mode, Some(after));
        }
    }

    #[test]
    fn an_orphan_that_another_install_adopts_is_no_orphan() {
        let owned_by = |uid: &str| Entry { install: Some(("web".into(), uid.into())), ..Entry::default() };
        let mut app = Tracked::new(Kind::App, "shop", "web");
        app.see(&owned_by("old"), None);
        let read = app.start_read(false).unwrap();
        app.end_read(&read, Facts::default(), true);
        app.see(&owned_by("old"), None);
        assert!(app.is_orphan);
        app.see(&owned_by("new"), None);
        assert!(!app.is_orphan);
    }
}
