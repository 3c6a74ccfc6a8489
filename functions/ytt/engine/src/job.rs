//! One render, like one run of the ytt command.

use std::marker::PhantomData;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use pkgfn_starlark::{Limits, Thread, limits};

use crate::departures::{self, Departure};
use crate::engine::Engine;
use crate::layers::{Layer, Layers};
use crate::library::Library;
use crate::options::reading;
use crate::schema::openapi;
use crate::stack::Stack;
use crate::template::YamlFile;
use crate::tree::{Item, Position, emit_documents};
use crate::{Error, File, Options};

/// What a job prints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputKind {
    /// The rendered documents.
    #[default]
    Documents,
    /// The final data values, like `--data-values-inspect`.
    Values,
    /// The schema of the data values, like `--data-values-schema-inspect --output=openapi-v3`.
    OpenApi,
}

/// Everything that one render needs.
#[derive(Clone, Default)]
pub struct Job {
    /// The files, in output order: as ytt lists them, each `-f` in turn and sorted by path within it.
    pub files: Vec<File>,
    /// Plain YAML files of data values, like `--data-values-file`. Later ones win.
    pub values: Vec<File>,
    /// How the files are read and run.
    pub options: Options,
    /// What to print.
    pub goal: OutputKind,
    /// Setting this flag makes the job fail soon.
    pub cancel: Option<Arc<AtomicBool>>,
}

/// How a job ended.
#[derive(Debug)]
pub struct Outcome {
    /// The YAML text, or why there is none.
    pub result: Result<String, Error>,
    /// What templates wrote with `print`.
    pub printed: String,
    /// Where the result is not the one that ytt would give.
    pub departures: Vec<Departure>,
}

impl Job {
    /// Runs the job and waits for it.
    pub fn run(self) -> Result<String, Error> {
        let (sender, receiver) = mpsc::channel();
        self.start(move |outcome| drop(sender.send(outcome.result)))?;
        receiver.recv().map_err(Error::internal)?
    }

    /// Runs the job on a thread of its own, which calls `done` before it frees the parsed files.
    pub fn start(self, done: impl FnOnce(Outcome) + Send + 'static) -> Result<(), Error> {
        Worker::start(&self.options.limits.clone(), move |worker| worker.run(self, done))
    }
}

/// A thread whose stack suits a job. A caller that has work to do in making the job can do that there too.
pub struct Worker(PhantomData<*const ()>);

impl Worker {
    /// Starts one for a job with these limits.
    pub fn start(limits: &Limits, work: impl FnOnce(Self) + Send + 'static) -> Result<(), Error> {
        Stack::first(limits).spawn(move || work(Self(PhantomData)))
    }

    /// Calls `done` before it frees the parsed files.
    pub fn run(self, Job { files, values, options, goal, cancel }: Job, done: impl FnOnce(Outcome)) {
        match Engine::new(files, options) {
            Ok(mut engine) => {
                let result = engine.run(cancel.as_ref(), &|thread, library| print(thread, library, &values, goal));
                let (printed, departures) = (mem::take(&mut engine.printed), mem::take(&mut engine.departures));
                done(Outcome { result, printed, departures });
            }
            Err(error) => done(Outcome { result: Err(error), printed: String::new(), departures: Vec::new() }),
        }
    }
}

fn print(thread: &mut Thread, library: &Library, values: &[File], goal: OutputKind) -> pkgfn_starlark::Result<String> {
    let given = Layers { values: read_values(library, values)?, ..Layers::default() };
    let single = |value| vec![Item::unkeyed(value, Position::default())];
    let documents = match goal {
        OutputKind::OpenApi => single(openapi(library.schema(thread, Vec::new())?.0.as_ref())?),
        OutputKind::Values => single(library.configure(thread, given)?.values),
        OutputKind::Documents => {
            let configured = library.configure(thread, given)?;
            library.evaluate(thread, configured, Vec::new())?.documents
        }
    };
    let text = emit_documents(&documents)?;
    departures::note_output(&documents);
    // It outlives the thread.
    limits::keep(text.len()).map(|()| text)
}

pub fn read_values(library: &Library, files: &[File]) -> pkgfn_starlark::Result<Vec<Layer>> {
    let mut layers = Vec::new();
    for file in files {
        let yaml = YamlFile::read(file, true, reading(&library.session.package.limits, library.dialect.strict))?;
        if let Some(position) = yaml.first_code() {
            let error = position.error("a values file must be plain YAML, without annotations or code");
            return Err(error.with_help("remove the comments that start with `#@`"));
        }
        let documents = yaml.documents.into_iter().filter(|document| !document.value.is_null());
        layers.extend(documents.map(|document| Layer::direct(document, true)));
    }
    Ok(layers)
}
