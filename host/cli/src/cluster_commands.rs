//! `pkgfn diff`, `deploy`, `delete` and `inspect`.

use pkgfn_planner::Stages;
use pkgfn_runner::{Action, Pipeline};
use pkgfn_sdk::{Error, Result, Stage};

use crate::arguments::ClusterArguments;
use crate::inputs::{Inputs, Loaded, Purpose};
use crate::terminal::{self, Changes, Terminal};
use crate::{last_version, render};

/// An app's deploy stage, and what it is to do.
struct Task<'a> {
    loaded: &'a Loaded,
    pipeline: Pipeline<'a>,
    action: Action,
}

pub async fn diff(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, Purpose::Preview).await?, Terminal::new());
    for Loaded { app, .. } in inputs.apps.iter().filter(|loaded| loaded.app.is_paused) {
        terminal.note(&format!("`{}` is paused or canceled, so its changes wait until that ends", app.metadata.name));
    }
    preview(&inputs, &render_all(&inputs, &terminal).await?, &terminal, Changes::WithDiffs).await
}

pub async fn deploy(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, Purpose::Deploy).await?, Terminal::new());
    carry_out(arguments, &inputs, &render_all(&inputs, &terminal).await?, &terminal, Changes::WithDiffs).await
}

pub async fn delete(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, Purpose::Manage).await?, Terminal::new());
    let mut tasks = deploy_stages(&inputs, Action::Delete, &terminal).await?;
    for Task { loaded, .. } in tasks.extract_if(.., |task| task.loaded.app.noop_delete) {
        terminal.note(&format!("`{}` has `noopDelete`, so its resources stay", loaded.app.metadata.name));
    }
    // A later app may build on an earlier one.
    tasks.reverse();
    carry_out(arguments, &inputs, &tasks, &terminal, Changes::Table).await
}

pub async fn inspect(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, Purpose::Manage).await?, Terminal::new());
    preview(&inputs, &deploy_stages(&inputs, Action::Inspect, &terminal).await?, &terminal, Changes::Inspection).await
}

/// An app can be inspected and deleted when its source is long gone.
async fn deploy_stages<'a>(inputs: &'a Inputs<'_>, action: Action, terminal: &'a Terminal) -> Result<Vec<Task<'a>>> {
    let pipelines = inputs.prepare(Stages::run(&[Stage::Deploy]), terminal).await?;
    Ok(inputs
        .apps
        .iter()
        .zip(pipelines)
        .map(|(loaded, pipeline)| Task { loaded, pipeline, action: action.clone() })
        .collect())
}

/// Renders every app before any is deployed, so that bad input changes nothing.
async fn render_all<'a>(inputs: &'a Inputs<'_>, terminal: &'a Terminal) -> Result<Vec<Task<'a>>> {
    let (stages, mut tasks) = (Stages::run(&[Stage::Fetch, Stage::Template, Stage::Deploy]), Vec::new());
    for (loaded, pipeline) in inputs.apps.iter().zip(inputs.prepare(stages, terminal).await?) {
        let yaml = render::yaml(inputs, &pipeline).await.map_err(|error| inputs.name_app(&loaded.app, error))?;
        tasks.push(Task { loaded, pipeline, action: Action::Deploy(yaml) });
    }
    Ok(tasks)
}

async fn preview(inputs: &Inputs<'_>, tasks: &[Task<'_>], terminal: &Terminal, show: Changes) -> Result<()> {
    for Task { loaded, pipeline, action } in tasks {
        terminal.begin(&loaded.app, show);
        pipeline.dry_run(action.clone()).await.map_err(|error| inputs.name_app(&loaded.app, error))?;
        terminal.end();
    }
    Ok(())
}

/// Takes the apps one at a time, since a later one's changes may depend on an earlier one's CRDs.
async fn carry_out(
    arguments: &ClusterArguments,
    inputs: &Inputs<'_>,
    tasks: &[Task<'_>],
    terminal: &Terminal,
    show: Changes,
) -> Result<()> {
    for task @ Task { loaded: Loaded { app, package, environment }, pipeline, action } in tasks {
        if !arguments.yes {
            preview(inputs, std::slice::from_ref(task), terminal, show).await?;
            if terminal.saw_changes() && !terminal::confirm().await? {
                return Err(Error::new(format!("stopped; `{}` was not changed", app.metadata.name)));
            }
        }
        if let (Some(package), Action::Deploy(_)) = (package, action) {
            last_version::save(package, environment).await.map_err(|error| inputs.name_app(app, error))?;
        }
        terminal.begin(app, if arguments.yes { Changes::Table } else { Changes::Hidden });
        let result = pipeline.deploy(action.clone(), arguments.settle_timeout).await;
        result.map_err(|error| inputs.name_app(app, error))?;
        terminal.end();
    }
    Ok(())
}
