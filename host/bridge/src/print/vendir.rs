//! vendir's LockConfig, which is what an App's `status.fetch.stdout` shows.

use pkgfn_planner::Step;
use pkgfn_sdk::Fetched;
use pkgfn_yaml::json::EmitOptions;
use serde_json::{Value, json};

use crate::run::FetchedDirectory;

/// Each source, with the key for its revision and the details that vendir's lock has.
const SOURCES: [(&str, Option<&str>, &[&str]); 8] = [
    ("imgpkgBundle", Some("image"), &["tag"]),
    ("image", Some("url"), &["tag"]),
    ("git", Some("sha"), &["commitTitle"]),
    ("helmChart", Some("version"), &["appVersion"]),
    ("githubRelease", Some("tag"), &["url"]),
    ("http", None, &[]),
    ("inline", None, &[]),
    ("directory", None, &[]),
];

pub fn lock(directories: &[FetchedDirectory]) -> String {
    let directories = directories.iter().map(|directory| {
        let contents = directory.contents.iter().map(|(path, step, fetched)| {
            let (source, resolved) = entry(step, fetched);
            json!({"path": path, source: resolved})
        });
        json!({"path": directory.path, "contents": contents.collect::<Vec<_>>()})
    });
    let directories: Vec<_> = directories.collect();
    let lock = json!({"apiVersion": "vendir.k14s.io/v1alpha1", "kind": "LockConfig", "directories": directories});
    pkgfn_yaml::json::emit_with(&lock, &EmitOptions { sort_keys: true, width: Some(80) })
}

fn entry(step: &Step, fetched: &Fetched) -> (&'static str, Value) {
    let known = SOURCES.iter().find(|(source, ..)| step.calls("vendir") && step.options[source].is_object());
    let Some((source, revision, details)) = known else {
        let resolved =
            json!({"name": step.function.to_string(), "revision": fetched.revision, "details": fetched.details});
        return ("function", resolved);
    };
    let details = details.iter().filter_map(|key| Some((*key, fetched.details.get(*key)?)));
    let fields = revision.map(|key| (key, &fetched.revision)).into_iter().chain(details);
    let mut resolved: Value = fields.map(|(key, value)| (key, value.as_str())).collect();
    if let (Some(tag), "git") = (fetched.details.get("tag"), *source) {
        resolved["tags"] = json!([tag]);
    }
    (source, resolved)
}
