//! `vendir sync -f FILE [--lock-file FILE]`, where the file has Secrets, ConfigMaps and one Config.

mod lock;

use std::sync::{Arc, Mutex, PoisonError};

use pkgfn_runner::manifest::legacy::carrier;
use pkgfn_runner::manifest::marker::{self, Marker};
use pkgfn_runner::manifest::reference_from_json;
use pkgfn_runner::{Progress, Step, Update};
use pkgfn_sdk::tree::clean_path;
use pkgfn_sdk::{Error, Fetched, Result, Stage, Tree};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::own_step;
use crate::Output;
use crate::bridge::Command;
use crate::flags::Form;
use crate::host::metrics::Timed;
use crate::output::Stream;
use crate::reconcile::{Kind, Reconcile};
use crate::tenant::Tenant;

const FORM: Form = Form { valued: &["--file", "--lock-file"], switches: &[] };
const NO_FILE: &str = "/dev/null";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Directory {
    path: String,
    contents: Vec<Map<String, Value>>,
}

pub async fn run(command: &Command<'_>) -> Result<()> {
    let flags = FORM.read(&command.invocation.arguments)?;
    flags.expect_words(&["sync"], "vendir sync -f FILE")?;
    let name = flags.last("--file").unwrap_or("vendir.yml");
    let text = if name == "-" { command.invocation.stdin.clone() } else { command.scope.read(name)? };
    let documents = pkgfn_yaml::json::parse_all(&text).map_err(|error| Error::yaml(name, error))?;
    let (configs, objects): (Vec<_>, Vec<_>) = documents.into_iter().partition(|document| document["kind"] == "Config");
    let [config] = configs.as_slice() else { return Err(Error::new("expected exactly one Config").at(name, 0)) };
    let directories = Vec::<Directory>::deserialize(&config["directories"]);
    let directories = directories.map_err(|error| Error::new(format!("`directories`: {error}")).at(name, 0))?;

    let folder = command.scope.folder;
    let reconcile = begin(command).await;
    let (steps, marked) = steps(command, &directories)?;
    let mut tenant = match marked.is_empty() {
        true => Tenant::new(command, steps, reconcile).await?,
        false => Tenant::of_marker(command, steps, folder, &Value::Null).await?,
    };
    for object in &objects {
        if object["kind"] != "Secret" && object["kind"] != "ConfigMap" {
            return Err(Error::new("a document is no Secret, ConfigMap or Config").at(name, 0));
        }
        tenant.surroundings.references.insert(reference_from_json(object)?);
    }
    for index in marked {
        tenant.complete(index).await?;
    }

    let resolved = Resolved { output: command.output, sources: Mutex::default() };
    let progress = Timed::new(&command.bridge.metrics, &resolved);
    let pipeline = tenant.prepare(Stage::Fetch, &progress).await?;
    let tree = pipeline.fetch(None).await.map_err(|error| tenant.failed(error))?;
    tenant.remember(&pipeline);
    drop(pipeline);
    // Nothing is replaced until every source is there.
    let parts = directories.iter().map(|directory| Ok((clean_path(&directory.path)?, tree.subtree(&directory.path)?)));
    for (path, part) in parts.collect::<Result<Vec<(String, Tree)>>>()? {
        command.scope.replace(folder, &path, &part)?;
    }
    let sources = resolved.sources.into_inner().unwrap_or_else(PoisonError::into_inner);
    let lock = lock::text(&directories, tenant.app.steps.iter().zip(&sources));
    match flags.last("--lock-file").unwrap_or("vendir.lock.yml") {
        NO_FILE => {}
        path => command.scope.write(path, lock.as_bytes())?,
    }
    command.output.write(Stream::Stdout, lock)
}

/// Notes whose reconcile this fetch begins. Old steps do not need its name, so they go on if that cannot be found.
async fn begin(command: &Command<'_>) -> Option<Arc<Reconcile>> {
    let (kind, uid) = Kind::of_cache(&command.invocation.cache_folder()?);
    let found = match &command.bridge.home {
        Some(home) => home.name_of(kind, &uid).await,
        None => Ok(None),
    };
    let found = found.inspect_err(|error| tracing::warn!(uid, "a reconcile's steps run with no name: {error}"));
    let (namespace, name) = found.ok().flatten().unwrap_or_default();
    let metadata = pkgfn_sdk::App { name, namespace, uid, ..Default::default() };
    Some(command.bridge.reconciles.begin(command.scope.folder, kind, metadata))
}

/// A step for each source, and the places of those that come from a marker.
fn steps(command: &Command<'_>, directories: &[Directory]) -> Result<(Vec<Step>, Vec<usize>)> {
    let (mut steps, mut marked) = (Vec::new(), Vec::new());
    for directory in directories {
        let root = clean_path(&directory.path)?;
        if root.is_empty() || directory.path.starts_with('/') || directory.contents.is_empty() {
            let path = &directory.path;
            return Err(Error::new(format!(
                "the directory `{path}` needs contents, and a path below the working folder"
            )));
        }
        for content in &directory.contents {
            let (mut options, number) = (content.clone(), steps.len() + 1);
            let below = clean_path(options.shift_remove("path").as_ref().and_then(Value::as_str).unwrap_or_default())?;
            let options = Value::Object(options);
            let files = &options["inline"]["paths"];
            let step = match files[marker::FILE].as_str().filter(|_| !files[carrier::FETCH_GUARD].is_null()) {
                Some(text) => {
                    marked.push(steps.len());
                    let step = Marker::parse(text.as_bytes())?.steps(number)?.pop();
                    let step = step.filter(|step| step.stage == Stage::Fetch);
                    step.ok_or_else(|| Error::new(format!("fetch step {number} has the marker of another stage")))?
                }
                None => own_step(command, Stage::Fetch, number, options),
            };
            steps.push(Step { path: Some(clean_path(&format!("{root}/{below}"))?), ..step });
        }
    }
    Ok((steps, marked))
}

/// Keeps what each step resolved its source to.
struct Resolved<'a> {
    output: &'a Output,
    sources: Mutex<Vec<Fetched>>,
}

impl Progress for Resolved<'_> {
    fn update(&self, step: &Step, update: Update<'_>) {
        match update {
            Update::Fetched(fetched) => {
                self.sources.lock().unwrap_or_else(PoisonError::into_inner).push(fetched.clone())
            }
            other => self.output.update(step, other),
        }
    }
}
