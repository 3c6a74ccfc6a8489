//! Holds the values that a package is given against its `valuesSchema`. No error quotes a value.

mod open_api;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use pkgfn_planner::{Origin, Plan, Values};
use pkgfn_runner::Progress;
use pkgfn_sdk::{Error, Result};
use pkgfn_yaml::json::Located;
use serde_json::{Map, Value};

use crate::given::{self, Layer};
use crate::inputs::Loaded;
use crate::key_path::{KeyPath, pointer_below};

/// The schema of an app's Package, if it has one.
pub fn of(loaded: &Loaded) -> Option<&Origin> {
    loaded.package.as_ref().map(|package| &package.values_schema).filter(|schema| !schema.value().is_null())
}

/// What a check has found.
#[derive(Default)]
pub struct Findings {
    /// All that is wrong with the values.
    pub errors: Vec<Error>,
    pub warnings: Vec<String>,
}

/// Checks what a plan gives the first step that takes values. It fails if the check cannot be made.
pub async fn check(schema: &Origin, plan: &Plan, loaded: &Loaded, progress: &dyn Progress) -> Result<Findings> {
    let invalid =
        |cause: &dyn std::fmt::Display| schema.place(Error::new(format!("the valuesSchema is not valid: {cause}")));
    if !schema.value().is_object() {
        return Err(invalid(&"`openAPIv3` is not a map"));
    }
    let translated = open_api::to_json_schema(schema.value());
    let validator = jsonschema::options().build(&translated);
    let validator = validator.map_err(|error| invalid(&format_args!("at `{}`: {error}", error.instance_path())))?;

    let mut findings = Findings::default();
    let layers = layers(plan, loaded, &mut findings.warnings).await?;
    let mut documents = Vec::new();
    for layer in &layers {
        match layer.documents() {
            Ok(parsed) => documents.extend(parsed.into_iter().map(|document| (layer.file.name.as_str(), document))),
            Err(error) => findings.errors.push(error),
        }
    }
    if findings.errors.is_empty() {
        let mut values = given::merge_files(layers.iter().map(|layer| &layer.file));
        if given::first_step(plan).is_some_and(|planned| planned.step.calls("helm")) {
            drop_nulls(&mut values);
        }
        open_api::fill_defaults(schema.value(), &mut values);
        let wording = Wording { schema: &translated, values: &values, documents };
        findings.errors.extend(validator.iter_errors(&values).flat_map(|error| wording.explain(&error)));
        wording.find_misspelt(&translated, &values, "", &mut findings.warnings);
    }
    findings.errors = findings.errors.iter().map(|error| given::explain(error, &layers, progress)).collect();
    Ok(findings)
}

/// A PackageInstall's values, which pass over a cue step, and then the first step's files.
async fn layers(plan: &Plan, loaded: &Loaded, warnings: &mut Vec<String>) -> Result<Vec<Layer>> {
    let overlays: Vec<_> = plan.app.install.overlays.iter().cloned().map(Values::Secret).collect();
    let mut layers = given::layers(&overlays, plan, &loaded.environment).await?;
    // Values can come as ytt overlays. Those that only merge read as plain YAML.
    layers.retain(|Layer { file, .. }| {
        let text = pkgfn_yaml::decode(&file.data).unwrap_or_default();
        let is_harmless = |code: &str| ["data/values", "overlay/match"].iter().any(|start| code.starts_with(start));
        let is_plain = text.split("#@").skip(1).all(is_harmless) && !text.contains("#@data/values-schema");
        if given::has_data_values(&text) && !is_plain {
            warnings.push(format!("{} has ytt code, so its values are not checked", file.name));
        }
        given::has_data_values(&text) && is_plain
    });
    let files = given::first_step(plan).into_iter().flat_map(given::files).cloned().map(Values::File);
    let values: Vec<_> = plan.app.install.values.iter().cloned().chain(files).collect();
    layers.extend(given::layers(&values, plan, &loaded.environment).await?);
    for file in given::steps(plan).skip(1).flat_map(given::files) {
        warnings.push(format!("{} is for a later step, which the valuesSchema does not describe", file.name));
    }
    Ok(layers)
}

