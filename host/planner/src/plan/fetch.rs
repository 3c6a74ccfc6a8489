//! Lays out the fetch steps' files as kapp-controller does.

use pkgfn_sdk::{Error, Result};

use super::step::PlannedStep;

/// One step's files are the root; several go under `0`, `1` and so on, unless they have a `path`. One step's files may
/// not replace another's.
pub fn assign_folders(mut steps: Vec<&mut PlannedStep>) -> Result<()> {
    let is_alone = steps.len() == 1;
    for PlannedStep { step, folder, .. } in steps.iter_mut().map(|planned| &mut **planned) {
        *folder = match &step.path {
            Some(path) => path.clone(),
            None if is_alone => String::new(),
            None => (step.number - 1).to_string(),
        };
    }
    let holds = |outer: &str, inner: &str| outer.is_empty() || format!("{inner}/").starts_with(&format!("{outer}/"));
    for (index, own) in steps.iter().enumerate() {
        let overlaps =
            |other: &&&mut PlannedStep| holds(&own.folder, &other.folder) || holds(&other.folder, &own.folder);
        if let Some(other) = steps[..index].iter().find(overlaps) {
            let error = Error::new(format!("{}: its folder overlaps that of {}", own.step, other.step));
            return Err(own.step.origin.place(error.help("give each step a `path` of its own")));
        }
    }
    Ok(())
}
