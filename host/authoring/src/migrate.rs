//! `pkgfn migrate`: from kapp-controller's own step fields to function steps, by editing the text.

mod layout;
mod rewrite;

use std::collections::BTreeMap;
use std::path::Path;

use layout::Layout;
use pkgfn_planner::compile::{decompile, specs};
use pkgfn_planner::kapp_controller::fields::FIELDS;
use pkgfn_sdk::{Error, Result, Stage};
use pkgfn_wire::yaml_error;
use rewrite::Target;
use serde_json::{Value, json};

/// kctrl writes these again at each `init` and `release`, and all that is in the folder.
const KCTRL_NAMES: [&str; 4] = ["package-build.yml", "package-resources.yml", "app-build.yml", "carvel-artifacts"];

const KCTRL_NOTE: &str = "left alone: kctrl owns this file, and would erase function steps from it. Keep them in a \
                          copy named NAME.source.yml, and write this one with `pkgfn compile`";
const OVERLAY_NOTE: &str = "left alone: it has ytt overlays, which may match steps by their old fields";
const TEMPLATE_NOTE: &str = "this is a ytt template: pass what it makes through `pkgfn compile`";
const COMPILED_NOTE: &str = "a document is left alone: it is compiled, so change its source";

/// One file, migrated.
pub struct Migration {
    /// Its new text.
    pub text: String,
    /// How many steps have changed.
    pub steps: usize,
    /// Whether it holds an App or a Package.
    pub has_specs: bool,
    /// What was left alone and why, and what to mind.
    pub notes: Vec<&'static str>,
}

/// Migrates the Apps and Packages in a file. Every other line stays as it is.
pub fn migrate(path: &Path, content: &[u8]) -> Result<Migration> {
    let name = path.display();
    let whole = str::from_utf8(content).map_err(|_| Error::new("the file is not UTF-8").at(&name, 0))?;
    let text = &*encoding_rs::UTF_8.decode(content).0;
    let mut documents = maps(text).map_err(|error| yaml_error(&name, error))?;
    let has_specs = documents.iter().any(|document| !specs(document).is_empty());
    let mut migration = Migration { text: whole.into(), steps: 0, has_specs, notes: Vec::new() };

    let mut targets = BTreeMap::new();
    for (index, document) in documents.iter_mut().enumerate() {
        if decompile(document).is_ok_and(|source| source == *document) {
            targets.extend(convert(document).into_iter().map(|(pointer, target)| ((index, pointer), target)));
        } else if migration.notes.is_empty() {
            migration.notes.push(COMPILED_NOTE);
        }
    }
    if targets.is_empty() {
        return Ok(migration);
    }
    let layout = Layout::read(text).map_err(|error| error.at(&name, 0))?;
    let is_kctrls = belongs_to_kctrl(path, &documents);
    if is_kctrls || layout.has_overlays {
        migration.notes.push(if is_kctrls { KCTRL_NOTE } else { OVERLAY_NOTE });
        return Ok(migration);
    }

    let entries = layout.entries.iter().filter_map(|entry| Some((entry, *targets.get(&entry.place)?)));
    let entries: Vec<_> = entries.collect();
    let rewritten = rewrite::apply(text, &entries);
    if maps(&rewritten).ok() != Some(documents) {
        let error = Error::new("the steps cannot be rewritten without changing something else").at(&name, 0);
        return Err(error.help("write out the YAML anchors and merge keys that they use, or migrate them by hand"));
    }
    migration.text = format!("{}{rewritten}", &whole[..whole.len() - text.len()]);
    migration.steps = targets.len();
    migration.notes.extend(layout.is_template.then_some(TEMPLATE_NOTE));
    Ok(migration)
}

/// kctrl's kinds count under any name but the one that marks an author's own copy.
fn belongs_to_kctrl(path: &Path, documents: &[Value]) -> bool {
    let is_build =
        |document: &Value| document["apiVersion"].as_str().is_some_and(|it| it.starts_with("kctrl.carvel.dev/"));
    path.iter().any(|part| KCTRL_NAMES.iter().any(|owned| part == *owned))
        || (documents.iter().any(is_build) && !path.to_string_lossy().ends_with(".source.yml"))
}

/// The documents that are maps, which is how [`Layout`] counts them.
fn maps(text: &str) -> Result<Vec<Value>, pkgfn_yaml::Error> {
    Ok(pkgfn_yaml::json::parse_all(text.as_bytes())?.into_iter().filter(Value::is_object).collect())
}

/// Migrates a document's data, and returns the pointer to each old field.
fn convert(document: &mut Value) -> Vec<(String, Target)> {
    let mut converted = Vec::new();
    for spec in specs(document) {
        for stage in [Stage::Fetch, Stage::Template, Stage::Deploy] {
            let steps = document.pointer_mut(&format!("{spec}/{stage}")).and_then(Value::as_array_mut);
            for (index, step) in steps.into_iter().flatten().enumerate() {
                let found = convert_step(stage, step);
                converted.extend(found.map(|(field, target)| (format!("{spec}/{stage}/{index}/{field}"), target)));
            }
        }
    }
    converted
}

/// A step that is not exactly one old field with options stays, since no function step says the same.
fn convert_step(stage: Stage, step: &mut Value) -> Option<(&'static str, Target)> {
    let (_, field, function) = FIELDS.into_iter().find(|(own, field, _)| *own == stage && step[field].is_object())?;
    let keeps_field = stage == Stage::Fetch;
    let fields = step.as_object_mut()?;
    if fields.keys().any(|key| key != field && !(keeps_field && key == "path")) {
        return None;
    }
    let written = fields.shift_remove(field)?;
    let options = if keeps_field { json!({field: written}) } else { written };
    fields.insert("function".into(), json!({"ref": function, "options": options}));
    Some((field, Target { function, keeps_field }))
}
