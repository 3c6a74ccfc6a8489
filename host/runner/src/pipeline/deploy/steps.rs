//! Which steps a deploy stage can have, and what each is known by.

use pkgfn_sdk::{Error, Result, Stage, capability};

use crate::pipeline::{Pipeline, ReadyStep};
use crate::{FunctionRef, Step};

impl Pipeline<'_> {
    pub(in crate::pipeline) fn check_applier(&self) -> Result<()> {
        let mut appliers = self.stage(Stage::Deploy).filter(|ready| ready.can(capability::APPLY));
        let (step, problem) = match (appliers.next(), appliers.next(), self.stage(Stage::Deploy).last()) {
            (_, Some(second), _) => (second.step, "an earlier step applies the documents already"),
            (None, _, Some(last)) => (last.step, "no step of the stage applies the documents"),
            _ => return self.check_positions(),
        };
        let error = Error::new(format!("{step}: {problem}"));
        Err(step.origin.place(error.help("a deploy stage has exactly one applier, such as `kapp: {}`")))
    }

    fn check_positions(&self) -> Result<()> {
        let after = self.stage(Stage::Deploy).skip_while(|ready| !ready.can(capability::APPLY)).skip(1);
        Error::check(after.filter(|ready| ready.can(capability::BEFORE_APPLY)).map(|ReadyStep { step, .. }| {
            let error = Error::new(format!("{step}: the step changes the documents, and they are applied before it"));
            step.origin.parent().place(error.help("move it before the applier"))
        }))
    }

    /// What a step's state is saved under: its name, or else its function, numbered where that repeats. An image counts
    /// without its tag or digest. So the state outlives an upgrade of the function, and steps added around it.
    pub(super) fn state_key(&self, step: &Step) -> String {
        let base = |step: &Step| match (&step.name, &step.function) {
            (Some(name), _) | (None, FunctionRef::Name(name)) => name.clone(),
            (None, FunctionRef::Image(image)) => {
                let last = image.split('@').next().and_then(|name| name.rsplit('/').next());
                last.and_then(|name| name.split(':').next()).unwrap_or_default().to_owned()
            }
        };
        let earlier = self.app.stage(Stage::Deploy).take(step.number - 1);
        match earlier.filter(|other| base(other) == base(step)).count() {
            0 => base(step),
            repeats => format!("{}#{}", base(step), repeats + 1),
        }
    }
}
