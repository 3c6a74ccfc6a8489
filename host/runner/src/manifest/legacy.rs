//! kapp-controller's own step fields and PackageInstall annotations, in terms of the built-in functions.
//! No other part of the runner names a function.

pub mod carrier;
mod inputs;
pub(super) mod plain;

use std::collections::BTreeMap;

pub(crate) use inputs::{DECRYPTS, Reads, holds_values, own_values, reads};
use pkgfn_sdk::Stage;
use serde_json::{Map, Value, json};

use crate::{App, FunctionRef, Origin, Step};

/// Each field, with its stage and its function. A fetch field keeps its name inside the options.
pub const FIELDS: [(Stage, &str, &str); 12] = [
    (Stage::Fetch, "git", "vendir"),
    (Stage::Fetch, "helmChart", "vendir"),
    (Stage::Fetch, "http", "vendir"),
    (Stage::Fetch, "image", "vendir"),
    (Stage::Fetch, "imgpkgBundle", "vendir"),
    (Stage::Fetch, "inline", "vendir"),
    (Stage::Template, "cue", "cue"),
    (Stage::Template, "helmTemplate", "helm"),
    (Stage::Template, "kbld", "kbld"),
    (Stage::Template, "sops", "sops"),
    (Stage::Template, "ytt", "ytt"),
    (Stage::Deploy, "kapp", "kapp"),
];

const ANNOTATION_PREFIX: &str = "ext.packaging.carvel.dev/";

/// The fields of one stage.
pub fn fields(stage: Stage) -> impl Iterator<Item = &'static str> + Clone {
    FIELDS.iter().filter(move |(own, ..)| *own == stage).map(|(_, field, _)| *field)
}

/// The function step that a field, written at `origin`, stands for.
pub(super) fn step(stage: Stage, number: usize, field: &str, origin: Origin) -> Step {
    let function = FIELDS.iter().find(|(own, name, _)| *own == stage && *name == field).map_or(field, |found| found.2);
    let written = if origin.value().is_null() { json!({}) } else { origin.value().clone() };
    let (options, origin) = match stage {
        Stage::Fetch => (json!({ field: written }), origin.parent()),
        _ => (written, origin),
    };
    Step { origin, ..Step::new(stage, number, FunctionRef::Name(function.into()), options) }
}

/// Whether a step that takes values gets a PackageInstall's. kapp-controller passes over cue.
pub fn gets_install_values(step: &Step) -> bool {
    !step.calls("cue")
}

/// Applies a PackageInstall's `ext.packaging.carvel.dev/` annotations to its App, as kapp-controller does.
pub(super) fn apply_annotations(app: &mut App, annotations: &BTreeMap<String, String>) {
    let first = |function: &str| app.steps.iter().position(|step| step.calls(function));
    let (helm, ytt) = (first("helm"), first("ytt"));
    for (index, step) in app.steps.iter_mut().enumerate() {
        if step.stage == Stage::Fetch || Some(index) == helm {
            annotate_step(step, annotations);
        }
    }
    let mut secrets = all(annotations, "ytt-paths-from-secret-name");
    let is_first = ytt.is_some_and(|ytt| helm.is_none_or(|helm| ytt < helm));
    if is_first && one(annotations, "ytt-data-values-overlays").is_some() {
        secrets.append(&mut app.values_secrets);
    }
    add_overlays(app, secrets);
}

/// Applies the annotations for a fetch step or for the first helm step. kapp-controller cannot, if it is in a marker.
pub fn annotate_step(step: &mut Step, annotations: &BTreeMap<String, String>) {
    if step.calls("vendir") {
        if let Some(secret) = one(annotations, &format!("fetch-{}-secret-name", step.number.saturating_sub(1))) {
            set_fetch_secret(&mut step.options, secret);
        }
    } else if step.calls("helm") {
        for (annotation, field) in [("helm-template-name", "name"), ("helm-template-namespace", "namespace")] {
            if let (Some(value), Some(options)) = (one(annotations, annotation), step.options.as_object_mut()) {
                options.insert(field.into(), value.as_str().into());
            }
        }
        add_secrets(&mut step.options, &["valuesFrom"], all(annotations, "helm-template-values-from-secret-name"));
    }
}

/// Gives the Secrets of a consumer's overlays to the first ytt step.
pub(super) fn add_overlays(app: &mut App, secrets: Vec<String>) {
    if let Some(step) = app.steps.iter_mut().find(|step| step.calls("ytt")) {
        add_inline_secrets(step, secrets);
    }
}

/// Adds the keys of some Secrets to a ytt step's files.
pub fn add_inline_secrets(step: &mut Step, secrets: Vec<String>) {
    add_secrets(&mut step.options, &["inline", "pathsFrom"], secrets);
}

fn one<'a>(annotations: &'a BTreeMap<String, String>, name: &str) -> Option<&'a String> {
    annotations.get(&format!("{ANNOTATION_PREFIX}{name}"))
}

/// `NAME`, `NAME.0`, `NAME.1` and so on; the map has them in the order of their suffixes.
fn all(annotations: &BTreeMap<String, String>, name: &str) -> Vec<String> {
    let name = format!("{ANNOTATION_PREFIX}{name}");
    let matches = |key: &str| key.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    annotations.iter().filter(|(key, _)| matches(key)).map(|(_, secret)| secret.clone()).collect()
}

fn set_fetch_secret(options: &mut Value, secret: &str) {
    for source in ["/git", "/helmChart/repository", "/http", "/image", "/imgpkgBundle", "/githubRelease"] {
        if let Some(Value::Object(source)) = options.pointer_mut(source) {
            source.insert("secretRef".into(), json!({"name": secret}));
        }
    }
}

/// Appends a `secretRef` for each Secret to a list. Options of the wrong shape are left for validation to report.
fn add_secrets(options: &mut Value, path: &[&str], secrets: Vec<String>) {
    if secrets.is_empty() {
        return;
    }
    let list = path.iter().try_fold(options, |value, key| {
        if value.is_null() {
            *value = Map::new().into();
        }
        Some(value.as_object_mut()?.entry(*key).or_insert(Value::Null))
    });
    let added = secrets.into_iter().map(|name| json!({"secretRef": {"name": name}}));
    match list {
        Some(Value::Array(list)) => list.extend(added),
        Some(list @ Value::Null) => *list = added.collect(),
        _ => {}
    }
}
