//! The private keys of one call, in the forms that sops looks for.

use std::ffi::OsString;

use base64::Engine;
use pkgfn_sandbox::Sandbox;
use pkgfn_sdk::{Context, Error, Result, SecretRef};
use schemars::JsonSchema;
use serde::Deserialize;

const ARMOR_BEGIN: &str = "-----BEGIN PGP PRIVATE KEY BLOCK-----";
const ARMOR_END: &str = "-----END PGP PRIVATE KEY BLOCK-----";

/// Where private keys are.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeySource {
    /// A Secret, each of whose values holds one or more keys.
    private_keys_secret_ref: SecretRef,
}

/// The variables that lead sops to the keys.
pub struct Keys(Vec<(&'static str, OsString)>);

impl Keys {
    pub fn new(context: &Context, sandbox: &Sandbox, pgp: Option<&KeySource>, age: Option<&KeySource>) -> Result<Self> {
        // sops reads a keyring itself. Its fallback, gpg, would leave an agent behind that holds the keys.
        let mut variables = vec![("SOPS_GPG_EXEC", "/dev/null".into()), ("GNUPGHOME", sandbox.home().into())];
        if let Some(source) = pgp {
            let keyring = keyring(&source.text(context)?).ok_or_else(|| {
                source.lacks("armored PGP private key").help("export one with `gpg --armor --export-secret-keys`")
            })?;
            sandbox.write("home/secring.gpg", &keyring)?;
        }
        if let Some(source) = age {
            let identities = identities(&source.text(context)?).ok_or_else(|| {
                source.lacks("age identity").help("an identity is a line that starts with `AGE-SECRET-KEY-`")
            })?;
            variables.push(("SOPS_AGE_KEY", identities.into()));
        }
        Ok(Self(variables))
    }

    pub fn environment(&self) -> impl Iterator<Item = (&str, &OsString)> {
        self.0.iter().map(|(name, value)| (*name, value))
    }
}

impl KeySource {
    fn text(&self, context: &Context) -> Result<String> {
        let values = context.secret(&self.private_keys_secret_ref)?.data.values();
        Ok(values.map(|value| encoding_rs::UTF_8.decode(value).0).collect::<Vec<_>>().join("\n"))
    }

    fn lacks(&self, what: &str) -> Error {
        Error::new(format!("the Secret `{}` holds no {what}", self.private_keys_secret_ref.name))
    }
}

/// The lines that are identities. Others are left out: sops would quote one that it cannot read, and would run the
/// program that a plugin's identity names.
fn identities(text: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| line.starts_with("AGE-SECRET-KEY-")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// A keyring is the packets of its keys one after another, and armor is those packets in base64.
fn keyring(text: &str) -> Option<Vec<u8>> {
    let mut keyring = Vec::new();
    for block in text.split(ARMOR_BEGIN).skip(1) {
        let lines = block.split_once(ARMOR_END)?.0.lines().map(str::trim);
        let is_header_or_checksum = |line: &str| line.contains(':') || (line.len() == 5 && line.starts_with('='));
        let packets: String = lines.filter(|line| !is_header_or_checksum(line)).collect();
        base64::engine::general_purpose::STANDARD.decode_vec(packets, &mut keyring).ok()?;
    }
    (!keyring.is_empty()).then_some(keyring)
}
