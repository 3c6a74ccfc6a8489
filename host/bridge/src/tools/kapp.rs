//! `kapp deploy`, `kapp delete` and `kapp inspect`, which run the whole deploy stage.

mod note;
mod report;

use std::sync::Arc;

use pkgfn_runner::cluster::Cluster;
use pkgfn_runner::manifest::legacy::carrier;
use pkgfn_runner::{Action, Destination, Step, Turn};
use pkgfn_sdk::{Error, Result, ResultExt, Stage, Target};
use report::Report;
use serde_json::{Value, json};

use super::own_step;
use crate::bridge::Command;
use crate::flags::{Flags, Form, unknown_form};
use crate::host::metrics::Timed;
use crate::invocation::KUBECONFIG;
use crate::output::Stream;
use crate::reconcile::Reconcile;
use crate::requeue::IN_PROGRESS;
use crate::stdin::Stdin;
use crate::tenant::Tenant;

const METADATA_FILE: &str = "--app-metadata-file-output";
/// The function's own flags, which kapp-controller writes with the value apart. It gets all unknown ones too.
const PASSED_ON: [&str; 3] = ["--into-ns", "--map-ns", "--filter"];
const FORM: Form = Form {
    valued: &[
        "--app",
        "--prev-app",
        "--namespace",
        "--app-namespace",
        "--kubeconfig",
        "--file",
        METADATA_FILE,
        PASSED_ON[0],
        PASSED_ON[1],
        PASSED_ON[2],
    ],
    switches: &["--yes", "--tty"],
};
const USAGE: &str = "kapp deploy -f - | delete | inspect --app NAME --yes";

pub async fn run(command: &Command<'_>) -> Result<()> {
    let flags = FORM.read_openly(&command.invocation.arguments)?;
    let Stdin { reconcile, relay, documents, .. } =
        Stdin::read(command.invocation, &command.bridge.reconciles, &flags.all("--file"))?;
    let action = match (flags.words.as_slice(), flags.all("--file").as_slice()) {
        (["deploy"], ["-"]) if flags.is_on("--yes") => Action::Deploy(documents.ok_or_else(|| {
            Error::new("the last template step makes no documents").help("add a step such as `ytt: {}` after it")
        })?),
        (["delete"], []) if flags.is_on("--yes") => Action::Delete,
        (["inspect"], []) => Action::Inspect,
        _ => return Err(unknown_form(USAGE)),
    };
    let (server, destination) = destination(command, &flags).await?;
    let mut raw = raw_options(&flags);
    let is_guarded = raw.extract_if(.., |option| option == carrier::DEPLOY_GUARD).count() > 0;
    let (marked, new_note) = match (&action, &relay.deploy) {
        _ if command.invocation.is_privileged => (None, None),
        (Action::Deploy(_), Some(carried)) => Some(note::make(command, carried).await?).unzip(),
        (Action::Delete | Action::Inspect, _) if is_guarded => (note::read(command, &destination).await?, None),
        _ => (None, None),
    };
    let mut tenant = match marked {
        Some(tenant) => tenant,
        None => {
            let steps = vec![own_step(command, Stage::Deploy, 1, json!({}))];
            tenant_at(command, steps, &destination.target, reconcile).await?
        }
    };
    if command.invocation.is_privileged {
        tenant.directory = command.bridge.embedded.clone();
    }
    for index in 0..tenant.app.steps.len() {
        if tenant.calls(&tenant.app.steps[index], "kapp").await? {
            add_raw_options(&mut tenant.app.steps[index], &action, &raw);
        }
    }

    let report = Report::start(command.output, &server, &destination.target.name, &action);
    tenant.surroundings.destination = Some(destination.clone());
    let progress = Timed::new(&command.bridge.metrics, &report);
    let pipeline = tenant.prepare(Stage::Deploy, &progress).await?;
    // Only now, since steps that cannot run must not be left to block a delete.
    if let Some(note) = new_note {
        note.write(&destination).await?;
    }
    let mut turn = pipeline.take_turn(action, command.bridge.settle_time()).await;
    // After an error the host goes on as before, so that a passing fault does not leave the App to slow retries.
    if let (Ok(turn), Some(home), Some(reconcile)) = (&mut turn, &command.bridge.home, &tenant.reconcile) {
        match turn.waiting.take() {
            None => command.bridge.requeuer.forget(&reconcile.metadata),
            waiting => command.bridge.requeuer.follow(home.clone(), tenant.app.metadata.clone(), waiting),
        }
    }
    // kapp-controller reads the record also after a failure.
    if let (Some(path), Some(record)) = (flags.last(METADATA_FILE), report.record()) {
        command.scope.write(path, &record)?;
    }
    // Stderr must start with the prefix for as long as the deploy is in progress.
    let is_in_progress = turn.as_ref().is_ok_and(|turn| turn.unsettled.is_some());
    if !(is_in_progress || (relay.values.is_empty() && relay.overlays.is_empty())) {
        command.output.line(Stream::Stderr, "Warning: no template step takes the PackageInstall's values or overlays");
    }
    let Turn { unsettled, failures, .. } = turn?;
    let unsettled = unsettled.map(|what| Error::new(format!("{IN_PROGRESS} {what}")));
    Error::check(unsettled.into_iter().chain(failures)).map(|()| report.succeeded())
}

