//! `function.yml`: what a program cannot say about itself.

use pkgfn_inputs::ValuesSource;
use pkgfn_sdk::tree::clean_path;
use pkgfn_sdk::{Error, Result};
use pkgfn_wire::{Schema, derive_schema, yaml_error};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::krm;

/// The option that a function with `values` gets without declaring it.
pub const VALUES_FROM: &str = "valuesFrom";

/// docs/programs.md describes the fields.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub name: String,
    pub version: Option<String>,
    pub summary: String,
    pub stage: Stage,
    pub program: String,
    pub args: Vec<String>,
    pub files: Vec<String>,
    pub tools: Option<Vec<String>>,
    pub env: Vec<String>,
    pub format: Format,
    pub objects_only: bool,
    pub values: bool,
    pub reusable: bool,
    options: Map<String, Value>,
    required: Vec<String>,
    /// There is no such file, and so nothing is known of the options.
    #[serde(skip)]
    pub is_implied: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Fetch,
    #[default]
    Template,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Yaml,
    Json,
    Krm,
}

impl Manifest {
    /// Reads the file, and reports all that is wrong in it.
    pub fn parse(name: &str, text: &[u8]) -> Result<Self> {
        let documents = pkgfn_yaml::json::parse_located(text).map_err(|error| yaml_error(name, error))?;
        let [document] = documents.as_slice() else {
            return Err(Error::new("this is not one YAML document").at(name, 0));
        };
        let place = |pointer: &str, error: Error| error.at(name, document.line_of(pointer));
        let mut schema = derive_schema::<Self>();
        schema["required"] = json!(["name", "program"]);
        let checked = Schema::new(schema).with_noun("field").check(document.value.clone(), place)?;
        let manifest: Self = serde_json::from_value(checked)?;
        Error::check(manifest.faults().into_iter().map(|(pointer, error)| place(&pointer, error)))?;
        Ok(manifest)
    }

    /// For a program that has no such file. `file` is its name in its folder.
    pub fn implied(file: &str, format: Format) -> Self {
        let stem = file.split('.').find(|part| !part.is_empty()).unwrap_or_default().to_ascii_lowercase();
        let words: Vec<_> = stem.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        Self {
            name: if words.is_empty() { "program".into() } else { words.join("-") },
            program: format!("./{file}"),
            format,
            values: format != Format::Krm,
            is_implied: true,
            ..Self::default()
        }
    }

    /// The program's path in the function's folder, unless it is one of the system's.
    pub fn own_program(&self) -> Option<&str> {
        self.program.strip_prefix("./")
    }

    /// The JSON Schema of a step's options.
    pub fn options_schema(&self) -> Value {
        if self.format == Format::Krm {
            return derive_schema::<krm::Options>();
        }
        let mut properties = self.options.clone();
        if self.values {
            let mut sources = derive_schema::<Vec<ValuesSource>>();
            sources["description"] = "Sources of values. A later one overrides an earlier one.".into();
            properties.insert(VALUES_FROM.into(), sources);
        }
        let mut schema = json!({"type": "object", "properties": properties, "additionalProperties": self.is_implied});
        if !self.required.is_empty() {
            schema["required"] = json!(self.required);
        }
        schema
    }

    /// What the file's schema cannot refuse, each with its JSON pointer.
    fn faults(&self) -> Vec<(String, Error)> {
        let mut faults = Vec::new();
        let mut refuse = |field: &str, error| faults.push((format!("/{field}"), error));
        let paths = self.files.iter().map(|path| ("files", path.as_str()));
        for (field, path) in paths.chain(self.own_program().map(|path| ("program", path))) {
            if path.starts_with('/') || !clean_path(path).is_ok_and(|path| !path.is_empty()) {
                refuse(field, Error::new(format!("`{path}` is not within the function's folder")));
            }
        }
        let tools = self.tools.iter().flatten().map(|tool| ("tools", tool));
        for (field, name) in tools.chain(self.own_program().is_none().then_some(("program", &self.program))) {
            if name.is_empty() || name.contains('/') && (field == "tools" || !name.starts_with('/')) {
                let help = "name a program on PATH; the function's own `program` starts with `./`";
                refuse(field, Error::new(format!("`{name}` is not a program's name")).help(help));
            }
        }
        for name in self.env.iter().filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
            refuse(
                "env",
                Error::new("`env` takes only the names of variables").help(format_args!(
                    "set `{}` where the server runs, or with --env at the release",
                    name.split('=').next().unwrap_or_default()
                )),
            );
        }
        let is_krm = self.format == Format::Krm;
        let of_template = [("format", self.format != Format::Yaml), ("objectsOnly", self.objects_only)];
        for (field, is_set) in of_template.into_iter().chain([("values", self.values), ("reusable", self.reusable)]) {
            if is_set && self.stage == Stage::Fetch {
                refuse(field, Error::new(format!("`{field}` is only for a template function")));
            }
        }
        for (field, is_set) in [("values", self.values), ("options", !self.options.is_empty())] {
            if is_set && is_krm {
                refuse(field, Error::new(format!("a KRM function takes a `functionConfig`, and no `{field}`")));
            }
        }
        if self.values && self.options.contains_key(VALUES_FROM) {
            refuse("options/valuesFrom", Error::new("a function with `values` has this option already"));
        }
        for name in self.required.iter().filter(|name| !self.options.contains_key(*name)) {
            let error = Error::new(format!("the required option `{name}` is not among `options`"));
            refuse("required", error.suggest(name, self.options.keys().map(String::as_str)));
        }
        for (name, schema) in &self.options {
            let compiled = match schema.is_object() {
                true => Schema::new(schema.clone()).compile(),
                false => Err(Error::new("this is not a JSON Schema").help("write one such as `{type: string}`")),
            };
            if let Err(error) = compiled {
                refuse(&format!("options/{name}"), error.context(format_args!("option `{name}`")));
            }
        }
        faults
    }
}
