//! `sops --config=FILE --decrypt FILE`, with keys in `GNUPGHOME` or `SOPS_AGE_KEY_FILE`.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use pkgfn_runner::SopsStep;
use pkgfn_sdk::{Error, Result};
use serde_json::json;

use super::template::Job;
use crate::bridge::Command;
use crate::flags::{Form, unknown_form};
use crate::invocation::{AGE_FILE, PGP_FOLDER};
use crate::output::Stream;

const FORM: Form = Form { valued: &["--config"], switches: &["--decrypt"] };
const KEYS: &str = "private keys";

pub async fn run(command: &Command<'_>) -> Result<()> {
    let flags = FORM.read(&command.invocation.arguments)?;
    let ([file], true) = (flags.words.as_slice(), flags.is_on("--decrypt")) else {
        return Err(unknown_form("sops --decrypt FILE"));
    };
    // kapp-controller puts the keys beside the configuration. The other variable may be left from a user's shell.
    let folder = flags.last("--config").and_then(|config| Path::new(config).parent()).unwrap_or(Path::new(""));
    let given = |name| command.invocation.variable(name).map(Path::new).filter(|path| path.starts_with(folder));
    let (kind, keys) = match (given(AGE_FILE), given(PGP_FOLDER)) {
        (Some(file), _) => ("age", command.scope.read(file)?),
        (None, Some(folder)) => ("pgp", armor(&command.scope.read(folder.join("secring.gpg"))?).into()),
        (None, None) => return Err(Error::new(format!("neither {AGE_FILE} nor {PGP_FOLDER} names the keys"))),
    };
    let mut job = Job::new(command, &[*file])?;
    job.tree.add_file("file.sops.yml", command.scope.read(file)?)?;
    // kapp-controller writes the result over this one, so the runner must see what that would lose.
    let plain = file.rsplit_once(".sops.").map(|(stem, extension)| format!("{stem}.{extension}"));
    if let Some(plain) = plain.filter(|plain| command.scope.folder.join(plain).is_file()) {
        job.tree.add_file("file.yml", command.scope.read(plain)?)?;
    }
    let mut tenant = job.tenant(json!({kind: {"privateKeysSecretRef": {"name": KEYS}}})).await?;
    tenant.surroundings.sops = SopsStep::Present;
    tenant.add_secret(KEYS, [("keys".into(), keys)].into());
    command.output.write(Stream::Stdout, job.run(&mut tenant).await?.tree.read("file.yml")?)
}

/// A keyring in the form that a step's Secret has.
fn armor(keyring: &[u8]) -> String {
    let packets = BASE64_STANDARD.encode(keyring);
    format!("-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{packets}\n-----END PGP PRIVATE KEY BLOCK-----\n")
}
