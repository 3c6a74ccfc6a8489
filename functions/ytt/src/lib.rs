//! The ytt template function: renders ytt templates natively.
//!
//! `inputs` turns a request's files, values and `options` into a job for `pkgfn_ytt_engine`, within the server's limits
//! (`flags`). The job runs on a thread of its own. What the templates print goes to the log, and the engine's output,
//! or its errors with their files and lines, is the step's result.

mod corrections;
mod flags;
mod inputs;
mod options;

pub use flags::LimitFlags;
use pkgfn_explain::Explainer;
use pkgfn_sdk::proto::Problem;
use pkgfn_sdk::{Error, Function, Info, Render, Rendered, Result, TemplateRequest, capability};
use pkgfn_ytt_engine::{Limits, Worker};

use crate::options::Options;

/// The function, with the limits that the `PKGFN_YTT_*` environment variables set. If one is invalid, calls fail.
pub fn function() -> Function {
    Function::template(Ytt { limits: None })
}

/// The function with the limits of a server's flags.
pub fn with_limits(flags: &LimitFlags) -> Function {
    Function::template(Ytt { limits: Some(flags.limits()) })
}

struct Ytt {
    limits: Option<Limits>,
}

impl Render for Ytt {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("ytt", env!("CARGO_PKG_VERSION")).capability(capability::VALUES)
    }

    async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
        let limits = match &self.limits {
            Some(limits) => limits.clone(),
            None => LimitFlags::from_environment()?.limits(),
        };
        let context = request.context.clone();
        let (explainer, (sender, receiver)) = (Explainer::of(&context), tokio::sync::oneshot::channel());
        let is_explained = explainer.is_some();
        // One thread does both, since to start another takes a tenth of a small render.
        let started = Worker::start(&limits.clone(), move |worker| match inputs::job(request, limits) {
            Ok(job) => {
                let files = is_explained.then(|| job.files.clone());
                worker.run(job, |outcome| drop(sender.send(Ok((outcome, files)))));
            }
            Err(error) => drop(sender.send(Err(error))),
        });
        started.map_err(failure)?;
        let (outcome, files) = receiver.await??;
        outcome.printed.lines().for_each(|line| context.report.info(line));
        if let Some((explainer, files)) = explainer.zip(files) {
            let in_files = context.blocking(move || Ok(corrections::in_files(&files))).await?;
            outcome.departures.iter().map(corrections::of).chain(in_files).for_each(|it| explainer.corrected(it));
        }
        // A template has no way to read the time, chance, the network or any file but those of the request.
        outcome.result.map(|yaml| Rendered::yaml(yaml).reusable(true)).map_err(failure)
    }
}

fn failure(error: pkgfn_ytt_engine::Error) -> Error {
    let problems = error.problems.into_iter().map(|problem| {
        let help = problem.notes();
        let (file, line) = problem.place.unwrap_or_default();
        Problem { message: problem.message, file, line, help }
    });
    Error::from_problems(problems.collect())
}
