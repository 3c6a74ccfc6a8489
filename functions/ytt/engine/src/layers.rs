//! Documents of data values or schema, and which library each is meant for.

use std::cell::Cell;
use std::rc::Rc;

use pkgfn_starlark::{Result, bail};

use crate::tree::{Item, Position};

pub const VALUES: &str = "data/values";
pub const SCHEMA: &str = "data/values-schema";

/// How a library was asked for, or one step of a `@library/ref` such as `@path~alias`. Either part may be empty.
#[derive(Clone)]
pub struct LibraryName {
    pub path: String,
    pub alias: String,
}

impl LibraryName {
    fn refers_to(&self, library: &Self) -> bool {
        (self.alias.is_empty() || self.alias == library.alias)
            && (self.path == library.path || self.path.is_empty() && !self.alias.is_empty())
    }
}

/// One document that is laid over the earlier ones.
#[derive(Clone)]
pub struct Layer {
    pub document: Item,
    /// It merges as a plain values file does, not as an overlay.
    pub plain: bool,
    /// It applies after the values that `with_data_values` gives.
    pub late: bool,
    /// The libraries that it still has to go down through.
    route: Vec<LibraryName>,
    used: Rc<Cell<bool>>,
}

impl Layer {
    /// A layer for the library that it is given to.
    pub fn direct(document: Item, plain: bool) -> Self {
        Self { document, plain, late: false, route: Vec::new(), used: Rc::default() }
    }

    /// The layer for a document in a template, as its annotations say.
    pub fn annotated(document: Item) -> Result<Self> {
        let mut layer = Self::direct(document.clone(), false);
        if let Some(reference) = document.annotations.get("library/ref") {
            layer.route = reference.read(|args| route(&args.exactly::<1>()?[0].expect_str()?.to_text()))?;
        }
        if let Some(annotation) = document.annotations.get(VALUES) {
            layer.late = annotation.read(|args| match args.keywords(["after_library_module"])? {
                [Some(_)] if layer.has_arrived() => bail!("after_library_module needs a @library/ref"),
                [late] => crate::arguments::flag("after_library_module", late),
            })?;
        }
        Ok(layer)
    }

    /// The layer, for the library that a reference such as `@path` names.
    pub fn for_library(self, reference: &str) -> Result<Self> {
        Ok(Self { route: route(reference)?, ..self })
    }

    pub fn has_arrived(&self) -> bool {
        self.route.is_empty()
    }

    /// The layer as `library` gets it, unless it is meant for another.
    pub fn enter(&self, library: &LibraryName) -> Option<Self> {
        let mut route = self.route.iter();
        route.next().is_none_or(|next| next.refers_to(library)).then(|| {
            self.used.set(true);
            Self { route: route.cloned().collect(), used: Rc::default(), ..self.clone() }
        })
    }
}

fn route(reference: &str) -> Result<Vec<LibraryName>> {
    let step = |step: &str| match step.split('~').collect::<Vec<_>>()[..] {
        [path] => Some(LibraryName { path: path.into(), alias: String::new() }),
        [path, alias] if !alias.is_empty() => Some(LibraryName { path: path.into(), alias: alias.into() }),
        _ => None,
    };
    match reference.strip_prefix('@').and_then(|steps| steps.split('@').map(step).collect()) {
        Some(route) => Ok(route),
        None => bail!("a library reference must look like \"@path\", \"@~alias\" or \"@path~alias\""),
    }
}

/// The layers that are given to a library, or that it passes on to its own libraries.
#[derive(Clone, Default)]
pub struct Layers {
    pub schemas: Vec<Layer>,
    pub values: Vec<Layer>,
}

impl Layers {
    pub fn enter(&self, library: &LibraryName) -> Self {
        let enter = |layers: &[Layer]| layers.iter().filter_map(|layer| layer.enter(library)).collect();
        Self { schemas: enter(&self.schemas), values: enter(&self.values) }
    }

    /// Fails if a layer never reached its library, as a misspelt reference would otherwise go unnoticed.
    pub fn check_used(&self) -> Result<()> {
        let unused = self.values.iter().chain(&self.schemas).filter(|layer| !layer.used.get());
        let places: Vec<&Position> = unused.map(|layer| &layer.document.position).collect();
        let Some((first, rest)) = places.split_first() else { return Ok(()) };
        let error = first.error("a document's @library/ref names a library that is never evaluated");
        Err(rest.iter().fold(error, |error, place| place.blame(error)))
    }
}
