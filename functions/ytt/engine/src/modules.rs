//! The `@ytt:` modules.

mod assert;
mod base64;
mod codec;
mod data;
mod digests;
mod ip;
pub mod json;
mod library;
mod math;
mod module;
mod overlay;
mod record;
mod regexp;
mod structs;
mod template;
mod toml;
mod url;
mod version;
pub mod yaml;

use pkgfn_starlark::{Error, Globals, Result, Value};

use crate::folders::Place;
use crate::scope::Scope;

/// Makes a module.
type Constructor = fn() -> Value;

/// The modules that are the same wherever they are loaded.
pub const STATELESS: &[(&str, Constructor)] = &[
    ("assert", assert::module),
    ("base64", base64::module),
    ("ip", ip::module),
    ("json", json::module),
    ("math", math::module),
    ("md5", digests::md5),
    ("module", module::module),
    ("overlay", overlay::module),
    ("regexp", regexp::module),
    ("sha256", digests::sha256),
    ("struct", structs::module),
    ("template", template::module),
    ("toml", toml::module),
    ("url", url::module),
    ("version", version::module),
    ("yaml", yaml::module),
];

/// Serves `load("@ytt:name", "name")` for a file at `place`.
pub fn load(name: &str, scope: &Scope, place: Place) -> Result<Globals> {
    let module = match (name, STATELESS.iter().find(|(known, _)| *known == name)) {
        (_, Some((name, make))) => scope.library.session.modules.borrow_mut().entry(name).or_insert_with(make).clone(),
        ("data", _) => data::module(scope, place)?,
        ("library", _) => library::module(scope, place),
        _ => {
            let known = STATELESS.iter().map(|(known, _)| *known).chain(["data", "library"]);
            return Err(Error::new(format!("ytt has no module `{name}`")).suggest(name, known));
        }
    };
    Ok([(name, module)].into_iter().collect())
}
