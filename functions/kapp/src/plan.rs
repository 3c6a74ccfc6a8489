//! Works out what a deploy or a delete must do.

mod compare;
mod diff;
mod order;
mod overlooked;
mod renew;
mod upsert;
mod versions;

use std::sync::Arc;

use pkgfn_sdk::Event;
use pkgfn_sdk::proto::change::Operation;

pub use self::compare::{Verdict, compare};
pub use self::order::Order;
pub use self::upsert::{Upserts, upserts};
use crate::call::Call;
use crate::cluster::{Found, Kind};
use crate::config::Config;
use crate::error::Result;
use crate::keys;
use crate::object::{Live, Object};
use crate::ready::{self, Phase};
use crate::strategy::{self, CreateStrategy, UpdateStrategy};

pub enum Action {
    Create {
        applied: Arc<Object>,
        strategy: CreateStrategy,
    },
    /// `update` is `applied`, rebased on `live`.
    Update {
        applied: Arc<Object>,
        live: Arc<Live>,
        update: Arc<Object>,
        strategy: UpdateStrategy,
    },
    /// Finish a create that was cut short before its seal.
    Seal {
        applied: Arc<Object>,
        live: Arc<Live>,
    },
    /// Wait for somebody else to create it.
    Expect {
        applied: Arc<Object>,
    },
    /// It is as it should be, but may not be ready.
    Keep {
        applied: Arc<Object>,
        live: Arc<Live>,
    },
    Delete {
        live: Arc<Live>,
    },
    Orphan {
        live: Arc<Live>,
    },
    /// A controller made it, and should now delete it.
    Outlast {
        live: Arc<Live>,
    },
}

pub struct Change {
    pub kind: Arc<Kind>,
    pub action: Action,
    /// What the diff starts from, where that is not simply the live object.
    pub before: Option<Object>,
    /// Whether it is an update that may turn out to change nothing.
    pub doubtful: bool,
    pub waits: bool,
}

impl Change {
    fn new(kind: Arc<Kind>, action: Action) -> Self {
        Self { kind, action, before: None, doubtful: false, waits: false }
    }

    /// Takes an object out of the app. Without `owned`, it is only waited for, if even that.
    pub fn removal(call: &Call, Found { kind, live }: Found, owned: bool) -> Result<Option<Self>> {
        let orphans = strategy::orphans(&live).map_err(|cause| cause.at(&live.id))?;
        // What has no UID is a view of something else, such as a Pod's metrics.
        let real = kind.deletable && !live.uid().is_empty();
        let action = match (owned || call.settings.apply_ignored, orphans) {
            (true, true) => Action::Orphan { live },
            (true, false) if real || owned && kind.deletable => Action::Delete { live },
            (false, false) if real && call.settings.wait_ignored => Action::Outlast { live },
            _ => return Ok(None),
        };
        Ok(Some(Self::new(kind, action)))
    }

    /// The object whose name and annotations the change goes by.
    pub fn subject(&self) -> &Object {
        match &self.action {
            Action::Update { update, .. } => update,
            Action::Create { applied, .. }
            | Action::Seal { applied, .. }
            | Action::Expect { applied }
            | Action::Keep { applied, .. } => applied,
            Action::Delete { live } | Action::Orphan { live } | Action::Outlast { live } => live,
        }
    }

    pub fn live(&self) -> Option<&Arc<Live>> {
        match &self.action {
            Action::Create { .. } | Action::Expect { .. } => None,
            Action::Update { live, .. }
            | Action::Seal { live, .. }
            | Action::Keep { live, .. }
            | Action::Delete { live }
            | Action::Orphan { live }
            | Action::Outlast { live } => Some(live),
        }
    }

    pub fn removes(&self) -> bool {
        matches!(self.action, Action::Delete { .. } | Action::Orphan { .. } | Action::Outlast { .. })
    }

    pub fn operation(&self) -> Operation {
        match self.action {
            Action::Create { .. } => Operation::Create,
            Action::Update { .. } | Action::Seal { .. } => Operation::Update,
            Action::Expect { .. } => Operation::Exists,
            Action::Delete { .. } | Action::Orphan { .. } => Operation::Delete,
            Action::Keep { .. } | Action::Outlast { .. } => Operation::Noop,
        }
    }

