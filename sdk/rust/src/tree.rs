//! A tree of files that cannot reach outside itself.
//!
//! A tree is a value, not a folder: steps pass it on without touching the disk, and large content waits in unnamed
//! temporary files. [`Tree::write_to`] makes a real folder for a program that needs one.

pub use pkgfn_wire::tree::{Content, Entry, Spool, Tree, clean_path};
