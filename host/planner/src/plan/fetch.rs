//! Lays out the fetch steps' files as kapp-controller does.

use pkgfn_sdk::{Error, Result};

use crate::step::Step;

/// The folder of each step. One step's files are the root; several go under `0`, `1` and so on, unless they have a
/// `path`. One step's files may not replace another's.
pub fn folders(steps: &[&Step]) -> Result<Vec<String>> {
    let holds = |outer: &str, inner: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
    let mut folders: Vec<String> = Vec::new();
    for step in steps {
        let refuse = |problem| {
            Err(step.origin.place(Error::new(format!("{step}: {problem}")).help("give each step a `path` of its own")))
        };
        let folder = match &step.path {
            Some(path) if path.is_empty() => return refuse("its `path` is the root, which vendir refuses".into()),
            Some(path) => path.clone(),
            None if steps.len() == 1 => String::new(),
            None => (step.number - 1).to_string(),
        };
        if let Some(other) = folders.iter().position(|other| holds(&folder, other) || holds(other, &folder)) {
            return refuse(format!("its folder overlaps that of {}", steps[other]));
        }
        folders.push(folder);
    }
    Ok(folders)
}
