//! The fetch stage: each step's tree, in the folder that the plan gives it.

use pkgfn_sdk::{Fetched, Result, Stage, Tree};
use pkgfn_wire::{Method, TreeExt};

use super::{Pipeline, StepHost};
use crate::progress::Update;

impl Pipeline<'_> {
    /// Runs the fetch steps up to the one numbered `last`, or all.
    pub async fn fetch(&self, last: Option<usize>) -> Result<Tree> {
        let mut tree = Tree::default();
        for ready in self.stage(Stage::Fetch).take(last.unwrap_or(usize::MAX)) {
            let work = async {
                self.secrets.enter(ready.step(), &ready.input);
                let host = StepHost::new(self, ready);
                let fetched: Fetched = ready
                    .function
                    .client
                    .call(Method::Fetch, ready.input.clone(), ready.planned.timeout, &host)
                    .await?;
                self.progress.update(ready.step(), Update::Fetched(&fetched));
                tree.mount(&ready.planned.folder, fetched.tree)
            };
            self.tracked(ready.step(), work).await?;
        }
        Ok(tree)
    }
}
