//! The fetch stage: each step's tree, laid out as kapp-controller lays it out.

use pkgfn_sdk::{Error, Result, Stage, Tree};

use super::{Pipeline, StepHost};
use crate::{Step, Update};

impl Pipeline<'_> {
    /// Runs the fetch steps up to the one numbered `last`, or all.
    pub async fn fetch(&self, last: Option<usize>) -> Result<Tree> {
        let mut tree = Tree::default();
        for ready in self.stage(Stage::Fetch).take(last.unwrap_or(usize::MAX)) {
            let work = async {
                self.secrets.enter(ready.step, &ready.input);
                let host = StepHost::new(self, ready);
                let fetched = ready.function.client.fetch(ready.input.clone(), ready.timeout(), &host).await?;
                self.progress.update(ready.step, Update::Fetched(&fetched));
                tree.mount(&self.folder(ready.step), fetched.tree)
            };
            self.tracked(ready.step, work).await?;
        }
        Ok(tree)
    }

    /// One step's files are the root; several go under `0`, `1` and so on, unless they have a `path`.
    fn folder(&self, step: &Step) -> String {
        match &step.path {
            Some(path) => path.clone(),
            None if self.app.stage(Stage::Fetch).count() == 1 => String::new(),
            None => (step.number - 1).to_string(),
        }
    }

    /// One step's files may not replace another's.
    pub(super) fn check_folders(&self) -> Result<()> {
        let folders: Vec<_> = self.stage(Stage::Fetch).map(|ready| (ready.step, self.folder(ready.step))).collect();
        let holds =
            |outer: &str, inner: &str| outer.is_empty() || format!("{inner}/").starts_with(&format!("{outer}/"));
        for (index, (step, folder)) in folders.iter().enumerate() {
            if let Some((other, _)) = folders[..index].iter().find(|(_, own)| holds(own, folder) || holds(folder, own))
            {
                let error = Error::new(format!("{step}: its folder overlaps that of {other}"));
                return Err(step.origin.place(error.help("give each step a `path` of its own")));
            }
        }
        Ok(())
    }
}
