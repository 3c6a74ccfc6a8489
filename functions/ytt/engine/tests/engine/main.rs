//! The engine through its public API and, where it is on PATH, beside ytt itself.

mod cases;
mod generated;
mod growth;
mod limits;
mod modules;
mod mutations;
mod rules;
mod windows;

use pkgfn_ytt_engine::{File, Job};

/// A job with one template, `t.yml`.
fn job(template: impl Into<Vec<u8>>) -> Job {
    Job { files: vec![File::new("t.yml", template)], ..Job::default() }
}
