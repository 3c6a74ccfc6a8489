//! What one step learns about Secrets, for the later steps of its reconcile.
//!
//! On the command line one run has all the steps, and knows this itself. It is kept in memory, and never printed.

use memchr::memmem;
use pkgfn_planner::steps_of;
use pkgfn_runner::{Rendering, SopsStep};
use pkgfn_sdk::Bytes;
use pkgfn_sdk::tree::Entry;
use serde_json::Value;

/// The name of sops's cipher, which is in each value that it writes.
const CIPHER: &[u8] = b"AES256_GCM";
/// A larger file is read only by the step itself.
const LARGEST_FILE: u64 = 64 << 20;

/// What the steps so far have learned.
#[derive(Clone)]
pub struct Secrets {
    /// To keep out of messages.
    pub data: Vec<Bytes>,
    pub sops: SopsStep,
}

impl Default for Secrets {
    fn default() -> Self {
        Self { data: Vec::new(), sops: SopsStep::Unknown }
    }
}

/// Whether a step's input has anything that sops has encrypted. Only then is the App worth a request.
pub fn has_ciphertext<'a>(input: &'a Rendering, others: impl Iterator<Item = &'a Bytes>) -> bool {
    let files = input.tree.iter().filter_map(|(_, entry)| match entry {
        Entry::File { content, .. } if content.len() <= LARGEST_FILE => content.bytes().ok(),
        _ => None,
    });
    others.chain(&input.yaml).cloned().chain(files).any(|text| memmem::find(&text, CIPHER).is_some())
}

/// Only the spec tells, since kapp-controller does not run sops if no file has the name for it.
pub fn sops_step(app: &Value) -> SopsStep {
    let mut written = app["spec"]["template"].as_array().into_iter().flatten();
    let has_one = written.any(|step| step["sops"].is_object())
        || steps_of(&app["spec"]).is_ok_and(|steps| steps.iter().any(|step| step.calls("sops")));
    if has_one { SopsStep::Present } else { SopsStep::Absent }
}
