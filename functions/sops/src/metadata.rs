//! Keeping sops to the step's own keys.
//!
//! An encrypted file lists its keys under `sops`, and sops tries them all. For a key in a cloud's key service it would
//! use the identity of the machine that it runs on, and for Vault it would call whatever address the file gives.

use pkgfn_sdk::{Documents, Error, Result};
use pkgfn_wire::yaml_error;
use serde_json::Value;

const SERVICES: [&str; 5] = ["kms", "gcp_kms", "hckms", "azure_kv", "hc_vault"];
/// Put before a field's name, which sops then does not know and passes over.
const UNUSED: &str = "unused_";

/// The file with its key services hidden. It is edited as text, since comments are part of what is encrypted.
pub fn without_key_services(file: &str, bytes: &[u8]) -> Result<String> {
    let text = pkgfn_yaml::decode(bytes).map_err(|error| yaml_error(file, error))?;
    let (mut edited, mut in_metadata) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        if !line.starts_with([' ', '#', '\r', '\n']) {
            in_metadata = line.trim_end() == "sops:";
        }
        let field = line.trim_start_matches([' ', '-']);
        let names_service = in_metadata && field.split_once(':').is_some_and(|(name, _)| SERVICES.contains(&name));
        edited.extend([&line[..line.len() - field.len()], if names_service { UNUSED } else { "" }, field]);
    }

    // The edit suits files as sops writes them; this check holds for any.
    let documents = Documents::parse(file, edited.as_bytes())?;
    if !documents.iter().any(|document| document["sops"].is_object()) {
        return Err(Error::new("it is not encrypted: it has no `sops` field").help("encrypt it, or rename it"));
    }
    let fields = documents.iter().filter_map(|document| document.as_object()).flatten();
    let mut metadata = fields.filter(|(name, _)| name.to_uppercase() == "SOPS");
    match metadata.find_map(|(_, keys)| foreign_keys(keys)) {
        Some(name) => Err(Error::new(format!("it lists keys under `{name}`, and only age and PGP keys can be used"))),
        None => Ok(edited),
    }
}

/// The name of a field that lists keys other than age or PGP ones.
fn foreign_keys(group: &Value) -> Option<&str> {
    group.as_object()?.iter().find_map(|(name, value)| match (name.as_str(), value) {
        ("age" | "pgp", _) => None,
        (name, _) if name.starts_with(UNUSED) => None,
        ("key_groups", Value::Array(groups)) => groups.iter().find_map(foreign_keys),
        (_, Value::Array(keys)) if keys.is_empty() => None,
        (name, Value::Array(_) | Value::Object(_)) => Some(name),
        _ => None,
    })
}
