//! What is decided about one step.

use std::mem;
use std::time::Duration;

use pkgfn_sdk::proto::deployment::Position;
use pkgfn_sdk::{Error, Result, Stage, ValuesFile, capability};
use pkgfn_wire::{Description, Needs, Schema};
use serde_json::Value;

use crate::install::Values;
use crate::step::Step;

/// A step, and all that it gets.
#[derive(Clone, Debug)]
pub struct PlannedStep {
    /// The step as written, with what a PackageInstall adds to its options.
    pub step: Step,
    /// Its options as the function gets them: valid, and with defaults.
    pub options: Value,
    /// The Secrets, ConfigMaps and cluster facts that they ask for.
    pub inputs: Needs,
    /// The values that it gets beside its options. A later one wins.
    pub values: Vec<Values>,
    /// How long one call may take.
    pub timeout: Duration,
    /// For a fetch step: where its files go.
    pub folder: String,
    /// For a template step: what it does with the previous one's documents.
    pub reads: Reads,
    /// For a template step: it decrypts files, so the App means no ciphertext to be deployed.
    pub decrypts: bool,
    /// For a deploy step: where it stands to the applier.
    pub position: Position,
    /// For a deploy step: what its state is saved under.
    pub state_key: String,
    capabilities: Vec<String>,
}

/// How a template step takes the documents of the one before.
#[derive(Clone, Copy, Debug)]
pub enum Reads {
    /// As documents. If it leaves some out, it means to.
    Documents,
    /// As values.
    Values,
    /// Not at all.
    Nothing {
        /// Its `paths` could name them.
        could: bool,
    },
}

impl PlannedStep {
    pub(crate) fn new(step: Step, function: &Description, consumers: Vec<Values>) -> Result<Self> {
        let options = check_step(&step, function).map_err(|error| error.context(&step))?;
        let mut planned = Self {
            inputs: function.schema.needs(&options),
            options,
            values: Vec::new(),
            timeout: step.timeout.unwrap_or(match step.stage {
                Stage::Fetch => Duration::from_mins(10),
                Stage::Template => Duration::from_mins(5),
                // The applier has shorter limits of its own, and explains them better.
                Stage::Deploy | Stage::Unspecified => Duration::from_hours(1),
            }),
            folder: String::new(),
            reads: reads(&step, function),
            decrypts: step.is_built_in("sops", function),
            position: Position::default(),
            state_key: String::new(),
            capabilities: function.capabilities.clone(),
            step,
        };
        mem::take(&mut planned.step.values).into_iter().try_for_each(|file| planned.add_values(file))?;
        planned.values.extend(consumers);
        Ok(planned)
    }

    pub(crate) fn add_values(&mut self, file: ValuesFile) -> Result<()> {
        if !self.can(capability::VALUES) {
            return Err(Error::new(format!("{} takes no values, so {} is unused", self.step, file.name)));
        }
        self.values.push(Values::File(file));
        Ok(())
    }

    /// Whether the step's function declares a capability.
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|own| own == capability)
    }
}

/// Holds a step against its function's description, and returns the options as the function gets them.
pub fn check_step(step: &Step, function: &Description) -> Result<Value> {
    if !function.stages.contains(&step.stage) {
        let stages: Vec<_> = function.stages.iter().map(Stage::to_string).collect();
        let error = Error::new(format!("`{}` is not a {} function", step.function, step.stage));
        return Err(step.origin.parent().place(error.help(format_args!("use it under: {}", stages.join(", ")))));
    }
    check_options(step, &function.schema)
}

pub(crate) fn check_options(step: &Step, schema: &Schema) -> Result<Value> {
    schema.check(step.options.clone(), |pointer, error| step.origin.join(pointer).place(error))
}

/// Any function other than a built-in is handed the documents.
fn reads(step: &Step, function: &Description) -> Reads {
    let list = |name: &str| step.options[name].as_array().map_or(&[][..], Vec::as_slice);
    let is_values = list("valuesFrom").iter().any(|source| source["path"] == "-");
    match function.name.as_str() {
        "ytt" | "kbld" if list("paths").is_empty() || list("paths").contains(&"-".into()) => Reads::Documents,
        "ytt" | "helm" | "cue" if is_values => Reads::Values,
        "ytt" | "kbld" => Reads::Nothing { could: true },
        "helm" | "cue" => Reads::Nothing { could: false },
        _ => Reads::Documents,
    }
}
