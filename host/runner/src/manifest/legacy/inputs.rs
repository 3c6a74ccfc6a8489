//! What the built-in template functions read, as far as their options say.

use memchr::memmem;
use pkgfn_sdk::ValuesFile;
use pkgfn_sdk::client::Input;
use pkgfn_sdk::proto::reference::Kind;
use serde_json::Value;

use crate::Step;

/// The function that decrypts files.
pub(crate) const DECRYPTS: &str = "sops";

/// How a step takes the documents of the one before.
#[derive(Clone, Copy)]
pub(crate) enum Reads {
    /// As documents. If it leaves some out, it means to.
    Documents,
    /// As values.
    Values,
    /// Not at all, whether or not its `paths` could name them.
    Nothing { could: bool },
}

/// `function` is the name that the step's function gives itself. Any other than a built-in is handed the documents.
pub(crate) fn reads(function: &str, step: &Step, input: &Input) -> Reads {
    let is_values = sources(step).any(|source| source["path"] == "-")
        || input.values.iter().any(|file| input.yaml.as_ref() == Some(&file.data));
    let paths = step.options["paths"].as_array().map_or(&[][..], Vec::as_slice);
    match function {
        "ytt" | "kbld" if paths.is_empty() || paths.contains(&"-".into()) => Reads::Documents,
        "ytt" | "helm" | "cue" if is_values => Reads::Values,
        "ytt" | "kbld" => Reads::Nothing { could: true },
        "helm" | "cue" => Reads::Nothing { could: false },
        _ => Reads::Documents,
    }
}

/// The files that a step's `valuesFrom` names. The function reports those that cannot be read.
pub(crate) fn own_values(step: &Step, input: &Input) -> Vec<ValuesFile> {
    let mut files = Vec::new();
    for source in sources(step) {
        match (source["path"].as_str().unwrap_or_default(), &input.tree) {
            ("", _) | (_, None) => {}
            ("-", _) => files.extend(input.yaml.clone().map(|data| ValuesFile { name: "stdin.yml".into(), data })),
            (path, Some(tree)) => files.extend(ValuesFile::from_tree(tree, path).unwrap_or_default()),
        }
        for (field, kind) in [("secretRef", Kind::Secret), ("configMapRef", Kind::ConfigMap)] {
            let named = input.references.iter().find(|it| it.kind() == kind && source[field]["name"] == *it.name);
            files.extend(named.into_iter().flat_map(ValuesFile::from_reference));
        }
    }
    files
}

/// Whether a file has ytt's data values, and not just their schema.
pub(crate) fn holds_values(file: &[u8]) -> bool {
    const ANNOTATION: &[u8] = b"#@data/values";
    memmem::find_iter(file, ANNOTATION).any(|at| file.get(at + ANNOTATION.len()) != Some(&b'-'))
}

fn sources(step: &Step) -> impl Iterator<Item = &Value> {
    step.options["valuesFrom"].as_array().into_iter().flatten()
}
