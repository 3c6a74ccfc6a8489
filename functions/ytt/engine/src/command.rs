//! A render with what only ytt's command line has: single values, values for libraries, JSON, and output by file.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::slice;
use std::sync::mpsc;

use pkgfn_starlark::{Args, Result, Thread, Value, bail};

use crate::engine::Engine;
use crate::files::Format;
use crate::folders::{FileId, Place};
use crate::job::{OutputKind, read_values};
use crate::layers::{Layer, Layers};
use crate::library::{Configured, Library};
use crate::modules::json;
use crate::options::reading;
use crate::overlay::{MATCH, OUTPUT_FILE};
use crate::schema::openapi;
use crate::scope::Scope;
use crate::stack::Stack;
use crate::template::YamlFile;
use crate::tree::{Annotation, FileName, Item, Items, Node, Position, emit_documents};
use crate::{Error, File, Options};

/// One run of the ytt command.
#[derive(Default)]
pub struct Command {
    /// The files, in output order.
    pub files: Vec<File>,
    /// Later ones win.
    pub values: Vec<GivenValues>,
    /// How the files are read and run.
    pub options: Options,
    /// What to print.
    pub goal: OutputKind,
    /// Prints JSON in place of YAML.
    pub as_json: bool,
    /// Prints nothing, and returns each file's result, like `--output-files`.
    pub by_file: bool,
}

/// Data values from one flag or variable.
pub struct GivenValues {
    /// The library that they are for, such as `@path`.
    pub library: Option<String>,
    /// The values.
    pub input: ValuesInput,
}

/// How data values are given.
pub enum ValuesInput {
    /// Plain YAML, whose maps merge with the earlier values.
    File(File),
    /// One value, which replaces the earlier one whole.
    Setting(Setting),
}

/// One data value, like `--data-value`.
pub struct Setting {
    /// Its key, after those of the maps above it.
    pub keys: Vec<String>,
    /// Its text. Errors name the file's path.
    pub value: File,
    /// The text is YAML, and not a string.
    pub is_yaml: bool,
}

/// What a [`Command`] has made.
#[derive(Default)]
pub struct CommandOutput {
    /// For stdout.
    pub text: Vec<u8>,
    /// Paths and contents, in the order to write them. Without `by_file`, those of the text templates alone.
    pub files: Vec<(String, Vec<u8>)>,
}

impl Command {
    /// Runs it, and returns the result and what the templates wrote with `print`. Nothing waits for the trees to be freed.
    pub fn run(mut self) -> (Result<CommandOutput, Error>, String) {
        let (sender, receiver) = mpsc::channel();
        let (files, options) = (std::mem::take(&mut self.files), std::mem::take(&mut self.options));
        let started = Stack::first(&options.limits).spawn(move || match Engine::new(files, options) {
            Ok(mut engine) => {
                let result = engine.run(None, &|thread, library| self.output(thread, library));
                drop(sender.send((result, std::mem::take(&mut engine.printed))));
            }
            Err(error) => drop(sender.send((Err(error), String::new()))),
        });
        let ended = started.and_then(|()| receiver.recv().map_err(Error::internal));
        ended.unwrap_or_else(|error| (Err(error), String::new()))
    }

    fn output(&self, thread: &mut Thread, library: &Library) -> Result<CommandOutput> {
        let mut given = Layers::default();
        for values in &self.values {
            given.values.extend(values.layers(library)?);
        }
        let single = |value| (vec![Item::unkeyed(value, Position::default())], Vec::new());
        let (documents, files) = match self.goal {
            OutputKind::OpenApi => single(openapi(library.schema(thread, Vec::new())?.0.as_ref())?),
            OutputKind::Values => single(library.configure(thread, given)?.values),
            OutputKind::Documents => {
                let configured = library.configure(thread, given)?;
                self.render(thread, library, configured)?
            }
        };
        let mut text = Vec::new();
        match (self.by_file, self.as_json) {
            (true, _) => {}
            (false, false) => text = emit_documents(&documents)?.into(),
            // As in ytt, nothing stands between two documents.
            (false, true) => {
                for Item { value, position, .. } in documents.iter().filter(|document| !document.value.is_blank()) {
                    text.extend_from_slice(&json::text(value).map_err(|error| position.blame(error))?);
                }
            }
        }
        Ok(CommandOutput { text, files })
    }

