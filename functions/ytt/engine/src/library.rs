//! Evaluates a library, which the top folder is too: schema, then data values, then templates, then overlays.

use std::rc::Rc;

use pkgfn_starlark::{Error, Globals, Result, Thread, bail};

use crate::departures::SharedDefaults;
use crate::files::Format;
use crate::folders::{FileId, FolderId, ListedFile, Place};
use crate::layers::{Layer, Layers, SCHEMA, VALUES};
use crate::overlay::{MATCH, Overlay, merge_plainly};
use crate::problems::{Path, Problems};
use crate::schema::Type;
use crate::scope::Scope;
use crate::session::Session;
use crate::template::Dialect;
use crate::tree::{Item, Items, Node};
use crate::validation::validate;

#[derive(Clone)]
pub struct Library {
    pub session: Rc<Session>,
    pub root: FolderId,
    pub dialect: Dialect,
    pub skips_validation: bool,
}

/// A library's final data values, and what it passes on to its own libraries.
pub struct Configured {
    pub values: Node,
    passed_on: Layers,
}

pub struct Evaluated {
    pub documents: Vec<Item>,
    /// The globals of each module, by its path.
    pub exports: Vec<(String, Globals)>,
}

impl Library {
    /// The library's schema, and the layers that are meant for libraries below it.
    pub fn schema(&self, thread: &mut Thread, mut given: Vec<Layer>) -> Result<(Option<Type>, Vec<Layer>)> {
        given.iter_mut().try_for_each(|layer| layer.document.detach())?;
        let mut layers = self.layers(thread, SCHEMA)?;
        layers.extend(given);
        if layers.len() > 1 || layers.iter().any(|layer| !layer.has_arrived()) {
            // Each document must be a valid schema by itself.
            layers.iter().try_for_each(|layer| Type::of_document(&layer.document).map(drop))?;
        }
        let (own, passed_on): (Vec<_>, _) = layers.into_iter().partition(Layer::has_arrived);
        let mut documents = own.into_iter().map(|layer| layer.document);
        let Some(first) = documents.next() else { return Ok((None, passed_on)) };
        let merged = documents.try_fold(first, |merged, next| Overlay::new(thread).apply_to_document(merged, &next))?;
        Ok((Some(Type::of_document(&merged)?), passed_on))
    }

    /// Works out the data values: the schema's defaults, the library's own documents, and then those given.
    pub fn configure(&self, thread: &mut Thread, mut given: Layers) -> Result<Configured> {
        let (schema, schemas) = self.schema(thread, given.schemas)?;
        // The library may be evaluated again with the same layers.
        given.values.iter_mut().try_for_each(|layer| layer.document.detach())?;
        given.values.sort_by_key(|layer| layer.late && layer.has_arrived());
        let layers = self.layers(thread, VALUES)?.into_iter().chain(given.values);
        let (own, values): (Vec<_>, _) = layers.partition(Layer::has_arrived);

        let mut problems = Problems::default();
        let mut merged = schema.as_ref().map(|schema| schema.default_item(&Node::Null));
        let mut defaults = Vec::new();
        schema.iter().for_each(|schema| schema.defaults_of_items(false, &mut defaults));
        let mut defaults = SharedDefaults::new(defaults);
        for layer in own {
            let mut document = match merged {
                earlier if layer.plain => {
                    let mut document = earlier.unwrap_or_default();
                    document.value.naturalize()?;
                    merge_plainly(&mut document, &layer.document, &Path::Root, &mut problems)?;
                    document.refresh().map(|()| document)?
                }
                Some(earlier) => Overlay::collecting(thread, &mut problems, &mut defaults)
                    .apply_to_document(earlier, &layer.document)?,
                None => layer.document,
            };
            if let Some(schema) = &schema {
                schema.conform(&mut document, &Path::Root, &mut problems)?;
            }
            merged = Some(document);
        }
        if let Some(document) = merged.as_ref().filter(|_| !self.skips_validation) {
            let outcome = validate(thread, document, schema.as_ref(), &mut problems);
            problems.note(outcome)?;
        }
        problems.into_result()?;
        let final_values = merged.map_or_else(no_values, |document| Ok(document.value))?;
        defaults.note(&final_values);
        Ok(Configured { values: final_values, passed_on: Layers { schemas, values } })
    }

    /// Renders the templates and applies the overlays among them. `first` are documents that precede all files.
    pub fn evaluate(&self, thread: &mut Thread, configured: Configured, first: Vec<Item>) -> Result<Evaluated> {
        self.evaluate_with(thread, configured, first, &mut Scope::render)
    }

    /// The same, where `render` runs each file that is for output.
    pub fn evaluate_with(
        &self,
        thread: &mut Thread,
        configured: Configured,
        first: Vec<Item>,
        render: &mut impl FnMut(&Rc<Scope>, &mut Thread, FileId, Place) -> Result<Vec<Item>>,
    ) -> Result<Evaluated> {
        let package = &self.session.package;
        let (mut rendered, mut exports) = (Vec::new(), Vec::new());
        Scope::with(self, configured.values, configured.passed_on, |scope| {
            for ListedFile { file, folder, path } in package.folders.list(self.root) {
                let (marked, place) = (&package.files[file], Place { folder, root: self.root });
                match marked.format() {
                    _ if self.declares(file, SCHEMA)? || self.declares(file, VALUES)? => {}
                    Format::Yaml | Format::Text if marked.is_output() => {
                        rendered.push((file, render(scope, thread, file, place)?));
                    }
                    _ if marked.is_output() => bail!("{path} is marked for output, but is neither YAML nor text"),
                    _ if marked.is_module() => exports.push((path, scope.import(thread, file, place)?)),
                    _ => {}
                }
            }
            scope.inherited.check_used()
        })?;
        rendered.sort_by_key(|(file, _)| *file);
        let all = first.into_iter().chain(rendered.into_iter().flat_map(|(_, documents)| documents));
        let (overlays, mut documents): (Vec<_>, Vec<_>) = all.partition(|document| document.annotations.has(MATCH));
        documents.retain(|document| !document.value.is_blank());
        if !overlays.is_empty() {
            Overlay::new(thread).apply_to_documents(&mut documents, overlays)?;
        }
        Ok(Evaluated { documents, exports })
    }

    /// Whether the file is a template with a document that has the annotation.
    fn declares(&self, file: FileId, annotation: &str) -> Result<bool> {
        let package = &self.session.package;
        if !package.files[file].is_template() {
            return Ok(false);
        }
        package.unit(file, self.dialect)?.yaml.as_ref().map_or(Ok(false), |yaml| yaml.has_document_with(annotation))
    }

    /// The documents of the library's schema files, or of its data values files, which run without data values.
    fn layers(&self, thread: &mut Thread, annotation: &str) -> Result<Vec<Layer>> {
        let mut files = self.session.package.folders.list(self.root);
        files.sort_by_key(|listed| listed.file);
        Scope::with(self, no_values()?, Layers::default(), |scope| {
            let mut layers = Vec::new();
            for ListedFile { file, folder, .. } in files {
                if !self.declares(file, annotation)? {
                    continue;
                }
                for document in scope.render(thread, file, Place { folder, root: self.root })? {
                    if document.annotations.has(annotation) {
                        layers.push(Layer::annotated(document)?);
                    } else if !document.value.is_blank() {
                        let error = Error::new(format!("a file with a @{annotation} document can have no other kind"));
                        return Err(document.position.blame(error).with_help("move this document to another file"));
                    }
                }
            }
            Ok(layers)
        })
    }
}

fn no_values() -> Result<Node> {
    Items::new(Vec::new()).map(Node::Map)
}