/// For helm, a null removes its key.
fn drop_nulls(values: &mut Value) {
    if let Value::Object(fields) = values {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

struct Wording<'a> {
    schema: &'a Value,
    values: &'a Value,
    /// Each with the name of its file.
    documents: Vec<(&'a str, Located)>,
}

impl Wording<'_> {
    fn explain(&self, error: &ValidationError<'_>) -> Vec<Error> {
        let (pointer, keyword) = (error.instance_path().as_str(), error.schema_path().as_str());
        let rules = self.schema.pointer(keyword.rsplit_once('/').map_or("", |(parent, _)| parent));
        let (rules, name) = (rules.unwrap_or(&Value::Null), self.name(pointer));
        let unknown = |key: &String| {
            let pointer = pointer_below(pointer, key);
            let error = Error::new(format!("unknown value {}", self.name(&pointer)));
            self.place(&pointer, error.suggest(key, keys(&rules["properties"])))
        };
        let message = match (error.kind(), self.values.pointer(pointer)) {
            (ValidationErrorKind::AdditionalProperties { unexpected }, _) => {
                return unexpected.iter().map(unknown).collect();
            }
            (ValidationErrorKind::FalseSchema, Some(Value::Object(fields)))
                if keyword.ends_with("/additionalProperties") =>
            {
                return fields.keys().map(unknown).collect();
            }
            (ValidationErrorKind::Required { property }, _) => {
                let name = self.name(&pointer_below(pointer, property.as_str().unwrap_or_default()));
                return vec![
                    self.place_if_given(pointer, Error::new(format!("{name} is required, and has no default"))),
                ];
            }
            (ValidationErrorKind::Type { .. }, Some(value)) if rules["type"].is_array() => {
                let wanted: Vec<_> = pkgfn_yaml::json::items(&rules["type"]).filter_map(Value::as_str).collect();
                format!("{name} must be of type {}, not {}", wanted.join(" or "), pkgfn_yaml::json::type_of(value))
            }
            (ValidationErrorKind::Enum { options }, _) => format!("{name} must be one of {options}"),
            _ => error.masked_with(name).to_string(),
        };
        vec![self.place(pointer, Error::new(message))]
    }

    /// Keys that the schema allows without naming them, and that come close to one that it names.
    fn find_misspelt(&self, schema: &Value, value: &Value, pointer: &str, warnings: &mut Vec<String>) {
        for (key, field) in value.as_object().into_iter().flatten() {
            let pointer = pointer_below(pointer, key);
            if let Some(property) = schema["properties"].get(key) {
                self.find_misspelt(property, field, &pointer, warnings);
            } else if schema.get("additionalProperties").is_none()
                && let Some(meant) = pkgfn_wire::did_you_mean(key, keys(&schema["properties"]))
            {
                warnings
                    .push(format!("the valuesSchema does not name {}; did you mean `{meant}`?", self.name(&pointer)));
            }
        }
    }

    fn name(&self, pointer: &str) -> String {
        if pointer.is_empty() {
            "the set of values".into()
        } else {
            format!("`{}`", KeyPath::of_pointer(pointer, self.values))
        }
    }

    fn place(&self, pointer: &str, error: Error) -> Error {
        let is_default = self.documents.iter().all(|(_, document)| document.value.pointer(pointer).is_none());
        if is_default {
            error.help("that is its default, so give it a value")
        } else {
            self.place_if_given(pointer, error)
        }
    }

    /// At the last file that sets the value.
    fn place_if_given(&self, pointer: &str, error: Error) -> Error {
        match self.documents.iter().rfind(|(_, document)| document.value.pointer(pointer).is_some()) {
            Some((file, document)) if !pointer.is_empty() => error.at(file, document.line_of(pointer)),
            _ => error,
        }
    }
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}
