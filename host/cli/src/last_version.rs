//! The version that a PackageInstall last had, so that no deploy goes below it by accident.
//!
//! kapp-controller keeps it in the PackageInstall's status. A deploy from the command line may have no such object, and
//! keeps it beside the steps' state.

use pkgfn_planner::{App, Selected};
use pkgfn_runner::Environment;
use pkgfn_runner::cluster::objects;
use pkgfn_sdk::{Result, ResultExt};

const ANNOTATION: &str = "pkgfn.carvel.dev/last-attempted-version";

/// Refuses a downgrade that the PackageInstall does not allow.
pub async fn check(app: &App, package: &Selected, environment: &Environment) -> Result<()> {
    let (Some(cluster), Some(destination), true) =
        (&environment.cluster, &environment.destination, package.is_installed)
    else {
        return Ok(());
    };
    let installs = objects("packaging.carvel.dev/v1alpha1", "packageinstalls", Some(&app.metadata.namespace))?;
    // One who may deploy an app need not be allowed to read PackageInstalls.
    let live = cluster.get_if_allowed(&installs, &app.metadata.name).await.context("reading the PackageInstall")?;
    let live = live.unwrap_or_default();
    let own = destination.state_annotation(ANNOTATION).await?;
    let versions = [live["status"]["lastAttemptedVersion"].as_str(), own.as_deref()];
    versions.into_iter().flatten().try_for_each(|last| package.check_after(last))
}

/// Comes before the deploy, since one that fails half-way has changed the app too.
pub async fn save(package: &Selected, environment: &Environment) -> Result<()> {
    let (Some(destination), true) = (&environment.destination, package.is_installed) else { return Ok(()) };
    destination.annotate_state(ANNOTATION, &package.version).await.context("noting the package's version")
}
