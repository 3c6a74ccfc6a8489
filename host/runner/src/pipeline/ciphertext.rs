//! In an App with a sops step, what sops encrypted is not deployed in place of what it hides.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use pkgfn_redact::readings;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Document, Error, Result, Tree, ValuesFile};
use serde_json::Value;

use super::stream;
use crate::cluster::{Cluster, group_version};
use crate::environment::SopsStep;

/// sops writes each value as `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`, in every format.
const CIPHER: &str = "AES256_GCM";
const START: &[u8] = b"ENC[AES256_GCM,data:";
/// The length of a value's nonce, in base64.
const NONCE: usize = 44;
/// A field of the metadata that decrypting needs.
const METADATA: &[u8] = b"lastmodified";
const LARGEST_FILE: u64 = 64 << 20;
const HELP: &str = "sops decrypts only YAML files named NAME.sops.yml or NAME.sops.yaml, within its step's `paths`; \
                    rename the file, or keep it from this step";

/// One of these is in any document with ciphertext, also after base64 once or twice. The others are not parsed.
static SIGNS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let encodings = |text: &String| {
        [0, 1, 2].map(|offset: usize| {
            let encoded = BASE64_STANDARD.encode(format!("{}{text}", " ".repeat(offset)));
            encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
        })
    };
    let once = encodings(&CIPHER.into());
    once.iter().flat_map(encodings).chain(once.clone()).chain([CIPHER.into()]).collect()
});

/// Refuses an encrypted file of values. A template could hash or test one of them, and leave no trace in its output.
pub fn check_values<'a>(files: impl IntoIterator<Item = &'a ValuesFile>) -> Result<()> {
    let is_encrypted = |file: &&ValuesFile| {
        nonce(&file.data).is_some() && stream::parse(&file.data).any(|document| document["sops"].is_object())
    };
    let refuse = |file: &ValuesFile| Error::new("these values are still encrypted").at(&file.name, 0).help(HELP);
    Error::check(files.into_iter().filter(is_encrypted).map(refuse))
}

/// Refuses documents with ciphertext. `tree` has the files that they were made of.
pub fn check_documents(sops: SopsStep, yaml: &[u8], tree: &Tree) -> Result<()> {
    let signs = match sops {
        SopsStep::Absent => return Ok(()),
        SopsStep::Unknown => &SIGNS[SIGNS.len() - 1..],
        SopsStep::Present => &SIGNS[..],
    };
    let has_sign = |text: &&[u8]| signs.iter().any(|sign| memmem::find(text, sign.as_bytes()).is_some());
    let documents = stream::documents(yaml).filter(has_sign).flat_map(stream::parse);
    documents.into_iter().try_for_each(|document| check(sops, &document, tree))
}

fn check(sops: SopsStep, document: &Document, tree: &Tree) -> Result<()> {
    let (mut found, mut has_metadata) = (None, false);
    for reading in readings(document.to_string().as_bytes()) {
        found = found.or_else(|| nonce(&reading.text).map(<[u8]>::to_vec));
        has_metadata |= memmem::find(&reading.text, METADATA).is_some();
    }
    let Some(nonce) = found else { return Ok(()) };
    let id = document.id();
    let group = id.api_version.split_once('/').map_or("", |(group, _)| group);
    let is_custom = group.contains('.') && !group.ends_with(".k8s.io") && !group.starts_with("ENC[");
    // With the metadata, the resource's controller can decrypt it.
    if (is_custom && has_metadata) || (sops == SopsStep::Unknown && (is_custom || !document["sops"].is_object())) {
        return Ok(());
    }
    let file = encrypted_file(tree, &nonce);
    if is_custom && file.is_none() {
        return Ok(());
    }
    let is_named = [&id.kind, &id.name].iter().all(|text| !text.is_empty() && !text.contains(CIPHER));
    let what = if is_named { format!("{} `{}`", id.kind, id.name) } else { "a document".into() };
    Err(Error::new(format!("{what} has values that are still encrypted")).at(file.unwrap_or_default(), 0).help(HELP))
}

