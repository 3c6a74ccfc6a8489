//! `kbld -f PATH... [--build=false] [--imgpkg-lock-output FILE]`

use pkgfn_kube::Trust;
use pkgfn_runner::manifest::images::{ImagesLock, LOCK_FILE};
use pkgfn_runner::{Origin, manifest};
use pkgfn_sdk::{Bytes, Error, Result, ResultExt, program};
use serde_json::json;

use super::template::Job;
use crate::bridge::Command;
use crate::flags::{Form, unknown_form};
use crate::output::Stream;

const FORM: Form = Form { valued: &["--file", "--imgpkg-lock-output"], switches: &["--build"] };
const USAGE: &str = "kbld -f PATH...";
/// Where the function puts the lock, in the tree that it returns.
const LOCK_OUTPUT: &str = "images.lock";
/// The files in which kctrl keeps the steps of what it releases.
const BUILD_FILES: [&str; 2] = ["package-build.yml", "app-build.yml"];

pub async fn run(command: &Command<'_>) -> Result<()> {
    let flags = FORM.read(&command.invocation.arguments)?;
    flags.expect_words(&[], USAGE)?;
    let paths = flags.all("--file");
    let mut job = Job::new(command, &paths)?;
    if paths.is_empty() {
        return Err(unknown_form(USAGE));
    }
    let mut options = json!({"paths": job.add_paths(&paths)?});
    let lock_path = flags.last("--imgpkg-lock-output");
    let may_build = flags.last("--build") != Some("false") && command.bridge.trust == Trust::Local;
    let (documents, lock) = if may_build && has_sources(&job) && program::find("kbld").is_ok() {
        (Some(build(&job).await?), lock_path.map(|path| command.scope.read(path)))
    } else {
        options["imgpkgLockOutput"] = lock_path.map(|_| LOCK_OUTPUT).into();
        let mut tenant = job.tenant(options).await?;
        let rendering = job.run(&mut tenant).await?;
        (rendering.yaml, lock_path.map(|_| rendering.tree.read(LOCK_OUTPUT)))
    };
    if let (Some(path), Some(lock)) = (lock_path, lock.transpose()?) {
        command.scope.write(path, &if path == LOCK_FILE { with_function_images(command, lock)? } else { lock })?;
    }
    job.finish(documents)
}

/// Whether the input tells kbld how to build an image.
fn has_sources(job: &Job<'_>) -> bool {
    let files = job.tree.iter().filter_map(|(path, _)| job.tree.read(path).ok());
    let texts = files.chain(job.documents.clone());
    texts.flat_map(|text| pkgfn_yaml::json::parse_all(&text).unwrap_or_default()).any(|document| {
        document["apiVersion"] == "kbld.k14s.io/v1alpha1"
            && document["sources"].as_array().is_some_and(|it| !it.is_empty())
    })
}

/// The function builds no images, so an author's release that needs some goes to the real kbld.
async fn build(job: &Job<'_>) -> Result<Bytes> {
    let mut kbld = program::command("kbld")?;
    kbld.envs(std::env::vars_os()).args(&job.command.invocation.arguments);
    let finished = program::run(&mut kbld, job.documents.as_deref().unwrap_or_default()).await?;
    if finished.status.success() {
        job.command.output.write(Stream::Stderr, finished.stderr.clone())?;
    }
    finished.success().context("building images with the real kbld")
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
