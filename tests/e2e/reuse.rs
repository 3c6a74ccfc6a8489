//! The host gives a template step's last result again while its inputs stay the same, and never after that.

mod functions;
mod inputs;
mod servers;

use serde_json::Value;

use crate::bridge::host::Hosted;

/// One of the host's `pkgfn_reuse_*` metrics.
fn metric(hosted: &Hosted, name: &str) -> u64 {
    let (metrics, start) = (hosted.metrics(), format!("pkgfn_reuse_{name} "));
    metrics.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
}

/// Renders an App, and returns its documents and how many of its steps were reused.
#[track_caller]
fn render(hosted: &Hosted, spec: &Value) -> (String, u64) {
    let before = metric(hosted, "hits_total");
    let documents = hosted.replay.render(spec).unwrap();
    (documents, metric(hosted, "hits_total") - before)
}

/// The next render must show a text that is new, and the one after it must reuse this many steps.
#[track_caller]
fn shows_and_reuses(hosted: &Hosted, spec: &Value, text: &str, steps: u64) {
    let (documents, reused) = render(hosted, spec);
    assert!(documents.contains(text), "no `{text}` in:\n{documents}");
    assert_eq!(reused, 0, "{text}");
    assert_eq!(render(hosted, spec), (documents, steps), "{text}");
}
