//! `kbld -f PATH... [--build=false] [--imgpkg-lock-output FILE]`

use pkgfn_runner::manifest::images::{ImagesLock, LOCK_FILE};
use pkgfn_runner::{Origin, manifest};
use pkgfn_sdk::{Bytes, Error, Result};
use serde_json::json;

use super::template::Job;
use crate::bridge::Command;
use crate::flags::{Form, unknown_form};

const FORM: Form = Form { valued: &["--file", "--imgpkg-lock-output"], switches: &["--build"] };
const USAGE: &str = "kbld -f PATH...";
/// Where the function puts the lock, in the tree that it returns.
const LOCK_OUTPUT: &str = "images.lock";
/// The files in which kctrl keeps the steps of what it releases.
const BUILD_FILES: [&str; 2] = ["package-build.yml", "app-build.yml"];

pub async fn run(command: &Command<'_>) -> Result<()> {
    let flags = FORM.read(&command.invocation.arguments)?;
    flags.expect_words(&[], USAGE)?;
    let (mut job, paths) = (Job::new(command)?, flags.all("--file"));
    if paths.is_empty() {
        return Err(unknown_form(USAGE));
    }
    let mut options = json!({"paths": job.add_paths(&paths)?});
    let Some(lock_path) = flags.last("--imgpkg-lock-output") else { return job.answer(options).await };
    options["imgpkgLockOutput"] = LOCK_OUTPUT.into();
    let tenant = job.tenant(options).await?;
    let rendering = job.run(&tenant).await?;
    let mut lock = rendering.tree.read(LOCK_OUTPUT)?;
    if lock_path == LOCK_FILE {
        lock = with_function_images(command, lock)?;
    }
    command.scope.write(lock_path, &lock)?;
    job.finish(rendering)
}

/// Adds the images that the markers of kctrl's build hide, so that `imgpkg copy` carries them with the bundle.
fn with_function_images(command: &Command<'_>, text: Bytes) -> Result<Bytes> {
    let mut steps = Vec::new();
    for name in BUILD_FILES.into_iter().filter(|name| command.scope.folder.join(name).exists()) {
        let documents = pkgfn_yaml::json::parse_located(&command.scope.read(name)?);
        for document in documents.map_err(|error| Error::yaml(name, error))? {
            steps.extend(manifest::steps_in(&Origin::new(name, document))?);
        }
    }
    if steps.iter().all(|step| step.image().is_none()) {
        return Ok(text);
    }
    let mut lock = ImagesLock::parse(LOCK_FILE, &text)?;
    lock.add_steps(&steps)?;
    Ok(lock.text().into())
}