    /// kapp's word for the operation.
    pub fn verb(&self) -> &'static str {
        match self.operation() {
            Operation::Create => "create",
            Operation::Update => "update",
            Operation::Delete => "delete",
            Operation::Exists => "exists",
            _ => "noop",
        }
    }

    /// kapp's word for what is waited for.
    pub fn goal(&self) -> &'static str {
        match (self.waits, self.removes()) {
            (false, _) => "noop",
            (true, true) => "delete",
            (true, false) => "reconcile",
        }
    }

    fn strategy(&self) -> &'static str {
        match self.action {
            Action::Create { strategy: CreateStrategy::OrUpdate, .. } => "fallback on update",
            Action::Create { strategy: CreateStrategy::OrUpdateOrNoop, .. } => "fallback on update or noop",
            Action::Update { strategy: UpdateStrategy::OrReplace, .. } => "fallback on replace",
            Action::Update { strategy: UpdateStrategy::Replace, .. } => "always replace",
            Action::Update { strategy: UpdateStrategy::Skip, .. } => "skip",
            Action::Orphan { .. } => "orphan",
            _ => "",
        }
    }

    fn is_skipped(&self) -> bool {
        matches!(self.action, Action::Update { strategy: UpdateStrategy::Skip, .. })
    }
}

/// Says that `object` goes on without fields that kapp left out of it.
pub fn warn_deferred(call: &Call, object: &Object) {
    call.output.warn(format_args!(
        "{} differs in a field that an exclusion rule for other resources kept from being applied; it cannot be set \
         in place, so it waits for the next change of the manifest",
        object.id
    ));
}

/// Whether a change to `object` is waited for.
fn may_wait(call: &Call, object: &Object) -> bool {
    call.settings.wait && !object.has(keys::DISABLE_WAIT)
}

pub struct Plan {
    pub changes: Vec<Arc<Change>>,
    pub order: Order,
}

impl Plan {
    /// Drops the changes that need neither a write nor a wait, orders the rest, and reports them.
    pub fn new(call: &Call, config: &Config, candidates: Vec<Change>) -> Result<Self> {
        let mut changes = Vec::new();
        for mut change in candidates {
            call.check_cancelled()?;
            let is_ready =
                |live: &Arc<Live>| ready::judge(config, live, call.settings.ignore_failing_apis).phase == Phase::Ready;
            let unwritten = change.is_skipped() || matches!(change.action, Action::Keep { .. });
            change.waits = may_wait(call, change.subject()) && !(unwritten && change.live().is_some_and(is_ready));
            if change.waits || change.operation() != Operation::Noop {
                changes.push(change);
            }
        }
        let order = Order::new(config, &changes)?;
        for change in &mut changes {
            call.check_cancelled()?;
            call.output.send(Event::Change(pkgfn_sdk::Change {
                resource: Some((&change.subject().id).into()),
                operation: change.operation().into(),
                strategy: change.strategy().to_owned(),
                wait: if change.waits { change.goal() } else { "" }.to_owned(),
                diff: if call.settings.show_diffs {
                    call.output.diff(|| diff::of(call, config, change))
                } else {
                    String::new()
                },
            }));
            change.before = None;
        }
        Ok(Self { changes: changes.into_iter().map(Arc::new).collect(), order })
    }

    /// Whether there is nothing to write or wait for.
    pub fn is_idle(&self) -> bool {
        self.changes.iter().all(|change| change.is_skipped() && !change.waits)
    }

    /// As the app's history describes a deploy.
    pub fn summary(&self) -> String {
        let counts = |words: &[&str], word_of: fn(&Change) -> &'static str| {
            let count = |word: &&str| {
                format!("{} {word}", self.changes.iter().filter(|change| word_of(change) == *word).count())
            };
            words.iter().map(count).collect::<Vec<_>>().join(", ")
        };
        let operations = counts(&["create", "delete", "update", "noop", "exists"], Change::verb);
        format!("Op: {operations} / Wait to: {}", counts(&["reconcile", "delete", "noop"], Change::goal))
    }
}
