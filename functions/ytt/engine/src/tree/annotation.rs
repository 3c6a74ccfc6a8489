//! Annotations such as `#@overlay/match by="name"`, with their arguments evaluated.

use std::rc::Rc;

use pkgfn_starlark::limits::Charge;
use pkgfn_starlark::{Args, Error, Result, Str, Value};

use super::{Position, Traits};

/// One annotation of an item.
#[derive(Debug)]
pub struct Annotation {
    pub name: Rc<str>,
    pub position: Position,
    positional: Vec<Value>,
    named: Vec<(Str, Value)>,
    _charge: Charge,
}

impl Annotation {
    pub fn new(name: Rc<str>, position: Position, args: Args<'_>) -> Self {
        let values = args.positional.len() + 2 * args.named.len();
        let charge = Charge::new(2 * size_of::<Self>() + values * size_of::<Value>());
        Self { name, position, positional: args.positional.to_vec(), named: args.named.to_vec(), _charge: charge }
    }

    pub fn args(&self) -> Args<'_> {
        Args { positional: &self.positional, named: &self.named }
    }

    /// Interprets the arguments. An error names the annotation and its line.
    pub fn read<'a, T>(&'a self, read: impl FnOnce(Args<'a>) -> Result<T>) -> Result<T> {
        read(self.args()).map_err(|error| self.blame(error))
    }

    pub fn blame(&self, error: Error) -> Error {
        self.position.blame(error.context(format_args!("@{}", self.name)))
    }

    pub fn is_overlay(&self) -> bool {
        self.name.starts_with("overlay/")
    }
}

/// The annotations of an item, each name at most once.
#[derive(Clone, Debug, Default)]
pub struct Annotations(Option<Rc<Vec<Rc<Annotation>>>>);

impl Annotations {
    pub fn iter(&self) -> impl Iterator<Item = &Annotation> {
        self.0.iter().flat_map(|all| all.iter().map(|annotation| &**annotation))
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<&Annotation> {
        self.0.as_ref()?.iter().find(|annotation| *annotation.name == *name).map(|annotation| &**annotation)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Adds an annotation, in place of any with the same name.
    pub fn set(&mut self, annotation: Annotation) {
        let all = Rc::make_mut(self.0.get_or_insert_default());
        all.retain(|other| other.name != annotation.name);
        all.push(Rc::new(annotation));
    }

    pub fn remove_overlays(&mut self) {
        if let Some(all) = self.0.take() {
            let kept: Vec<_> = all.iter().filter(|annotation| !annotation.is_overlay()).cloned().collect();
            self.0 = (!kept.is_empty()).then(|| Rc::new(kept));
        }
    }

    #[inline]
    pub(super) fn traits(&self) -> Traits {
        match &self.0 {
            None => Traits::NONE,
            Some(all) if all.iter().any(|annotation| annotation.is_overlay()) => Traits::ANNOTATED.and(Traits::OVERLAY),
            Some(_) => Traits::ANNOTATED,
        }
    }
}
