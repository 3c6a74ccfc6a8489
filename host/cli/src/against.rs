//! `pkgfn diff --against`: renders a package twice, and compares the documents.

use std::path::{Path, PathBuf};

use pkgfn_planner::{App, Stages};
use pkgfn_runner::Pipeline;
use pkgfn_sdk::{Bytes, Change, Result, ResultExt, Stage};

use crate::arguments::PackageArguments;
use crate::inputs::{self, Inputs, Purpose, read_manifests};
use crate::render;
use crate::terminal::Terminal;

type Render<'a> = (Pipeline<'a>, Bytes);

/// Each app, with what turns its render from `against` into the one from `arguments`.
pub async fn compare(
    arguments: &PackageArguments,
    against: &[String],
    terminal: &Terminal,
) -> Result<Vec<(App, Vec<Change>)>> {
    let use_cluster = arguments.kubeconfig.is_some() || arguments.context.is_some();
    let purpose = if use_cluster { Purpose::Preview } else { Purpose::Offline };
    let new = Inputs::load(arguments, purpose).await?;

    let (mut manifests, mut old_arguments) = (read_manifests(&arguments.files)?, arguments.clone());
    (old_arguments.set, old_arguments.set_string) = Default::default();
    let (files, values) = sort(against).context("--against")?;
    if !files.is_empty() {
        let others = read_manifests(&files).context("--against")?;
        // The folder is the working copy, and the other version has a source of its own.
        old_arguments.from_dir.take_if(|_| others.has_steps());
        manifests = manifests.with(others).context("--against")?;
    }
    if !values.is_empty() {
        old_arguments.values = values;
    }
    let old = Inputs::of(&manifests, &old_arguments, purpose).await.context("--against")?;

    let new = render_all(&new, terminal).await?;
    let mut old = render_all(&old, terminal).await.context("--against")?;
    let is_one_pair = new.len() == 1 && old.len() == 1;
    let mut apps = Vec::new();
    for after in &new {
        let name =
            |render: &Render<'_>| (render.0.app().metadata.namespace.clone(), render.0.app().metadata.name.clone());
        let before = old.iter().position(|before| is_one_pair || name(before) == name(after)).map(|at| old.remove(at));
        apps.push(changes(after.0.app(), before.as_ref(), Some(after))?);
    }
    for before in &old {
        apps.push(changes(before.0.app(), Some(before), None)?);
    }
    Ok(apps)
}

/// Tells files of manifests from files of values.
fn sort(against: &[String]) -> Result<(Vec<PathBuf>, Vec<String>)> {
    let (mut files, mut values) = (Vec::new(), Vec::new());
    for argument in against {
        let path = Path::new(argument);
        let names_step = argument.contains('=') && !path.exists();
        if !names_step && (path.is_dir() || has_manifests(&inputs::read(path)?)) {
            files.push(path.into());
        } else {
            values.push(argument.clone());
        }
    }
    Ok((files, values))
}

fn has_manifests(content: &[u8]) -> bool {
    match pkgfn_yaml::json::parse_all(content) {
        Ok(documents) => documents.iter().any(|it| it["apiVersion"].is_string() && it["kind"].is_string()),
        Err(_) => String::from_utf8_lossy(content).lines().any(|line| line.starts_with("apiVersion")),
    }
}

async fn render_all<'a>(inputs: &'a Inputs<'_>, terminal: &'a Terminal) -> Result<Vec<Render<'a>>> {
    let stages = Stages { run: vec![Stage::Fetch, Stage::Template], check: vec![Stage::Deploy] };
    let mut renders = Vec::new();
    for pipeline in inputs.prepare(stages, terminal).await? {
        let yaml = render::yaml(inputs, &pipeline).await.map_err(|error| inputs.name_app(pipeline.app(), error))?;
        renders.push((pipeline, yaml));
    }
    Ok(renders)
}

fn changes(app: &App, before: Option<&Render<'_>>, after: Option<&Render<'_>>) -> Result<(App, Vec<Change>)> {
    let yaml = |render: Option<&Render<'_>>| render.map(|(_, yaml)| yaml.clone()).unwrap_or_default();
    let namespace = app.default_namespace.as_ref().unwrap_or(&app.metadata.namespace);
    let changes = pkgfn_kapp::changes_between(&yaml(before), &yaml(after), namespace);
    let renders = [before.map(|(pipeline, yaml)| (pipeline, yaml)), after.map(|(pipeline, yaml)| (pipeline, yaml))];
    Ok((app.clone(), Pipeline::hide_in_changes(&renders.into_iter().flatten().collect::<Vec<_>>(), changes)?))
}