/// The tenant of a reconcile, if that has the app's name. Otherwise it is known only by the app's record.
async fn tenant_at<'a>(
    command: &Command<'a>,
    steps: Vec<Step>,
    target: &Target,
    reconcile: Option<Arc<Reconcile>>,
) -> Result<Tenant<'a>> {
    let name = [".app", ".pkgr"].into_iter().find_map(|suffix| target.name.strip_suffix(suffix));
    let name = name.unwrap_or(&target.name);
    let reconcile = reconcile.filter(|reconcile| [name, ""].contains(&reconcile.metadata.name.as_str()));
    let mut tenant = Tenant::new(command, steps, reconcile).await?;
    if tenant.app.metadata.name.is_empty() {
        tenant.app.metadata.name = name.into();
        tenant.app.metadata.namespace = target.record_namespace.clone();
    }
    Ok(tenant)
}

/// The API server's address, and the app there.
async fn destination(command: &Command<'_>, flags: &Flags<'_>) -> Result<(String, Destination)> {
    let name = flags.last("--app").ok_or_else(|| unknown_form(USAGE))?;
    let text = command.invocation.variable(KUBECONFIG).ok_or_else(|| {
        Error::new(format!("{KUBECONFIG} is not set")).help("outside kapp-controller and kctrl, use `pkgfn deploy`")
    })?;
    let config = pkgfn_kube::parse(text.as_bytes(), command.bridge.trust).context(KUBECONFIG)?;
    let (access, preferred) = pkgfn_kube::flatten(&config, None).context(KUBECONFIG)?;
    let flat: Value = serde_json::from_slice(&access.kubeconfig)?;
    let server = flat["clusters"][0]["cluster"]["server"].as_str().unwrap_or_default();
    // An address can have a password before an `@`.
    let server = server.rsplit_once('@').map_or(server, |(_, host)| host).to_owned();
    let namespace = flags.last("--namespace").or(preferred.as_deref()).unwrap_or("default");
    let target = Target {
        name: name.into(),
        previous_name: flags.last("--prev-app").unwrap_or_default().into(),
        record_namespace: flags.last("--app-namespace").unwrap_or(namespace).into(),
        default_namespace: namespace.into(),
    };
    Ok((server, Destination { cluster: Cluster::connect(&command.bridge.pool, access).await?, target }))
}

fn raw_options(flags: &Flags<'_>) -> Vec<String> {
    let options = flags.order.iter().filter_map(|(name, text)| match name {
        None => Some(text.to_string()),
        Some(name) => PASSED_ON.contains(name).then(|| format!("{name}={text}")),
    });
    options.collect()
}

/// Puts the command's flags before the step's own, which then override them as they would without a marker.
/// Options of the wrong shape are left for validation to report.
fn add_raw_options(step: &mut Step, action: &Action, raw: &[String]) {
    let path: &[&str] = match action {
        Action::Deploy(_) => &["rawOptions"],
        Action::Delete => &["delete", "rawOptions"],
        Action::Inspect => &["inspect", "rawOptions"],
    };
    let list = path
        .iter()
        .try_fold(&mut step.options, |value, key| (value.is_null() || value.is_object()).then(|| &mut value[key]));
    match list {
        Some(Value::Array(own)) => drop(own.splice(..0, raw.iter().map(|option| option.as_str().into()))),
        Some(none @ Value::Null) => *none = raw.into(),
        _ => {}
    }
}
