//! The settings of a render.

use std::time::Duration;

use pkgfn_yaml::ReadOptions;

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

/// Bounds on one render. Reaching one is an ordinary error that names a file and a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Units of work: about one for each operation, and more for operations on large values.
    pub steps: u64,
    /// Wall-clock time, for the little work that steps do not measure well.
    pub time: Option<Duration>,
    /// Bytes held by live values and trees. The aliases of one file may expand to a quarter of this.
    pub memory: usize,
    /// Bytes in one string, and in the output.
    pub string_bytes: usize,
    /// Items in one list or dict, or in one YAML tree.
    pub items: usize,
    /// Calls and loads in progress at once.
    pub call_depth: usize,
    /// Nesting of YAML, values and code.
    pub nesting: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let pkgfn_starlark::Limits { steps, memory, string_bytes, items, call_depth, nesting, .. } =
            pkgfn_starlark::Limits::default();
        Self { steps, time: Some(Duration::from_secs(8)), memory, string_bytes, items, call_depth, nesting }
    }
}

impl Limits {
    pub(crate) fn starlark(&self) -> pkgfn_starlark::Limits {
        let Self { steps, time, memory, string_bytes, items, call_depth, nesting } = *self;
        pkgfn_starlark::Limits { steps, time, memory, string_bytes, items, call_depth, nesting, ..Default::default() }
    }

    pub(crate) fn reading(&self, strict: bool) -> ReadOptions {
        ReadOptions { strict, max_depth: self.nesting, max_alias_bytes: self.memory / 4, ..ReadOptions::default() }
    }
}
