//! The template stage, and the values that go into it.

mod loss;

use pkgfn_sdk::proto::{Log, log::Level, reference::Kind};
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, Error, Event, Result, ResultExt, Stage, Tree, ValuesFile, capability};

use super::{Pipeline, ReadyStep, StepHost, ciphertext};
use crate::manifest::legacy;
use crate::{SopsStep, Update};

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
            rendering = self.tracked(ready.step, self.render(ready, rendering)).await?;
        }
        Ok(rendering)
    }

    /// Runs one step, and checks that nothing was lost in it or left encrypted.
    async fn render(&self, ready: &ReadyStep<'_>, before: Rendering) -> Result<Rendering> {
        let mut input = ready.input.clone();
        (input.tree, input.yaml) = (Some(before.tree.clone()), before.yaml.clone());
        self.secrets.enter(ready.step, &input);
        let (sops, reads) = (self.sops_step(), legacy::reads(&ready.function.description.name, ready.step, &input));
        if sops == SopsStep::Present {
            ciphertext::check_values(legacy::own_values(ready.step, &input).iter().chain(&input.values))?;
        }
        let rendered = ready.function.client.template(input, ready.timeout(), &StepHost::new(self, ready)).await?;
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
        Ok(Rendering { tree: rendered.tree.unwrap_or(before.tree), yaml: rendered.yaml })
    }

    /// Whether the App has a sops step, in this run or beside it.
    pub fn sops_step(&self) -> SopsStep {
        let has_one = self.stage(Stage::Template).any(|ready| ready.function.description.name == legacy::DECRYPTS);
        if has_one { SopsStep::Present } else { self.surroundings.sops }
    }

    /// The files that a step writes with a Secret at hand, as when it decrypts, are as secret as that.
    fn note_new_files(&self, ready: &ReadyStep<'_>, before: &Tree, after: &Tree) -> Result<()> {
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
            if let Some(old) = old.filter(|_| ready.function.description.name == legacy::DECRYPTS) {
                loss::check_file(path, &old, &new)?;
            }
        }
        Ok(())
    }

    /// Gives a values file to the template step numbered `step`, or to the first that takes values.
    pub fn add_values(&mut self, step: Option<usize>, file: ValuesFile) -> Result<()> {
        // kapp-controller does not say which values came from a Secret.
        if self.surroundings.is_bridged {
            self.secrets.add(file.data.clone());
        }
        let mut steps = self.steps.iter_mut().filter(|ready| ready.step.stage == Stage::Template);
        let ready =
            steps.find(|ready| step.map_or(ready.can(capability::VALUES), |number| ready.step.number == number));
        let ready =
            ready.ok_or_else(|| Error::new(format!("no template step takes values, so {} is unused", file.name)))?;
        if !ready.can(capability::VALUES) {
            return Err(Error::new(format!("{} takes no values, so {} is unused", ready.step, file.name)));
        }
        ready.input.values.push(file);
        Ok(())
    }

    pub(super) async fn add_install_values(&mut self) -> Result<()> {
        let Some(first) = self.stage(Stage::Template).next().map(|ready| ready.step) else { return Ok(()) };
        let mut steps = self.steps.iter_mut().filter(|ready| ready.step.stage == Stage::Template);
        match steps.find(|ready| ready.can(capability::VALUES) && legacy::gets_install_values(ready.step)) {
            Some(ready) => {
                for name in &self.app.values_secrets {
                    let secret = self.surroundings.reference(Kind::Secret, &self.app.metadata.namespace, name).await;
                    let files = ValuesFile::from_reference(&secret.context(ready.step)?);
                    files.iter().for_each(|file| self.secrets.add(file.data.clone()));
                    ready.input.values.extend(files);
                }
            }
            // kapp-controller goes on too, in silence.
            None if !self.app.values_secrets.is_empty() => {
                let message = "no template step takes the PackageInstall's values".into();
                self.progress.update(first, Update::Event(Event::Log(Log { level: Level::Warning.into(), message })));
            }
            None => {}
        }
        Ok(())
    }
}
