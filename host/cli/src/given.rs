//! The values that a package's user gives it: a PackageInstall's, and those of the command line or of a test case.

use pkgfn_inputs::values_in_reference;
use pkgfn_planner::{Plan, PlannedStep, Values};
use pkgfn_runner::{Environment, Progress, Source, is_odd_space};
use pkgfn_sdk::proto::reference::Kind;
use pkgfn_sdk::{Error, Result, Stage, ValuesFile, capability};
use pkgfn_wire::yaml_error;
use pkgfn_yaml::json::{Located, parse_all, parse_located};
use serde_json::{Map, Value};

/// One file of values. Later ones override earlier ones.
pub struct Layer {
    pub file: ValuesFile,
    pub is_secret: bool,
}

impl Layer {
    /// Its documents, each of which is a map.
    pub fn documents(&self) -> Result<Vec<Located>> {
        let ValuesFile { name, data } = &self.file;
        // ytt and helm let the later of two equal keys win.
        let parsed = parse_located(data).or_else(|_| Ok(parse_all(data)?.into_iter().map(Located::from).collect()));
        let documents: Vec<Located> = parsed.map_err(|error| yaml_error(name, error))?;
        match documents.iter().find(|document| !document.value.is_object()) {
            Some(other) => Err(Error::new("values must be a map of `key: value`").at(name, other.line_of(""))),
            None => Ok(documents),
        }
    }
}

/// Has an error about these files name a bad paste, and gives `progress` the lines at fault, as a step's error would.
pub fn explain(error: &Error, layers: &[Layer], progress: &dyn Progress) -> Error {
    let mut problems = error.problems().to_vec();
    for problem in &mut problems {
        let Some(Layer { file, is_secret }) = layers.iter().rfind(|it| it.file.name == problem.file) else { continue };
        let source = Source::of_values(&file.name, &file.data, *is_secret);
        source.iter().for_each(|source| source.blame_paste(problem));
        progress.source_line(problem, source.and_then(|source| source.line(problem.line, progress.audience())));
    }
    Error::from_problems(problems)
}

/// The steps that take values. The first gets all that name no step.
pub fn steps(plan: &Plan) -> impl Iterator<Item = &PlannedStep> {
    plan.steps.iter().filter(|planned| planned.step.stage == Stage::Template && planned.can(capability::VALUES))
}

pub fn first_step(plan: &Plan) -> Option<&PlannedStep> {
    steps(plan).next()
}

/// Gives a file to a step, unless it sets nothing. So a file of comments suits any package, and cue gets no `null`.
pub fn add(plan: &mut Plan, step: Option<usize>, file: ValuesFile, progress: &dyn Progress) -> Result<()> {
    match parse_all(&file.data) {
        Ok(documents) if documents.is_empty() => return Ok(()),
        Ok(documents) => check_paste(&file, &documents, progress)?,
        // It is the step that knows the formats, and reports this.
        Err(_) => {}
    }
    plan.add_values(step, file)
}

/// Refuses a no-break space that stands for one of YAML's own. It often parses, as another key or as a string.
fn check_paste(file: &ValuesFile, documents: &[Value], progress: &dyn Progress) -> Result<()> {
    fn has_text(value: &Value, is_it: &dyn Fn(&str) -> bool) -> bool {
        match value {
            Value::Object(fields) => fields.iter().any(|(key, field)| is_it(key) || has_text(field, is_it)),
            Value::Array(items) => items.iter().any(|item| has_text(item, is_it)),
            // A line of a `|` text is meant as it is.
            Value::String(text) => !text.contains('\n') && is_it(text),
            _ => false,
        }
    }
    let text = pkgfn_yaml::decode(&file.data).unwrap_or_default();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim_start_matches(' ').trim_start_matches("- ");
        let Some((at, space)) = line.char_indices().find(|(_, letter)| is_odd_space(*letter)) else { continue };
        let (before, start) = (&line[..at], &line[..at + space.len_utf8()]);
        let is_structure = ["", "-"].contains(&before) || before.ends_with(':') && !before.contains(' ');
        let is_line =
            |text: &str| text.starts_with(start) && (line.starts_with(text) || text.starts_with(line.trim_end()));
        if is_structure && documents.iter().any(|document| has_text(document, &is_line)) {
            let error = Error::new(format!(
                "the line has a no-break space (U+{:04X}) where YAML needs a plain one",
                u32::from(space)
            ));
            let error =
                error.at(&file.name, number).help("type a plain space, or put the text in quotes if it is meant");
            let source = Source::of_values(&file.name, &file.data, false);
            let line = source.and_then(|source| source.line(u32::try_from(number).ok()?, progress.audience()));
            error.problems().iter().for_each(|problem| progress.source_line(problem, line.clone()));
            return Err(error);
        }
    }
    Ok(())
}

/// The files that a step was given, without a PackageInstall's Secrets.
pub fn files(planned: &PlannedStep) -> impl Iterator<Item = &ValuesFile> {
    planned.values.iter().filter_map(|values| if let Values::File(file) = values { Some(file) } else { None })
}

/// Reads a PackageInstall's Secrets too.
pub async fn layers(values: &[Values], plan: &Plan, environment: &Environment) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    for values in values {
        match values {
            Values::File(file) => layers.push(Layer { file: file.clone(), is_secret: false }),
            Values::Secret(name) => {
                let secret = environment.reference(Kind::Secret, &plan.app.metadata.namespace, name).await?;
                plan.app.install.check_keys(&secret)?;
                layers.extend(values_in_reference(&secret).into_iter().map(|file| Layer { file, is_secret: true }));
            }
        }
    }
    Ok(layers)
}

/// Passes over what is not a map in YAML, which the step that gets it reports.
pub fn merge_files<'a>(files: impl Iterator<Item = &'a ValuesFile>) -> Value {
    let mut merged = Map::new().into();
    let documents = files.flat_map(|file| parse_all(&file.data).unwrap_or_default());
    documents.filter(Value::is_object).for_each(|document| merge(&mut merged, document));
    merged
}

/// Maps merge, and all else replaces.
fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            later.into_iter().for_each(|(key, value)| merge(earlier.entry(key).or_insert(Value::Null), value));
        }
        (earlier, later) => *earlier = later,
    }
}

/// Whether a file has ytt's data values, or their schema.
pub fn has_data_values(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("#@data/values"))
}
