//! `helm template NAME CHART --namespace NS --include-crds [--kube-version V] [--api-versions CSV] [--values F]...`

use pkgfn_sdk::Result;
use serde_json::json;

use super::template::Job;
use crate::bridge::Command;
use crate::flags::{Form, unknown_form};

const FORM: Form =
    Form { valued: &["--namespace", "--kube-version", "--api-versions", "--values"], switches: &["--include-crds"] };
const USAGE: &str = "helm template NAME CHART --namespace NAMESPACE --include-crds";

pub async fn run(command: &Command<'_>) -> Result<()> {
    // A tenant chooses the name, so it is taken by its place, and is never a flag.
    let [verb, name, chart, rest @ ..] = command.invocation.arguments.as_slice() else {
        return Err(unknown_form(USAGE));
    };
    let flags = FORM.read(rest)?;
    if verb != "template" || !flags.words.is_empty() || !flags.is_on("--include-crds") {
        return Err(unknown_form(USAGE));
    }
    let mut job = Job::new(command, &[chart.as_str()])?;
    let path = command.scope.gather(&mut job.tree, chart)?;
    let mut options = json!({"name": name, "namespace": flags.last("--namespace").unwrap_or("default"), "path": path});
    if let Some(version) = flags.last("--kube-version") {
        options["kubernetesVersion"] = json!({"version": version});
    }
    let apis: Vec<_> = flags.all("--api-versions").into_iter().flat_map(|list| list.split(',')).collect();
    if !apis.is_empty() {
        options["kubernetesAPIs"] = json!({"groupVersions": apis});
    }
    job.add_values(&flags.all("--values"))?;
    job.values.extend(job.relay.take_values());
    job.answer(options).await
}
