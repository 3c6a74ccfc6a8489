//! Runs one case.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use pkgfn_planner::{Stages, Step};
use pkgfn_redact::secret_data;
use pkgfn_runner::{Audience, Pipeline, Progress, Rendering, Update};
use pkgfn_sdk::proto::Problem;
use pkgfn_sdk::{Bytes, Document, Documents, Error, Event, Result, Stage, Tree};
use serde_json::Value;

use super::case::Case;
use super::mask::Mask;
use super::snapshot;
use crate::arguments::PackageArguments;
use crate::inputs::{self, Inputs, Loaded, Purpose};
use crate::terminal::Terminal;
use crate::{diagnosis, given, render, values_schema};

/// One app and its files, which cases share.
pub struct Fetched<'a> {
    inputs: Inputs<'a>,
    tree: Tree,
    /// What the fetch stage has seen of Secrets.
    secrets: Vec<Bytes>,
}

impl<'a> Fetched<'a> {
    pub async fn new(arguments: &'a PackageArguments) -> Result<Self> {
        let log = Log::new(Terminal::local().audience());
        let fetch = async {
            let inputs = Inputs::load(arguments, Purpose::Offline).await?;
            let [loaded] = inputs.apps.as_slice() else {
                let error = Error::new(format!("a case is for one app, and the files have {}", inputs.apps.len()));
                return Err(error.help("choose one with `app: NAME` in the case"));
            };
            let (tree, secrets) = inputs.fetch_alone(loaded, &log).await?;
            Ok(Self { inputs, tree, secrets })
        };
        fetch.await.map_err(|error: Error| diagnosis::of(&error, &log.terminal, &arguments.files).quoted)
    }

    fn loaded(&self) -> &Loaded {
        &self.inputs.apps[0]
    }
}

/// A case that holds.
pub struct Passed {
    pub has_written: bool,
    pub notes: Vec<String>,
}

/// What a package has made of a case's values.
struct Outcome {
    /// The error is the valuesSchema's and the templates'. Any other fault is no outcome, so no case can expect it.
    documents: Result<Documents>,
    /// The data of the Secrets that reached a step.
    secrets: Vec<Bytes>,
    warnings: Vec<String>,
}

pub async fn run(case: &Case, fetched: &Fetched<'_>, update: bool) -> Result<Passed> {
    // An expected error must read the same in CI as on a terminal, so no step hides the case's values.
    let log = Log::new(Audience::Author);
    let outside = || case.values.iter().filter(|file| !case.holds(Path::new(&file.name))).map(|file| file.data.clone());
    let is_watched = Terminal::local().audience() == Audience::Author;
    let explain = |error: Error| {
        let diagnosis = diagnosis::of(&error, &log.terminal, &case.setting.files);
        let has_hidden_values = !is_watched && outside().next().is_some();
        let mut problems = if has_hidden_values { diagnosis.plain } else { diagnosis.quoted }.problems().to_vec();
        problems.extend(
            log.lines.lock().iter().map(|line| Problem { message: format!("log: {line}"), ..Problem::default() }),
        );
        let mask = Mask::new(outside().filter(|_| has_hidden_values));
        for Problem { message, help, .. } in &mut problems {
            (*message, *help) = (mask.text(message), mask.text(help));
        }
        Error::from_problems(problems)
    };
    let Outcome { documents, secrets, warnings } = render(case, fetched, &log).await.map_err(explain)?;
    let mut passed = Passed { has_written: false, notes: warnings.iter().map(|it| format!("warning: {it}")).collect() };
    let documents = match (documents, &case.error) {
        (Ok(documents), None) => documents,
        (Ok(_), Some(part)) => return Err(Error::new(format!("it rendered, and should fail with `{part}`"))),
        (Err(error), None) => return Err(explain(error)),
        (Err(error), Some(part)) if error.problems().iter().any(|it| it.message.contains(part.trim())) => {
            return Ok(passed);
        }
        (Err(error), Some(part)) => {
            let lacks = Error::new(format!("the error should have `{part}`, and is:"));
            return Error::check([lacks, explain(error)]).map(|()| passed);
        }
    };

    let own = own_secrets(case)?;
    let mut hidden: Vec<_> = secrets.into_iter().filter(|data| !own.contains(data)).collect();
    if outside().next().is_some() {
        // A password in a file of values is a Secret's data once a step has rendered it into one.
        hidden.extend(documents.iter().flat_map(|document| secret_data(document)).map(Bytes::from));
    }
    let mask = Mask::new(hidden);
    let objects = documents.into_iter().flat_map(Document::into_items);
    let objects: Vec<_> = objects.map(|object| (object.clone(), mask.document(&object))).collect();
    let mut errors: Vec<_> = case.objects.iter().flat_map(|expected| expected.judge(&objects)).collect();
    let masked: Vec<_> = objects.into_iter().map(|(_, masked)| masked).collect();
    if let Some(path) = &case.snapshot
        && let Err(difference) = snapshot::compare(path, &masked)
    {
        if update && errors.is_empty() {
            snapshot::write(path, masked)?;
            passed.has_written = true;
            passed.notes.push(format!("wrote {}", path.display()));
        } else {
            errors.push(difference);
        }
    }
    Error::check(errors).map(|()| passed)
}

