//! Makes the verdict on one App or PackageRepository.

use pkgfn_compare::{Comparison, Correction};
use pkgfn_kube::{Pool, Trust};
use pkgfn_planner::Compiler;
use pkgfn_planner::mode::{self, Mode, Pin};
use pkgfn_runner::Directory;
use pkgfn_sdk::Error;
use serde_json::Value;

use crate::app::{self, Accounts};
use crate::notes;
use crate::repository::{self, Schemas};
use crate::site::Site;
use crate::steps::{Bench, Stop, Watch};
use crate::subject::{Kind, Subject};
use crate::verdict::{Outcome, Verdict};

/// Checks any number of subjects at once.
pub struct Checker<'a> {
    bench: Bench<'a>,
    accounts: Accounts,
    schemas: Schemas,
}

impl<'a> Checker<'a> {
    /// The functions in `directory` must be set up for tenants: they get nothing of this machine's own.
    pub fn new(site: &'a Site, directory: &'a dyn Directory, compiler: Compiler) -> Self {
        let bench = Bench { site, directory, compiler, pool: Pool::new(Trust::Shared) };
        Self { bench, accounts: Accounts::default(), schemas: Schemas::default() }
    }

    /// Whatever goes wrong is a part of the verdict.
    pub async fn check(&self, subject: &Subject) -> Verdict {
        let (watch, mut record, site) = (Watch::default(), Value::Null, self.bench.site);
        let (mut result, comparison) = match self.compare(subject, &watch, &mut record).await {
            Ok(comparison) if comparison.failure.is_some() => (Outcome::Fails, comparison),
            Ok(comparison) => (if comparison.differs() { Outcome::Differs } else { Outcome::Same }, comparison),
            Err(Stop::Fails(error)) => (Outcome::Fails, watch.recorder.failure(&error)),
            Err(Stop::Unchecked(error)) => (Outcome::Unchecked, watch.recorder.failure(&error)),
        };
        let mut notes = match result {
            Outcome::Differs | Outcome::Fails => notes::of(subject, &comparison, &watch.revisions.lock()),
            Outcome::Same | Outcome::Unchecked => Vec::new(),
        };
        let needs_identity = comparison.corrections.iter().any(|it| it.applied.name == Correction::CloudIdentity);
        if let Some(helpers) = site.credential_helpers.as_ref().filter(|_| needs_identity) {
            result = Outcome::Unchecked;
            notes.push(format!("the installed functions log in with {helpers}, which the check does not run"));
        }
        notes.extend(subject.wanted.as_ref().err().map(|error| format!("it has no known mode: {error}")));

        let pins = if subject.kind == Kind::App { mode::pins(&subject.object["spec"], &record) } else { Vec::new() };
        let new_pins =
            comparison.would_pin.iter().filter_map(|word| Pin::of_harm(word)).filter(|pin| !pins.contains(pin));
        Verdict {
            kind: subject.kind,
            namespace: subject.metadata.namespace.clone(),
            name: subject.metadata.name.clone(),
            mode: if site.is_installed && !pins.is_empty() { Some(Mode::Pkgfn) } else { subject.wanted.clone().ok() },
            would_pin: new_pins.map(|pin| pin.to_string()).collect(),
            pinned: pins.iter().map(Pin::to_string).collect(),
            result,
            comparison,
            notes,
        }
    }

    /// Also reads an App's `record`, which says what pins it whatever becomes of its steps.
    async fn compare(&self, subject: &Subject, watch: &Watch, record: &mut Value) -> Result<Comparison, Stop> {
        let is_deleted = || match subject.object["metadata"]["deletionTimestamp"].is_null() {
            true => Ok(()),
            false => Err(Stop::Unchecked(Error::new("it is being deleted").help("let that end before you switch"))),
        };
        if subject.kind == Kind::PackageRepository {
            is_deleted()?;
            return repository::compare(&self.bench, subject, &self.schemas, watch).await;
        }
        let destination = self.accounts.destination(&self.bench, subject).await?;
        *record = app::record(&destination).await.map_err(|error| error.context("reading the app's record"))?;
        is_deleted()?;
        app::compare(&self.bench, subject, destination, watch).await
    }
}
