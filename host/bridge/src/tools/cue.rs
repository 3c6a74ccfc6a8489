//! `cue export --out yaml PATH... [--path E] VALUES... [--expression E]`, in the fetched folder.

use std::path::Path;

use pkgfn_sdk::Result;
use serde_json::json;

use super::template::Job;
use crate::bridge::Command;
use crate::files;
use crate::flags::{Form, unknown_form};

const FORM: Form = Form { valued: &["--out", "--path", "--expression"], switches: &[] };

pub async fn run(command: &Command<'_>) -> Result<()> {
    let flags = FORM.read(&command.invocation.arguments)?;
    let (["export", inputs @ ..], Some("yaml")) = (flags.words.as_slice(), flags.last("--out")) else {
        return Err(unknown_form("cue export --out yaml PATH..."));
    };
    // kapp-controller passes an App's `paths` as they are written, so any other absolute one stays in the tree.
    let root = command.scope.find(".")?;
    let is_values = |input: &&str| {
        let path = Path::new(input);
        let is_fetched = || command.scope.find(path).is_ok_and(|real| real.starts_with(&root));
        path.is_absolute()
            && (path.parent().is_some_and(|folder| files::is_named(folder, files::VALUES)) || is_fetched())
    };
    let (values, paths): (Vec<_>, Vec<_>) = inputs.iter().copied().partition(is_values);
    let mut job = Job::new(command)?;
    job.tree = command.scope.tree(&root)?;
    job.add_values(&values)?;
    job.answer(json!({
        "paths": paths,
        "inputExpression": flags.last("--path").unwrap_or_default(),
        "outputExpression": flags.last("--expression").unwrap_or_default(),
    }))
    .await
}
