//! Which Package an app belongs to.
//!
//! A bare Package's app is named after the first label of its `refName`, which other Packages may share.

use super::{Record, app_name};
use crate::call::Call;
use crate::error::{Error, Result, error};
use crate::keys;

/// The `refName` of the Package that is run without an App or a PackageInstall.
fn bare_package(call: &Call) -> Option<&str> {
    call.app_annotation(keys::BARE_PACKAGE)
}

fn refusal(call: &Call, reason: String) -> Error {
    error!(
        "{reason}; to keep both, run this Package with a PackageInstall of another name; to replace what the app has, \
         name that PackageInstall `{}`",
        app_name(call).trim_end_matches(".app")
    )
}

impl Record {
    /// Refuses a bare Package if the app is another's.
    pub(super) fn check_package(&self, call: &Call) -> Result<()> {
        match (bare_package(call), self.config_map.annotation(keys::PACKAGE)) {
            (Some(ours), Some(theirs)) if ours != theirs => Err(refusal(
                call,
                format!("the app `{}` belongs to the Package `{theirs}`, not to `{ours}`", app_name(call)),
            )),
            _ => Ok(()),
        }
    }

    /// For a deploy that would prune all that the app has. Where the record names no Package, that is the only sign
    /// of a namesake.
    pub fn check_replaceable(&self, call: &Call) -> Result<()> {
        match (bare_package(call), self.config_map.annotation(keys::PACKAGE)) {
            (Some(ours), None) => Err(refusal(
                call,
                format!(
                    "`{ours}` declares nothing that the app `{}` has, so that may be another Package",
                    app_name(call)
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Has the next write name the Package. Only a bare one is worth a write of its own.
    pub fn note_package(&mut self, call: &Call, is_idle: bool) {
        let installed = call.app_annotation(keys::PACKAGE_REF_NAME).filter(|_| !is_idle);
        if let Some(name) = bare_package(call).or(installed) {
            self.annotate(keys::PACKAGE, Some(name.to_owned()));
        }
    }
}
