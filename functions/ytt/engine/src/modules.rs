//! The `@ytt:` modules.

use pkgfn_starlark::Value;

/// Makes a module.
type Constructor = fn() -> Value;

/// The modules that are the same wherever they are loaded.
pub const STATELESS: &[(&str, Constructor)] = &[];
