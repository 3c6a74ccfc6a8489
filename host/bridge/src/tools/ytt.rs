//! `ytt -f PATH... [-f INLINE] [--file-mark M]... [--data-values-file F]...`

use std::collections::BTreeMap;
use std::path::Path;

use pkgfn_runner::manifest::legacy::{self, carrier};
use pkgfn_sdk::{Bytes, Error, Result};
use serde_json::json;

use super::marked;
use super::template::Job;
use crate::bridge::Command;
use crate::files;
use crate::flags::Form;
use crate::tenant::Tenant;

const NO_VALIDATION: &str = "--dangerous-data-values-disable-validation";
const FORM: Form = Form {
    valued: &["--file", "--file-mark", "--data-values-file", "--output"],
    switches: &["--ignore-unknown-comments", "--data-values-schema-inspect", NO_VALIDATION],
};
/// No real Secret has a space in its name.
const INLINE_SECRET: &str = "inline files";

pub async fn run(command: &Command<'_>) -> Result<()> {
    let flags = FORM.read(&command.invocation.arguments)?;
    flags.expect_words(&[], "ytt -f PATH...")?;
    let (mut paths, marks, values) = (flags.all("--file"), flags.all("--file-mark"), flags.all("--data-values-file"));
    let mut job = Job::new(command, &[&paths[..], &values[..]].concat())?;
    let is_inline = |path: &mut &str| {
        files::is_named(Path::new(path), files::INLINE) && files::reconcile_folder(Path::new(path)).is_none()
    };
    let mut inline = paths.pop_if(is_inline).map(|folder| command.scope.flat(folder)).transpose()?.unwrap_or_default();
    if marks.contains(&carrier::TEMPLATE_GUARD) {
        job.reads_documents = paths.contains(&"-") || job.is_piped;
        return marked::run(job, inline, &values, flags.is_on(NO_VALIDATION)).await;
    }

    let mut options = json!({
        "paths": job.add_paths(&paths)?,
        "fileMarks": marks,
        "ignoreUnknownComments": flags.is_on("--ignore-unknown-comments"),
    });
    match (flags.is_on("--data-values-schema-inspect"), flags.last("--output")) {
        (false, None | Some("yaml")) => {}
        (true, Some("openapi-v3")) => options["inspect"] = "schema".into(),
        _ => return Err(Error::new("the output is YAML, or with --data-values-schema-inspect, --output=openapi-v3")),
    }
    job.add_values(&values)?;
    job.values.extend(job.relay.take_values());
    inline.extend(job.relay.take_overlays());
    let mut tenant = job.tenant(options).await?;
    adjust(&mut tenant, inline, flags.is_on(NO_VALIDATION));
    let rendering = job.run(&mut tenant).await?;
    job.finish(rendering.yaml)
}

/// Gives the tenant's ytt step more files. They go as a Secret, since some of them may come from one.
pub fn adjust(tenant: &mut Tenant<'_>, inline: BTreeMap<String, Bytes>, skips_validation: bool) {
    if !inline.is_empty() {
        tenant.add_secret(INLINE_SECRET, inline);
        legacy::add_inline_secrets(&mut tenant.app.steps[0], vec![INLINE_SECRET.into()]);
    }
    if let (true, Some(options)) = (skips_validation, tenant.app.steps[0].options.as_object_mut()) {
        options.insert("dangerousDataValuesDisableValidation".into(), true.into());
    }
}
