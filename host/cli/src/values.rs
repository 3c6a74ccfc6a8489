//! `pkgfn values`: prints a package's values as a file to edit, or checks some.
//!
//! [`defaults`] asks a step or its [`chart`] for its values, and lays what else the step gets over them, in a
//! [`sheet`]. Schemas and [`comments`] add the descriptions.

mod chart;
mod comments;
mod defaults;
mod sheet;

use clap::Args;
use pkgfn_planner::{Plan, PlannedStep, Stages};
use pkgfn_runner::{Functions, Pipeline, Rendering};
use pkgfn_sdk::{Error, Result, ResultExt, Stage};
use sheet::Entry;

use crate::arguments::PackageArguments;
use crate::inputs::{self, Inputs, Loaded, Purpose};
use crate::terminal::{self, Terminal};
use crate::{diagnosis, given, values_schema};

#[derive(Args)]
pub struct ValuesArguments {
    #[command(flatten)]
    package: PackageArguments,
    /// Hold the given values against the Package's valuesSchema, and report all that do not fit
    #[arg(long, conflicts_with_all = ["step", "schema_only"], help_heading = None)]
    check: bool,
    /// Print the values of the template step of this name or number, and not of the first that takes values
    #[arg(long, value_name = "STEP", help_heading = None)]
    step: Option<String>,
    /// Print only what the Package's valuesSchema says, and fetch nothing
    #[arg(long, conflicts_with_all = ["step", "values", "set", "set_string", "from_dir"], help_heading = None)]
    schema_only: bool,
    /// Read Secrets and ConfigMaps from the cluster; --kubeconfig and --context imply it
    #[arg(long, help_heading = "Cluster")]
    cluster: bool,
}

pub async fn values(arguments: &ValuesArguments) -> Result<()> {
    let terminal = Terminal::local();
    run(arguments, &terminal).await.map_err(|error| diagnosis::of(&error, &terminal, &arguments.package.files).quoted)
}

async fn run(arguments: &ValuesArguments, terminal: &Terminal) -> Result<()> {
    let package = &arguments.package;
    let use_cluster = arguments.cluster || package.kubeconfig.is_some() || package.context.is_some();
    let inputs = Inputs::load(package, if use_cluster { Purpose::Preview } else { Purpose::Offline }).await?;
    if arguments.check {
        let mut errors = Vec::new();
        for loaded in &inputs.apps {
            let checked = check(&inputs, loaded, package, terminal).await;
            errors.extend(checked.err().map(|error| inputs.name_app(&loaded.app, error)));
        }
        return Error::check(errors);
    }
    let [loaded] = inputs.apps.as_slice() else {
        let error = Error::new(format!("values are printed for one app, and the files have {}", inputs.apps.len()));
        return Err(error.help("choose one with --app NAME"));
    };
    let text =
        if arguments.schema_only { documented(loaded)? } else { listed(&inputs, loaded, arguments, terminal).await? };
    terminal::print(text.as_bytes())
}

async fn plan(
    inputs: &Inputs<'_>,
    loaded: &Loaded,
    package: &PackageArguments,
    terminal: &Terminal,
) -> Result<(Plan, Functions)> {
    let (mut plan, functions) = inputs.plan(&loaded.app, &Stages::run(&[Stage::Template])).await?;
    inputs::add_values(&mut plan, package, terminal)?;
    Ok((plan, functions))
}

async fn check(inputs: &Inputs<'_>, loaded: &Loaded, package: &PackageArguments, terminal: &Terminal) -> Result<()> {
    let ((plan, functions), name) = (plan(inputs, loaded, package, terminal).await?, &loaded.app.metadata.name);
    let Some(schema) = values_schema::of(loaded) else {
        let mut environment = loaded.environment.clone();
        let (tree, secrets) = inputs.fetch_alone(loaded, terminal).await?;
        environment.secrets = secrets;
        Pipeline::new(plan, &functions, &environment, terminal)
            .await?
            .template(Rendering { tree, yaml: None }, None)
            .await?;
        return terminal::print(format!("`{name}` has no valuesSchema. Its templates accept the values.\n").as_bytes());
    };
    let findings = values_schema::check(schema, &plan, loaded, terminal).await?;
    findings.warnings.iter().for_each(|warning| terminal.note(&format!("warning: {warning}")));
    Error::check(findings.errors)?;
    terminal::print(format!("The values of `{name}` fit its valuesSchema.\n").as_bytes())
}

fn documented(loaded: &Loaded) -> Result<String> {
    let missing =
        || Error::new(format!("`{}` has no valuesSchema", loaded.app.metadata.name)).help("leave out --schema-only");
    let mut sheet = Entry::default();
    sheet.describe(values_schema::of(loaded).ok_or_else(missing)?.value());
    Ok(sheet.write("The values that the valuesSchema describes. Pass this file back with --values."))
}

async fn listed(
    inputs: &Inputs<'_>,
    loaded: &Loaded,
    arguments: &ValuesArguments,
    terminal: &Terminal,
) -> Result<String> {
    let (plan, functions) = plan(inputs, loaded, &arguments.package, terminal).await?;
    let Some(planned) = choose(&plan, arguments.step.as_deref()).context("--step")? else {
        return Ok(Entry::default().write("No template step takes values."));
    };
    let is_own = |other: &PlannedStep| other.step.number == planned.step.number;
    let is_first = given::first_step(&plan).is_some_and(is_own);
    let schema = values_schema::of(loaded).filter(|_| is_first).map(|schema| schema.value());
    let sheet =
        defaults::Run { inputs, loaded, plan: &plan, functions: &functions, terminal }.sheet(planned, schema).await?;

    let flag = if is_first { "--values".into() } else { format!("--values {}=FILE", planned.step.number) };
    let mut heading = format!("The values of {}. Pass this file back with {flag}.", planned.step);
    for PlannedStep { step, .. } in given::steps(&plan).filter(|other| !is_own(other)) {
        heading += &format!("\nFor those of {step}, run this command with --step {}.", step.number);
    }
    if sheet.is_empty() {
        heading += "\nThe package declares none for this step.";
    }
    Ok(sheet.write(&heading))
}

fn choose<'p>(plan: &'p Plan, address: Option<&str>) -> Result<Option<&'p PlannedStep>> {
    let Some(address) = address else { return Ok(given::first_step(plan)) };
    let step = inputs::find_step(&plan.app, &[Stage::Template], address)?;
    let found = given::steps(plan).find(|planned| planned.step.number == step.number);
    found.map(Some).ok_or_else(|| Error::new(format!("{step} takes no values")))
}
