//! `pkgfn render`.

use std::fs;
use std::path::Path;

use pkgfn_planner::{App, Stages};
use pkgfn_runner::{Pipeline, Rendering};
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, Document, Documents, Error, Result, ResultExt, Stage, Tree};

use crate::arguments::RenderArguments;
use crate::diagnosis;
use crate::inputs::{self, Inputs, Loaded, Purpose};
use crate::terminal::{self, Terminal};

/// The stage to stop in, and the number of its last step to run, if not all.
type Stop = (Stage, Option<usize>);

pub async fn render(arguments: &RenderArguments) -> Result<()> {
    let terminal = Terminal::local();
    render_on(&terminal, arguments)
        .await
        .map_err(|error| diagnosis::of(&error, &terminal, &arguments.package.files).quoted)
}

async fn render_on(terminal: &Terminal, arguments: &RenderArguments) -> Result<()> {
    let package = &arguments.package;
    let use_cluster = arguments.cluster || package.kubeconfig.is_some() || package.context.is_some();
    let mut inputs = Inputs::load(package, if use_cluster { Purpose::Preview } else { Purpose::Offline }).await?;
    if inputs.apps.len() > 1 && (arguments.after.is_some() || arguments.output_dir.is_some()) {
        return Err(Error::new("--after and --output-dir are for one app").help("choose one with --app NAME"));
    }
    if !arguments.observed.is_empty() {
        let mut objects = Vec::new();
        for path in &arguments.observed {
            objects.extend(observed(path).context("--observed")?);
        }
        inputs.apps.iter_mut().for_each(|loaded| loaded.environment.observed = Some(objects.clone()));
    }
    arguments.output_dir.as_deref().map(check_empty).transpose()?;
    let stop = match (&arguments.after, inputs.apps.first()) {
        (Some(address), Some(Loaded { app, .. })) => find_stop(app, address).context("--after")?,
        _ => (Stage::Template, None),
    };

    let stages = match stop.0 {
        Stage::Fetch => Stages { run: vec![Stage::Fetch], check: vec![Stage::Template, Stage::Deploy] },
        _ => Stages { run: vec![Stage::Fetch, Stage::Template], check: vec![Stage::Deploy] },
    };
    // Nothing is printed until all has worked, so that a pipe never gets half of it.
    let mut outputs = Vec::new();
    for pipeline in inputs.prepare(stages, terminal).await? {
        let rendering = run(&inputs, &pipeline, stop).await.map_err(|error| inputs.name_app(pipeline.app(), error))?;
        if let Some(folder) = &arguments.output_dir {
            rendering.tree.write_to(folder).context("--output-dir")?;
        }
        outputs.push(if arguments.after.is_some() && rendering.yaml.is_none() {
            listing(&rendering.tree).into()
        } else {
            // Notes are for the applier.
            pkgfn_wire::notes::split(&documents(&pipeline, rendering)?).1
        });
    }
    for (index, output) in outputs.iter().enumerate() {
        let separator: &[u8] =
            if outputs[..index].last().is_some_and(|before| !before.ends_with(b"\n")) { b"\n---\n" } else { b"---\n" };
        terminal::print(if index > 0 { separator } else { b"" })?;
        terminal::print(output)?;
    }
    Ok(())
}

/// Fetches and templates one App, for a deploy.
pub async fn yaml(inputs: &Inputs<'_>, pipeline: &Pipeline<'_>) -> Result<Bytes> {
    documents(pipeline, run(inputs, pipeline, (Stage::Template, None)).await?)
}

async fn run(inputs: &Inputs<'_>, pipeline: &Pipeline<'_>, (stage, last): Stop) -> Result<Rendering> {
    if stage == Stage::Fetch {
        return Ok(Rendering { tree: inputs.fetch(pipeline, last).await?, yaml: None });
    }
    pipeline.template(Rendering { tree: inputs.fetch(pipeline, None).await?, yaml: None }, last).await
}

/// What the last step has made.
pub fn documents(pipeline: &Pipeline<'_>, rendering: Rendering) -> Result<Bytes> {
    rendering.yaml.ok_or_else(|| {
        let error = Error::new("the last step makes no documents").help("add a step such as `ytt: {}` after it");
        pipeline.app().stage(Stage::Template).last().into_iter().fold(error, Error::context)
    })
}

fn find_stop(app: &App, address: &str) -> Result<Stop> {
    match inputs::find_step(app, &[Stage::Fetch, Stage::Template], address) {
        Ok(step) => Ok((step.stage, Some(step.number))),
        Err(_) if address == "fetch" => Ok((Stage::Fetch, None)),
        Err(error) => Err(error),
    }
}

/// The objects in a file, which may be what `kubectl get -o yaml` printed.
pub fn observed(path: &Path) -> Result<Vec<serde_json::Value>> {
    let documents = Documents::parse(&path.display().to_string(), &inputs::read(path)?)?;
    Ok(documents.into_iter().flat_map(Document::into_items).map(|object| object.0).collect())
}

fn check_empty(folder: &Path) -> Result<()> {
    if fs::read_dir(folder).is_ok_and(|mut items| items.next().is_some()) {
        return Err(Error::new(format!("--output-dir: {} is not empty", folder.display())));
    }
    Ok(())
}

fn listing(tree: &Tree) -> String {
    let lines = tree.iter().filter_map(|(path, entry)| match entry {
        Entry::File { .. } => Some(format!("{path}\n")),
        Entry::Link(target) => Some(format!("{path} -> {target}\n")),
        Entry::Directory => None,
    });
    lines.collect()
}
