//! `pkgfn diff`, `deploy`, `delete` and `inspect`.

use pkgfn_runner::{Action, Pipeline};
use pkgfn_sdk::{Error, Result, Stage};

use crate::arguments::ClusterArguments;
use crate::inputs::Inputs;
use crate::render;
use crate::terminal::{self, Changes, Terminal};

const ALL_STAGES: (&[Stage], &[Stage]) = (&[Stage::Fetch, Stage::Template, Stage::Deploy], &[]);
/// An app can be inspected and deleted when its source is long gone.
const DEPLOY_STAGE: (&[Stage], &[Stage]) = (&[Stage::Deploy], &[]);

pub async fn diff(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, true).await?, Terminal::new());
    let plan = render_all(&inputs, &terminal).await?;
    preview(&inputs, &plan, &terminal, Changes::WithDiffs).await
}

pub async fn deploy(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, true).await?, Terminal::new());
    let plan = render_all(&inputs, &terminal).await?;
    carry_out(arguments, &inputs, &plan, &terminal, Changes::WithDiffs).await
}

pub async fn delete(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, true).await?, Terminal::new());
    let mut plan = Vec::new();
    // In reverse, since a later app may build on an earlier one.
    for pipeline in inputs.prepare(DEPLOY_STAGE, &terminal).await?.into_iter().rev() {
        if pipeline.app().noop_delete {
            terminal.note(&format!("`{}` has `noopDelete`, so its resources stay", pipeline.app().metadata.name));
        } else {
            plan.push((pipeline, Action::Delete));
        }
    }
    carry_out(arguments, &inputs, &plan, &terminal, Changes::Table).await
}

pub async fn inspect(arguments: &ClusterArguments) -> Result<()> {
    let (inputs, terminal) = (Inputs::load(&arguments.package, true).await?, Terminal::new());
    let pipelines = inputs.prepare(DEPLOY_STAGE, &terminal).await?;
    let plan: Vec<_> = pipelines.into_iter().map(|pipeline| (pipeline, Action::Inspect)).collect();
    preview(&inputs, &plan, &terminal, Changes::Inspection).await
}

type Plan<'a> = Vec<(Pipeline<'a>, Action)>;

/// Renders every app before any is deployed, so that bad input changes nothing.
async fn render_all<'a>(inputs: &'a Inputs<'_>, terminal: &'a Terminal) -> Result<Plan<'a>> {
    let mut plan = Vec::new();
    for pipeline in inputs.prepare(ALL_STAGES, terminal).await? {
        let yaml = render::yaml(inputs, &pipeline).await.map_err(|error| inputs.name_app(pipeline.app(), error))?;
        plan.push((pipeline, Action::Deploy(yaml)));
    }
    Ok(plan)
}

async fn preview(
    inputs: &Inputs<'_>,
    plan: &[(Pipeline<'_>, Action)],
    terminal: &Terminal,
    show: Changes,
) -> Result<()> {
    for (pipeline, action) in plan {
        terminal.begin(pipeline.app(), show);
        pipeline.dry_run(action.clone()).await.map_err(|error| inputs.name_app(pipeline.app(), error))?;
        terminal.end();
    }
    Ok(())
}

/// Takes the apps one at a time, since a later one's changes may depend on an earlier one's CRDs.
async fn carry_out(
    arguments: &ClusterArguments,
    inputs: &Inputs<'_>,
    plan: &Plan<'_>,
    terminal: &Terminal,
    show: Changes,
) -> Result<()> {
    for entry @ (pipeline, action) in plan {
        if !arguments.yes {
            preview(inputs, std::slice::from_ref(entry), terminal, show).await?;
            if terminal.saw_changes() && !terminal::confirm().await? {
                return Err(Error::new(format!("stopped; `{}` was not changed", pipeline.app().metadata.name)));
            }
        }
        terminal.begin(pipeline.app(), if arguments.yes { Changes::Table } else { Changes::Hidden });
        let result = pipeline.deploy(action.clone(), arguments.settle_timeout).await;
        result.map_err(|error| inputs.name_app(pipeline.app(), error))?;
        terminal.end();
    }
    Ok(())
}
