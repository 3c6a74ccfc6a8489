//! The `@ytt:` modules.

mod assert;
mod data;
mod library;
mod module;
mod overlay;
mod template;
pub mod yaml;

use pkgfn_starlark::{Error, Globals, Result, Value};

use crate::folders::Place;
use crate::scope::Scope;

/// Makes a module.
type Constructor = fn() -> Value;

/// The modules that are the same wherever they are loaded.
pub const STATELESS: &[(&str, Constructor)] = &[
    ("assert", assert::module),
    ("module", module::module),
    ("overlay", overlay::module),
    ("template", template::module),
    ("yaml", yaml::module),
];

/// Serves `load("@ytt:name", "name")` for a file at `place`.
pub fn load(name: &str, scope: &Scope, place: Place) -> Result<Globals> {
    let module = match (name, STATELESS.iter().find(|(known, _)| *known == name)) {
        (_, Some((_, constructor))) => constructor(),
        ("data", _) => data::module(scope, place)?,
        ("library", _) => library::module(scope, place),
        _ => {
            let known = STATELESS.iter().map(|(known, _)| *known).chain(["data", "library"]);
            return Err(Error::new(format!("ytt has no module `{name}`")).suggest(name, known));
        }
    };
    Ok([(name, module)].into_iter().collect())
}
