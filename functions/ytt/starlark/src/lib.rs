//! An interpreter for the Starlark dialect of ytt.
