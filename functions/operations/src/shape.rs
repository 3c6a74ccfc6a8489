//! Turns the rendered resources into what the applier gets.

use pkgfn_sdk::{Document, Documents, Result};
use serde_json::{Value, json};

use crate::job::DISABLE_WAIT;
use crate::options::{Operation, Phase, RunJob};
use crate::scene::Scene;
use crate::state::{Record, Run, State, Status};
use crate::workload;

/// The documents without the Jobs' templates, with each operation's holds in force, and with its Jobs.
pub(crate) fn documents(scene: &Scene<'_>, state: &mut State) -> Result<Documents> {
    let phases = scene.options.operations.iter().flat_map(|operation| &operation.phases);
    let jobs = phases.filter_map(|phase| phase.run_job.as_ref());
    let templates: Vec<_> = jobs.clone().map(RunJob::selector).collect();
    // Under a misspelt name, the template would be applied as an ordinary Job, and run at once.
    for job in jobs.filter(|job| !job.optional) {
        job.template(scene).map_err(|error| error.help("if it is rendered only at times, set `runJob.optional`"))?;
    }
    let is_template = |document: &Document| templates.iter().any(|template| scene.matches(template, document));
    let mut documents: Documents = scene.rendered.iter().filter(|document| !is_template(document)).cloned().collect();
    for operation in &scene.options.operations {
        let Some(Record { run: Some(run), desired, .. }) = state.operations.get_mut(&operation.name) else { continue };
        if matches!(run.status, Status::Running | Status::Failed) {
            hold(scene, operation, run, &mut documents);
        } else {
            run.jobs.retain(|_, job| !job.has_expired(scene));
        }
        for (name, job) in &run.jobs {
            let is_current = run.status == Status::Running && run.phase == *name;
            // The template is rendered with the trigger's present value.
            let is_current = is_current && (job.is_in_flight() || desired.as_ref() == Some(&run.value));
            documents.push(match operation.phase(name).and_then(|phase| phase.run_job.as_ref()) {
                Some(options) if is_current => job.document(scene, options, &operation.name, &run.value)?,
                _ => job.placeholder(),
            });
        }
    }
    Ok(documents)
}

fn hold(scene: &Scene<'_>, operation: &Operation, run: &mut Run, documents: &mut Documents) {
    let picks = |phase: &Phase, document: &Document| phase.selectors().iter().any(|one| scene.matches(one, document));
    let held: Vec<_> = operation.phases.iter().filter(|phase| run.held.contains(&phase.name)).collect();
    let coming: Vec<_> = operation.phases.iter().skip_while(|phase| phase.name != run.phase).skip(1).collect();
    documents.retain(|document| !held.iter().any(|phase| phase.leave_out.is_some() && picks(phase, document)));

    let mut scaled = Vec::new();
    for document in documents.iter_mut().filter(|document| workload::is_scalable(document)) {
        let stops =
            |phases: &[&Phase]| phases.iter().any(|phase| phase.hold_at_zero.is_some() && picks(phase, document));
        let (is_held, is_next, key) = (stops(&held), stops(&coming), workload::key(scene, document));
        let replicas = if is_held {
            run.replicas.entry(key).or_insert(workload::replicas(document));
            Some(0)
        } else {
            run.replicas.get(&key).map(|before| document["spec"]["replicas"].as_u64().unwrap_or(*before))
        };
        if let Some(replicas) = replicas {
            document["spec"]["replicas"] = replicas.into();
            scaled.push(matcher(scene, document));
        } else if is_next && let Some(annotations) = document.map_mut(&["metadata", "annotations"]) {
            // A workload that needs a restore is often not ready. Waiting for it would keep the restore from starting.
            annotations.insert(DISABLE_WAIT.into(), "".into());
        }
    }
    if !scaled.is_empty() {
        // A package with an autoscaler has a rule that keeps the live size. This one comes later, and so wins.
        let rule =
            json!({"path": ["spec", "replicas"], "type": "copy", "sources": ["new"], "resourceMatchers": scaled});
        documents
            .push(Document(json!({"apiVersion": "kapp.k14s.io/v1alpha1", "kind": "Config", "rebaseRules": [rule]})));
    }
}

fn matcher(scene: &Scene<'_>, document: &Document) -> Value {
    let live = scene.query_for(document);
    json!({"kindNamespaceNameMatcher": {"kind": live.kind, "namespace": live.namespace, "name": live.name}})
}
