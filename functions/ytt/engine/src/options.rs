//! The settings of a render.

use std::time::Duration;

use pkgfn_starlark::Limits;
use pkgfn_yaml::ReadOptions;

/// A good value for [`Limits::time`], which catches the little work that steps do not measure well.
pub const TIME_LIMIT: Duration = Duration::from_secs(8);

/// How templates are read and run. The names follow ytt's flags.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Allow comments that start with neither `#@` nor `#!` in templates.
    pub ignore_unknown_comments: bool,
    /// Let a later key of a map replace an earlier one without `#@yaml/map-key-override`.
    pub implicit_map_key_overrides: bool,
    /// Refuse unquoted scalars that YAML readers disagree about.
    pub strict: bool,
    /// Do not run the validations of data values. Types are still checked.
    pub skip_validation: bool,
    /// Marks of the form `path:key=value`.
    pub file_marks: Vec<String>,
    /// What the render may use.
    pub limits: Limits,
}

/// How YAML is read within the limits. The aliases of a call may expand to a quarter of the memory.
pub(crate) fn reading(limits: &Limits, strict: bool) -> ReadOptions {
    ReadOptions { strict, max_depth: limits.nesting, max_alias_bytes: limits.memory / 4, ..ReadOptions::default() }
}