/// Refuses an encrypted custom resource whose kind has no `sops` field. The API server would drop that field, and
/// without it no controller can decrypt the rest. A kind whose schema cannot be found gets the benefit of the doubt.
pub async fn check_kinds(sops: SopsStep, yaml: &[u8], cluster: &Cluster) -> Result<()> {
    if sops != SopsStep::Present {
        return Ok(());
    }
    let encrypted = stream::documents(yaml).filter(|text| memmem::find(text, START).is_some()).flat_map(stream::parse);
    let encrypted = encrypted.filter(|document| document["sops"].is_object());
    let kinds: BTreeMap<_, _> = encrypted.map(|it| it.id()).map(|id| ((id.api_version, id.kind), id.name)).collect();
    for ((api_version, kind), name) in kinds {
        let Some((group, version)) = api_version.split_once('/') else { continue };
        let schema = match declared_schema(yaml, group, version, &kind) {
            Some(schema) => schema,
            None => served_schema(cluster, group, version, &kind).await.unwrap_or_default(),
        };
        let fields =
            schema["properties"].as_object().filter(|_| schema["x-kubernetes-preserve-unknown-fields"] != true);
        if fields.is_some_and(|fields| !fields.contains_key("sops")) {
            let message =
                format!("{kind} `{name}` has values that are still encrypted, and its kind has no `sops` field");
            return Err(Error::new(message).help(HELP));
        }
    }
    Ok(())
}

/// A kind's schema, if its CustomResourceDefinition is among the documents.
fn declared_schema(yaml: &[u8], group: &str, version: &str, kind: &str) -> Option<Value> {
    let candidates = stream::documents(yaml).filter(|text| memmem::find(text, group.as_bytes()).is_some());
    let definition = candidates.flat_map(stream::parse).find(|it| {
        it.kind() == "CustomResourceDefinition"
            && it.text("/spec/group") == group
            && it.text("/spec/names/kind") == kind
    })?;
    let version = definition["spec"]["versions"].as_array()?.iter().find(|it| it["name"] == version)?;
    Some(version["schema"]["openAPIV3Schema"].clone())
}

/// From OpenAPI, which every account may read.
async fn served_schema(cluster: &Cluster, group: &str, version: &str, kind: &str) -> Option<Value> {
    let api_version = format!("{group}/{version}");
    group_version(&api_version).ok()?;
    let api = cluster.get_path(&format!("/openapi/v3/apis/{api_version}")).await.ok()??;
    let is_its = |schema: &&Value| {
        let served = &schema["x-kubernetes-group-version-kind"][0];
        served["group"] == group && served["kind"] == kind
    };
    api["components"]["schemas"].as_object()?.values().find(is_its).cloned()
}

/// The nonce of the first encrypted value in a text, which no other value has.
fn nonce(text: &[u8]) -> Option<&[u8]> {
    memmem::find_iter(text, START).find_map(|at| {
        let rest = &text[at + START.len()..];
        let rest = rest[memchr::memchr(b',', rest)?..].strip_prefix(b",iv:")?;
        rest.split_at_checked(NONCE).filter(|(_, rest)| rest.starts_with(b",tag:")).map(|(nonce, _)| nonce)
    })
}

/// The file that sops wrote a value into.
fn encrypted_file<'a>(tree: &'a Tree, nonce: &[u8]) -> Option<&'a str> {
    let is_source = |entry: &Entry| match entry {
        Entry::File { content, .. } if content.len() <= LARGEST_FILE => {
            content.bytes().is_ok_and(|text| [nonce, METADATA].iter().all(|part| memmem::find(&text, part).is_some()))
        }
        _ => false,
    };
    tree.iter().find(|(_, entry)| is_source(entry)).map(|(path, _)| path)
}
