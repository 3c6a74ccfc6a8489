//! The values that a step reads by itself, which the runner must see too.

use memchr::memmem;
use pkgfn_inputs::{values_in_reference, values_in_tree};
use pkgfn_planner::Step;
use pkgfn_sdk::ValuesFile;
use pkgfn_sdk::proto::reference::Kind;
use pkgfn_wire::Input;

/// The files that a step's `valuesFrom` names. The function reports those that cannot be read.
pub fn own_values(step: &Step, input: &Input) -> Vec<ValuesFile> {
    let mut files = Vec::new();
    for source in step.options["valuesFrom"].as_array().into_iter().flatten() {
        match (source["path"].as_str().unwrap_or_default(), &input.tree) {
            ("", _) | (_, None) => {}
            ("-", _) => files.extend(input.yaml.clone().map(|data| ValuesFile { name: "stdin.yml".into(), data })),
            (path, Some(tree)) => files.extend(values_in_tree(tree, path).unwrap_or_default()),
        }
        for (field, kind) in [("secretRef", Kind::Secret), ("configMapRef", Kind::ConfigMap)] {
            let named = input.references.iter().find(|it| it.kind() == kind && source[field]["name"] == *it.name);
            files.extend(named.into_iter().flat_map(values_in_reference));
        }
    }
    files
}

/// Whether a file has ytt's data values, and not just their schema.
pub fn holds_values(file: &[u8]) -> bool {
    const ANNOTATION: &[u8] = b"#@data/values";
    memmem::find_iter(file, ANNOTATION).any(|at| file.get(at + ANNOTATION.len()) != Some(&b'-'))
}

/// Whether a file is a ytt overlay of manifests, and not of data values.
pub fn is_overlay(file: &[u8]) -> bool {
    memmem::find(file, b"#@overlay/").is_some() && !holds_values(file)
}
