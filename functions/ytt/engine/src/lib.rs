//! A template engine compatible with ytt. It is given its files, and never touches the file system.
//!
//! A [`Job`] is one render, and a [`Command`] one with all that ytt's command line adds. A [`Rule`] is a set of
//! templates that runs many times on JSON values.
//!
//! Inside, a `package` parses and compiles each file once. A `library` works out its `schema` and data values from
//! `layers`, runs each `template` in a `scope`, and applies each `overlay`. All of them pass `tree`s around, which
//! share whatever was not changed.

mod arguments;
mod assertion;
mod command;
mod departures;
mod engine;
mod error;
mod files;
mod folders;
mod fragment;
mod job;
mod layers;
mod library;
mod modules;
mod options;
mod overlay;
mod package;
mod problems;
mod rule;
mod schema;
mod scope;
mod session;
mod stack;
mod structure;
mod template;
mod tree;
mod validation;

pub use command::{Command, CommandOutput, GivenValues, Setting, ValuesInput};
pub use departures::{Departure, DepartureKind};
pub use error::{Error, Problem};
pub use files::File;
pub use job::{Job, Outcome, OutputKind, Worker};
pub use options::{Options, TIME_LIMIT};
pub use pkgfn_starlark::Limits;
pub use rule::Rule;
