//! kapp-controller's own step fields, such as `ytt:` and `git:`, in terms of the built-in functions.

pub mod carrier;
pub mod fields;
pub(crate) mod plain;
