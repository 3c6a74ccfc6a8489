//! The template stage, and the values that go into it.

use pkgfn_sdk::proto::{Log, log::Level, reference::Kind};
use pkgfn_sdk::{Bytes, Error, Event, Result, ResultExt, Stage, Tree, ValuesFile, capability};

use super::{Pipeline, StepHost};
use crate::Update;
use crate::manifest::legacy;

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
            let mut input = ready.input.clone();
            input.tree = Some(rendering.tree.clone());
            input.yaml = rendering.yaml.take();
            let had_documents = input.yaml.is_some();
            let work = async {
                let rendered =
                    ready.function.client.template(input, ready.timeout(), &StepHost::new(self, ready)).await?;
                if had_documents && rendered.yaml.is_none() {
                    return Err(Error::new("this step makes no documents, so the previous step's would be lost")
                        .help("put it before the steps that make documents"));
                }
                Ok(rendered)
            };
            let rendered = self.tracked(ready.step, work).await?;
            rendering = Rendering { tree: rendered.tree.unwrap_or(rendering.tree), yaml: rendered.yaml };
        }
        Ok(rendering)
    }

    /// Gives a values file to the template step numbered `step`, or to the first that takes values.
    pub fn add_values(&mut self, step: Option<usize>, file: ValuesFile) -> Result<()> {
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
                    ready.input.values.extend(ValuesFile::from_reference(&secret.context(ready.step)?));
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
