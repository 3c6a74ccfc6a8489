//! The template stage.

mod loss;

use pkgfn_planner::Reads;
use pkgfn_sdk::proto::reference::Kind;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, Error, Result, Stage, Tree};

use super::{Pipeline, ReadyStep, StepHost, ciphertext, notes, values};
use crate::environment::SopsStep;

/// What goes from one template step to the next.
#[derive(Clone, Debug, Default)]
pub struct Rendering {
    /// The files.
    pub tree: Tree,
    /// The last step's documents, if it made any.
    pub yaml: Option<Bytes>,
}

impl Pipeline<'_> {
    /// Runs the template steps up to the one numbered `last`, or all.
    pub async fn template(&self, mut rendering: Rendering, last: Option<usize>) -> Result<Rendering> {
        for ready in self.stage(Stage::Template).take(last.unwrap_or(usize::MAX)) {
            rendering = self.tracked(ready.step(), self.render(ready, rendering)).await?;
        }
        Ok(rendering)
    }

    /// Runs one step, and checks that nothing was lost in it or left encrypted.
    async fn render(&self, ready: &ReadyStep, before: Rendering) -> Result<Rendering> {
        let mut input = ready.input.clone();
        (input.tree, input.yaml) = (Some(before.tree.clone()), before.yaml.clone());
        self.secrets.enter(ready.step(), &input);
        let reads = match ready.planned.reads {
            // kapp-controller makes a file of a `valuesFrom` that names the previous step's output.
            Reads::Nothing { .. } if input.values.iter().any(|it| input.yaml.as_ref() == Some(&it.data)) => {
                Reads::Values
            }
            reads => reads,
        };
        let notes = notes::withhold(&ready.planned, &mut input)?;
        let sops = self.sops_step();
        if sops == SopsStep::Present {
            ciphertext::check_values(values::own_values(ready.step(), &input).iter().chain(&input.values))?;
        }
        let rendered = StepHost::new(self, ready).render(input).await?;
        match (&before.yaml, &rendered.yaml) {
            (Some(_), None) => {
                return Err(Error::new("this step makes no documents, so the previous step's would be lost")
                    .help("put it before the steps that make documents"));
            }
            (Some(before), Some(after)) => loss::check_documents(reads, before, after)?,
            (None, _) => {}
        }
        if let Some(yaml) = &rendered.yaml {
            ciphertext::check_documents(sops, yaml, &before.tree)?;
        }
        if let Some(tree) = &rendered.tree {
            self.note_new_files(ready, &before.tree, tree)?;
        }
        // A step that has not read the documents has put others in their place.
        let notes = if matches!(reads, Reads::Documents) { &notes[..] } else { &[] };
        let yaml = rendered.yaml.map(|yaml| pkgfn_wire::notes::join(notes, yaml));
        Ok(Rendering { tree: rendered.tree.unwrap_or(before.tree), yaml })
    }

    /// The files that a step writes with a Secret at hand, as when it decrypts, are as secret as that.
    fn note_new_files(&self, ready: &ReadyStep, before: &Tree, after: &Tree) -> Result<()> {
        if ready.input.references.iter().all(|reference| reference.kind() != Kind::Secret) {
            return Ok(());
        }
        for (path, entry) in after.iter() {
            let Entry::File { content, .. } = entry else { continue };
            let old = before.get(path).and_then(|_| before.read(path).ok());
            let new = content.bytes()?;
            if old.as_ref() == Some(&new) {
                continue;
            }
            self.secrets.add(new.clone());
            if let Some(old) = old.filter(|_| ready.planned.decrypts) {
                loss::check_file(path, &old, &new)?;
            }
        }
        Ok(())
    }
}