async fn render(case: &Case, fetched: &Fetched<'_>, log: &Log) -> Result<Outcome> {
    let loaded = fetched.loaded();
    let stages = Stages { run: vec![Stage::Template], check: vec![Stage::Deploy] };
    let (mut plan, functions) = fetched.inputs.plan(&loaded.app, &stages).await?;
    case.values.iter().try_for_each(|file| given::add(&mut plan, None, file.clone(), log))?;
    let findings = match values_schema::of(loaded) {
        Some(schema) => values_schema::check(schema, &plan, loaded, log).await?,
        None => values_schema::Findings::default(),
    };
    let mut environment = loaded.environment.clone();
    environment.secrets.clone_from(&fetched.secrets);
    for path in &case.observed {
        let objects = environment.observed.get_or_insert_default();
        for file in inputs::files_under(path)? {
            objects.extend(render::observed(&file)?.into_iter().map(as_stored));
        }
    }
    let pipeline = Pipeline::new(plan, &functions, &environment, log).await?;
    let rendering = pipeline.template(Rendering { tree: fetched.tree.clone(), yaml: None }, None).await;
    let yaml = rendering.and_then(|rendering| render::documents(&pipeline, rendering));
    let documents = yaml.and_then(|yaml| Documents::parse("the output", &yaml));
    let errors = findings.errors.into_iter().map(|error| error.context("valuesSchema"));
    let documents = Error::check(errors.chain(documents.as_ref().err().cloned())).and(documents);
    Ok(Outcome { documents, secrets: pipeline.given_secrets(), warnings: findings.warnings })
}

/// An API server moves a Secret's `stringData` into its `data`, and that is where a template looks.
fn as_stored(mut object: Value) -> Value {
    let secret = object.as_object_mut().filter(|it| it.get("kind").is_some_and(|kind| kind == "Secret"));
    if let Some(secret) = secret
        && let Some(Value::Object(texts)) = secret.shift_remove("stringData")
    {
        let mut data = secret.get("data").and_then(Value::as_object).cloned().unwrap_or_default();
        for (key, text) in texts {
            let text = text.as_str().map_or_else(|| text.to_string(), str::to_owned);
            data.insert(key, BASE64_STANDARD.encode(text).into());
        }
        secret.insert("data".into(), data.into());
    }
    object
}

/// The data of the Secrets in the case's own folder, which is no more secret than a snapshot beside it.
fn own_secrets(case: &Case) -> Result<Vec<Bytes>> {
    let mut data = Vec::new();
    for path in case.setting.files.iter().chain(&case.observed) {
        for file in inputs::files_under(path)?.iter().filter(|file| case.holds(file)) {
            data.extend(render::observed(file)?.iter().flat_map(secret_data).map(Bytes::from));
        }
    }
    Ok(data)
}

/// Keeps what the steps say, since cases run side by side and only a failed one's log is of interest.
struct Log {
    /// Only keeps the lines that errors are about.
    terminal: Terminal,
    lines: Mutex<Vec<String>>,
}

impl Log {
    fn new(audience: Audience) -> Self {
        Self { terminal: Terminal::for_audience(audience), lines: Mutex::default() }
    }
}

impl Progress for Log {
    fn update(&self, _: &Step, update: Update<'_>) {
        if let Update::Event(Event::Log(log)) = update {
            self.lines.lock().push(log.message);
        }
    }

    fn audience(&self) -> Audience {
        self.terminal.audience()
    }

    fn source_line(&self, problem: &Problem, line: Option<String>) {
        self.terminal.source_line(problem, line);
    }
}
