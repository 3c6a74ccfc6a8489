//! The functions of one App's steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use pkgfn_planner::{Descriptions, FunctionRef, Stages, Step};
use pkgfn_sdk::{Error, Result};

use crate::directory::{Directory, Handle};

/// Each function that a plan needs, or why it cannot be had. The planner reports those errors, with all others.
#[derive(Default)]
pub struct Functions(BTreeMap<FunctionRef, Result<Arc<Handle>>>);

impl Functions {
    /// Starts no image for a step that is only checked.
    pub async fn find(steps: &[Step], stages: &Stages, directory: &dyn Directory) -> Self {
        let mut found = BTreeMap::new();
        for step in steps {
            let is_checked = stages.check.contains(&step.stage) && !directory.needs_image(step);
            if (is_checked || stages.run.contains(&step.stage)) && !found.contains_key(&step.function) {
                found.insert(step.function.clone(), directory.find(step).await);
            }
        }
        Self(found)
    }

    /// For the planner.
    pub fn descriptions(&self) -> Descriptions<'_> {
        self.0.iter().map(|(name, it)| (name, it.as_ref().map(|it| &it.description).map_err(Error::clone))).collect()
    }

    /// A step's function, if it was found.
    pub fn get(&self, step: &Step) -> Option<&Arc<Handle>> {
        self.0.get(&step.function)?.as_ref().ok()
    }
}
