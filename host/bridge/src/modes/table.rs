//! The table of modes: a file beside the host's socket, which the host writes and bridge processes read.
//!
//! The sidecar has no token, and the Carvel tools must run while the host is down, so a bridge process asks nobody.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use pkgfn_planner::mode::Mode;
use pkgfn_sdk::{Error, Result, ResultExt};
use serde::{Deserialize, Serialize};

use crate::resolve::place::{Place, Record};
use crate::resolve::reconcile::Kind;

/// A row for each App and PackageRepository, by its UID.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct Table(pub BTreeMap<String, Row>);

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Row {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub place: Place,
    pub mode: Option<Mode>,
    /// While there is none: the one that it had before.
    pub last_mode: Option<Mode>,
    /// Why there is no mode. It is empty while the host is still finding out.
    pub error: String,
    /// When the host began to read whether the App is pinned, in milliseconds. Until it knows, `mode` is a safe one.
    pub checking_since: Option<i64>,
    /// Where only the cluster's default is missing: until when a command waits for it, in milliseconds.
    pub default_due: Option<i64>,
}

/// Whose mode a command needs.
pub enum Subject {
    Uid(String),
    Record(Record),
}

/// Only a host that keeps modes has this file.
pub fn path(host_socket: &Path) -> PathBuf {
    host_socket.with_extension("modes.json")
}

impl Table {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Ok::<_, io::Error>(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("reading {}", path.display()))
    }

    /// A reader gets the old table or the new one, whole.
    pub fn write(&self, path: &Path) -> Result<()> {
        let (draft, text) = (path.with_extension("new"), serde_json::to_vec(self)?);
        let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
        written.with_context(|| format!("writing {}", path.display()))
    }

    /// The rows that a command can be for, with their UIDs. A record names its App only where that is deployed to its
    /// own cluster, and Apps for other clusters often share a name.
    pub fn rows(&self, subject: &Subject) -> Vec<(&String, &Row)> {
        let record = match subject {
            Subject::Uid(uid) => return self.0.get_key_value(uid).into_iter().collect(),
            Subject::Record(record) => record,
        };
        let named = || self.0.iter().filter(|(_, row)| row.kind == record.kind && row.name == record.name);
        let is_own = |row: &Row| record.is_local && row.namespace == record.address.namespace && !row.place.is_remote();
        let own: Vec<_> = named().filter(|(_, row)| is_own(row)).collect();
        if !own.is_empty() {
            return own;
        }
        // Any tenant can name an address, so that does not rule out an App whose place has not been read.
        let may_own = |row: &Row| match &row.place {
            Place::Remote(address) => *address == record.address,
            Place::Unknown => true,
            Place::Local => false,
        };
        named().filter(|(_, row)| may_own(row)).collect()
    }
}

/// The mode that all these rows have. `None` if the host has yet to find it.
pub fn mode_of(rows: &[(&String, &Row)]) -> Option<Result<Mode>> {
    let (_, first) = rows.first()?;
    if rows.iter().any(|(_, row)| row.mode != first.mode) {
        let error = Error::new(format!("several Apps named `{}` could own this record", first.name));
        return Some(Err(error.help("give them the same mode")));
    }
    first.mode.map(Ok).or_else(|| (!first.error.is_empty()).then(|| Err(Error::new(&first.error))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::resolve::place::Address;

    fn shop_at(server: &str) -> Address {
        Address::of(&json!({"clusters": [{"cluster": {"server": server}}]}), Some("shop"))
    }

    /// The mode for the record `shop/web` at a server, among Apps named `web`.
    fn mode(server: &str, apps: &[(&str, Place, Mode)]) -> Option<Result<Mode>> {
        let row = |(namespace, place, mode): &(&str, Place, Mode)| {
            let (namespace, name, place) = (namespace.to_string(), "web".into(), place.clone());
            let (kind, mode) = (Kind::App, Some(*mode));
            let (last_mode, error, checking_since, default_due) = Default::default();
            (
                namespace.clone(),
                Row { kind, namespace, name, place, mode, last_mode, error, checking_since, default_due },
            )
        };
        let record =
            Record { kind: Kind::App, name: "web".into(), address: shop_at(server), is_local: server == "own" };
        mode_of(&Table(apps.iter().map(row).collect()).rows(&Subject::Record(record)))
    }

    #[test]
    fn a_tenant_that_names_the_place_of_another_app_does_not_choose_its_mode() {
        let claim = |server| ("other", Place::Remote(shop_at(server)), Mode::Carvel);
        assert_eq!(mode("own", &[claim("own"), ("shop", Place::Local, Mode::Pkgfn)]), Some(Ok(Mode::Pkgfn)));
        assert!(mode("far", &[claim("far"), ("shop", Place::Unknown, Mode::Pkgfn)]).unwrap().is_err());
    }

    #[test]
    fn a_record_takes_no_mode_from_an_app_that_is_known_to_be_elsewhere() {
        let apps = [("other", Place::Remote(shop_at("far")), Mode::Carvel)];
        assert_eq!(mode("far", &apps), Some(Ok(Mode::Carvel)));
        assert_eq!(mode("own", &apps), None);
        assert_eq!(mode("third", &apps), None);
    }
}
