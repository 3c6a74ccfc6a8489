//! From text to a tree whose names are resolved to slots.

pub(crate) mod ast;
mod expressions;
mod lexer;
mod literals;
mod parser;
mod resolve;
mod statements;

pub(crate) use parser::parse;
pub(crate) use resolve::{Layout, resolve};
