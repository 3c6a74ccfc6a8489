//! One JSON Schema for the manifests that pkgfn reads, so that an editor can complete and check steps.

use std::collections::BTreeMap;

use pkgfn_planner::kapp_controller::fields::FIELDS;
use pkgfn_planner::schema::{AppSpec, FunctionStep, InstallSpec, Manifest, PackageFunctionSpec, PackageSpec};
use pkgfn_sdk::Stage;
use pkgfn_wire::derive_schema;
use serde_json::{Map, Value, json};

const STAGES: [Stage; 3] = [Stage::Fetch, Stage::Template, Stage::Deploy];

/// The schema, given the options schemas of the functions by their names. Objects of other kinds pass.
pub fn editor_schema(functions: &BTreeMap<String, Value>) -> Value {
    let mut definitions = Map::new();
    for stage in STAGES {
        definitions.insert(format!("{stage}Step"), step(stage, functions));
    }
    definitions.insert("function".into(), function_step(functions));
    for (name, schema) in functions {
        let mut schema = schema.clone();
        rebase(&mut schema, &options_pointer(name));
        definitions.insert(format!("options.{name}"), schema);
    }
    let kinds = [
        ("App", "kappctrl.k14s.io", with_steps(derive_schema::<Manifest<AppSpec>>(), &["spec"])),
        (
            "Package",
            "data.packaging.carvel.dev",
            with_steps(derive_schema::<Manifest<PackageSpec>>(), &["spec", "template", "spec"]),
        ),
        ("PackageInstall", "packaging.carvel.dev", derive_schema::<Manifest<InstallSpec>>()),
        ("PackageFunction", "data.packaging.carvel.dev", derive_schema::<Manifest<PackageFunctionSpec>>()),
    ];
    let kinds = kinds.map(|(kind, group, schema)| {
        let is_kind = json!({"kind": {"const": kind}, "apiVersion": {"pattern": format!("^{group}/")}});
        json!({"if": {"required": ["apiVersion", "kind"], "properties": is_kind}, "then": schema})
    });
    json!({
        // The draft that editors know best.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "pkgfn manifests",
        "type": "object",
        "allOf": kinds,
        "definitions": definitions,
    })
}

fn options_pointer(function: &str) -> String {
    format!("#/definitions/options.{}", function.replace('~', "~0").replace('/', "~1"))
}

/// Mends the references of a schema that is no longer the root.
fn rebase(schema: &mut Value, root: &str) {
    match schema {
        Value::Object(fields) => {
            for (key, value) in fields {
                match value.as_str().and_then(|text| text.strip_prefix('#')) {
                    Some(pointer) if key == "$ref" => *value = format!("{root}{pointer}").into(),
                    _ => rebase(value, root),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rebase(item, root)),
        _ => {}
    }
}

fn with_steps(mut manifest: Value, path: &[&str]) -> Value {
    let spec = path.iter().fold(&mut manifest, |schema, key| &mut schema["properties"][key]);
    for stage in STAGES {
        spec["properties"][stage.to_string()]["items"] = json!({"$ref": format!("#/definitions/{stage}Step")});
    }
    manifest
}

fn step(stage: Stage, functions: &BTreeMap<String, Value>) -> Value {
    let mut fields = json!({"function": {"$ref": "#/definitions/function"}});
    for (_, field, function) in FIELDS.iter().filter(|(own, ..)| *own == stage) {
        let below = if stage == Stage::Fetch { format!("/properties/{field}") } else { String::new() };
        fields[field] = match functions.get(*function).and_then(|schema| schema.pointer(&below)) {
            Some(_) => json!({"$ref": options_pointer(function) + &below}),
            None => json!({"type": "object"}),
        };
    }
    if stage == Stage::Fetch {
        fields["path"] = json!({"type": "string", "description": "The folder for this step's files."});
    }
    json!({"type": "object", "additionalProperties": false, "minProperties": 1, "properties": fields})
}

fn function_step(functions: &BTreeMap<String, Value>) -> Value {
    let mut schema = derive_schema::<FunctionStep>();
    schema["properties"]["ref"]["examples"] = functions.keys().cloned().collect();
    schema["oneOf"] = json!([{"required": ["ref"]}, {"required": ["image"]}]);
    let options = functions.keys().map(|name| {
        json!({
            "if": {"required": ["ref"], "properties": {"ref": {"const": name}}},
            "then": {"properties": {"options": {"$ref": options_pointer(name)}}},
        })
    });
    if !functions.is_empty() {
        schema["allOf"] = options.collect();
    }
    schema
}
