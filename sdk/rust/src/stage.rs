//! The trait, the request and the result of each stage.

pub mod deploy;
pub mod fetch;
pub mod template;
