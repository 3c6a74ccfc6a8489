//! Runs files with one set of data values, and serves their `load` statements.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use pkgfn_starlark::{Args, Error, Globals, Host, Origin, Result, Str, Thread, Value, bail};

use crate::files::Format;
use crate::folders::{FileId, Place};
use crate::layers::Layers;
use crate::library::Library;
use crate::modules;
use crate::template::Template;
use crate::tree::{Identity, Item, Node};

pub struct Scope {
    pub library: Library,
    /// What is passed on to the libraries that these files evaluate.
    pub inherited: Layers,
    values: Node,
    shared_values: OnceCell<Value>,
    /// `None` while the module runs.
    modules: RefCell<HashMap<(FileId, Place), Option<Globals>>>,
}

impl Scope {
    /// Calls `work` with a new scope.
    pub fn with<T>(
        library: &Library,
        values: Node,
        inherited: Layers,
        work: impl FnOnce(&Rc<Self>) -> Result<T>,
    ) -> Result<T> {
        let (shared_values, modules) = Default::default();
        let scope = Rc::new(Self { library: library.clone(), inherited, values, shared_values, modules });
        let outcome = work(&scope);
        // The functions of its modules refer back to the scope.
        scope.modules.take();
        outcome
    }

    /// `data.values`.
    pub fn values(&self) -> Result<Value> {
        if !self.library.session.shares_modules {
            return self.values.to_struct();
        }
        if let Some(values) = self.shared_values.get() {
            return Ok(values.clone());
        }
        let values = Origin::shared(|| self.values.to_struct())?;
        Ok(self.shared_values.get_or_init(|| values).clone())
    }

    /// Runs a YAML or text file for its documents, of which text has none.
    pub fn render(self: &Rc<Self>, thread: &mut Thread, file: FileId, place: Place) -> Result<Vec<Item>> {
        let (package, dialect) = (&self.library.session.package, self.library.dialect);
        if let Some(template) = package.template(file, dialect)? {
            let (_, output) = self.run(thread, template, place)?;
            return Ok(Node::from_value(&output, &Default::default())?.items().to_vec());
        }
        let mut documents = package.unit(file, dialect)?.yaml.as_ref().map_or(Vec::new(), |it| it.documents.clone());
        documents.iter_mut().try_for_each(|document| document.value.settle_repeated_keys())?;
        Ok(documents)
    }

    /// Runs a text file for its text.
    pub fn text(self: &Rc<Self>, thread: &mut Thread, file: FileId, place: Place) -> Result<Str> {
        let package = &self.library.session.package;
        match package.template(file, self.library.dialect)? {
            Some(template) => self.run(thread, template, place)?.1.expect_str().cloned(),
            None => package.files[file].file.read(),
        }
    }

    /// Runs a module for its globals.
    pub fn import(self: &Rc<Self>, thread: &mut Thread, file: FileId, place: Place) -> Result<Globals> {
        let session = &self.library.session;
        match self.modules.borrow().get(&(file, place)) {
            Some(Some(globals)) if session.shares_modules => return Ok(globals.clone()),
            Some(None) => bail!("{} loads itself, directly or not", session.package.files[file].file.path),
            _ => {}
        }
        let Some(template) = session.package.template(file, self.library.dialect)? else {
            return Ok(Globals::default());
        };
        self.modules.borrow_mut().insert((file, place), None);
        let (globals, _) = Identity::in_module(|| self.run(thread, template, place))?;
        self.modules.borrow_mut().insert((file, place), Some(globals.clone()));
        Ok(globals)
    }

    fn run(self: &Rc<Self>, thread: &mut Thread, template: Rc<Template>, place: Place) -> Result<(Globals, Value)> {
        let host = Rc::new(Run { scope: self.clone(), template: template.clone(), place });
        host.begin_fragment(thread);
        match thread.run(&template.program, host.clone()) {
            Ok(globals) => Ok((globals, host.end_fragment(thread).map_err(|error| template.start.blame(error))?)),
            Err(error) => {
                host.discard_fragment(thread);
                Err(error)
            }
        }
    }
}

/// One run of one file.
struct Run {
    scope: Rc<Scope>,
    template: Rc<Template>,
    place: Place,
}

impl Host for Run {
    fn load(&self, thread: &mut Thread, module: &str) -> Result<Globals> {
        let package = &self.scope.library.session.package;
        let (place, path) = match module.strip_prefix('@').map(|rest| rest.split_once(':')) {
            None => (self.place, module),
            Some(None) => bail!("a module of a library must be named as @library:file"),
            Some(Some(("ytt", name))) => return modules::load(name, &self.scope, self.place),
            Some(Some((library, path))) => {
                let root = package.folders.library(self.place.folder, library)?;
                (Place { folder: root, root }, path)
            }
        };
        let (file, folder) = package.folders.file(place, path)?;
        if !package.files[file].is_module() || package.files[file].format() == Format::Data {
            return Err(Error::new(format!("`{path}` is not a module"))
                .with_help("a module's name ends in .star, .lib.yml or .lib.txt; read other files with data.read"));
        }
        self.scope.import(thread, file, Place { folder, ..place })
    }

    fn instruction(&self, _: &mut Thread, id: u32, args: Args<'_>) -> Result<()> {
        self.scope.library.session.builders.borrow_mut().run(&self.template, id, args)
    }

    fn begin_fragment(&self, _: &mut Thread) {
        self.scope.library.session.builders.borrow_mut().begin(self.scope.library.dialect);
    }

    fn end_fragment(&self, _: &mut Thread) -> Result<Value> {
        self.scope.library.session.builders.borrow_mut().finish()
    }

    fn discard_fragment(&self, _: &mut Thread) {
        self.scope.library.session.builders.borrow_mut().discard();
    }
}
