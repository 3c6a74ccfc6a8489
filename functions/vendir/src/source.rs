//! The sources, a module each.

pub(crate) mod directory;
pub(crate) mod git;
pub(crate) mod github;
pub(crate) mod helm;
pub(crate) mod http;
pub(crate) mod registry;
