//! What kbld does beyond a template step, for `kctrl package release`.

use pkgfn_planner::images::{ImagesLock, LOCK_FILE};
use pkgfn_planner::{Origin, compile};
use pkgfn_sandbox::program;
use pkgfn_sdk::{Bytes, Result, ResultExt};
use pkgfn_wire::yaml_error;

use crate::resolve::files::Scope;

/// The files in which kctrl keeps the steps of what it releases.
const BUILD_FILES: [&str; 2] = ["package-build.yml", "app-build.yml"];

/// Runs the real kbld, and returns its stdout and stderr.
pub async fn build(arguments: &[String], stdin: &[u8]) -> Result<(Bytes, Bytes)> {
    let mut kbld = program::command("kbld")?;
    kbld.envs(std::env::vars_os()).args(arguments);
    let finished = program::run(&mut kbld, stdin).await?;
    let stderr = finished.stderr.clone();
    Ok((finished.success().context("building images with the real kbld")?, stderr.into()))
}

/// A bundle's lock also gets the images that the markers of kctrl's build hide, so that `imgpkg copy` carries them.
pub fn write_lock(scope: Scope<'_>, path: &str, text: Bytes) -> Result<()> {
    let mut steps = Vec::new();
    for name in BUILD_FILES.into_iter().filter(|name| path == LOCK_FILE && scope.folder.join(name).exists()) {
        let documents = pkgfn_yaml::json::parse_located(&scope.read(name)?);
        for document in documents.map_err(|error| yaml_error(name, error))? {
            steps.extend(compile::steps_in(&Origin::new(name, document))?);
        }
    }
    if steps.iter().all(|step| step.image().is_none()) {
        return scope.write(path, &text);
    }
    let mut lock = ImagesLock::parse(LOCK_FILE, &text)?;
    lock.add_steps(&steps)?;
    scope.write(path, lock.text().as_bytes())
}