    /// Returns the documents, and the files.
    fn render(&self, thread: &mut Thread, library: &Library, configured: Configured) -> Result<(Vec<Item>, Files)> {
        let inputs = &library.session.package.files;
        let (mut files, mut streams) = (Files::new(), BTreeMap::<FileId, Vec<Item>>::new());
        let mut render = |scope: &Rc<Scope>, thread: &mut Thread, file: FileId, place: Place| {
            if inputs[file].format() == Format::Text {
                files.push((inputs[file].file.path.clone(), scope.text(thread, file, place)?.to_vec()));
                return Ok(Vec::new());
            }
            let mut documents = scope.render(thread, file, place)?;
            let is_output = |document: &&mut Item| !document.annotations.has(MATCH) && !document.value.is_blank();
            for document in documents.iter_mut().filter(is_output).filter(|_| self.by_file) {
                let number = [Value::from(file as i64)];
                document.annotations.set(Annotation::new(OUTPUT_FILE.into(), Position::default(), Args::new(&number)));
                // A file that overlays leave empty is written, and one that never had a document is not.
                streams.entry(file).or_default();
            }
            Ok(documents)
        };
        let documents = library.evaluate_with(thread, configured, Vec::new(), &mut render)?.documents;
        if !self.by_file {
            return Ok((documents, files));
        }
        let last = streams.keys().next_back().copied();
        for document in documents {
            let number = document.annotations.get(OUTPUT_FILE).and_then(|file| file.args().positional.first());
            // A document that an overlay has appended goes at the end.
            let Some(file) = number.map(Value::expect_int).transpose()?.map(|number| number as FileId).or(last) else {
                return Err(document.position.error("no template has output, so there is no file to add this to"));
            };
            streams.entry(file).or_default().push(document);
        }
        for (file, documents) in streams {
            files.push((inputs[file].file.path.clone(), emit_documents(&documents)?.into()));
        }
        Ok((Vec::new(), files))
    }
}

type Files = Vec<(String, Vec<u8>)>;

impl GivenValues {
    fn layers(&self, library: &Library) -> Result<Vec<Layer>> {
        let layers = match &self.input {
            ValuesInput::File(file) => read_values(library, slice::from_ref(file))?,
            ValuesInput::Setting(setting) => vec![Layer::direct(setting.overlay(library)?, false)],
        };
        match &self.library {
            Some(reference) => layers.into_iter().map(|layer| layer.for_library(reference)).collect(),
            None => Ok(layers),
        }
    }
}

impl Setting {
    /// A document that adds the keys that are missing, and replaces the last one's value.
    fn overlay(&self, library: &Library) -> Result<Item> {
        let (position, limits) = (FileName::new(&self.value.path).at(1), &library.session.package.limits);
        if self.keys.len() > limits.nesting {
            bail!("the key of a data value has more than {} parts", limits.nesting);
        }
        let mut value = if self.is_yaml {
            let yaml = YamlFile::read(&self.value, false, reading(limits, library.dialect.strict))?;
            yaml.documents.into_iter().next().unwrap_or_default().value
        } else {
            Node::Str(self.value.read()?)
        };
        value.settle_repeated_keys()?;
        let with = |name: &str, argument: &str| {
            Annotation::new(
                name.into(),
                position.clone(),
                Args { positional: &[], named: &[(argument.into(), true.into())] },
            )
        };
        for (height, key) in self.keys.iter().rev().enumerate() {
            let mut item = Item::new(key.as_str().into(), value, position.clone());
            item.annotations.set(with(MATCH, "missing_ok"));
            if height == 0 {
                item.annotations.set(with("overlay/replace", "or_add"));
            }
            value = Node::Map(Items::new(vec![item])?);
        }
        Ok(Item::unkeyed(value, position))
    }
}
