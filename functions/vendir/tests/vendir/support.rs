//! Calling the function, and comparing it with vendir.

use std::collections::BTreeMap;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub use pkgfn_fixture::archive::{gzip, tar, tgz, zip};
pub use pkgfn_fixture::*;
use pkgfn_sdk::proto::reference::Kind;
pub use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Fetched, Function, Network, Tree};
pub use pkgfn_vendir::Settings;
pub use serde_json::{Value, json};

pub const LOGIN: [(&str, &str); 2] = [("username", USERNAME), ("password", PASSWORD)];
pub const WRONG_LOGIN: [(&str, &str); 2] = [("username", USERNAME), ("password", "hunter2")];
pub const EMPTY_LOCK: &str = "apiVersion: imgpkg.carvel.dev/v1alpha1\nkind: ImagesLock\n";

/// The function as a shared server runs it, with a cache of its own.
pub struct Fetcher {
    function: Function,
    pub cache: Folder,
}

impl Fetcher {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let (cache, mut settings) = (Folder::new(), Settings::default());
        settings.cache_dir = Some(cache.path().into());
        change(&mut settings);
        Self { function: pkgfn_vendir::with_settings(settings), cache }
    }

    pub fn step(&self, options: Value) -> Trial {
        Trial::new(self.function.clone(), options)
    }

    /// Every file in the cache, finished or not.
    pub fn entries(&self) -> Vec<std::path::PathBuf> {
        std::fs::read_dir(self.cache.join("fetch")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }
}

/// A step with no cache.
pub fn step(options: Value) -> Trial {
    Trial::new(pkgfn_vendir::with_settings(Settings::default()), options)
}

pub fn trusting(authority: &Authority) -> Network {
    Network { ca_certificates: authority.pem().into(), ..Network::default() }
}

/// Each file's text, and each link as `-> target`.
pub fn files(tree: &Tree) -> BTreeMap<String, String> {
    let describe = |entry: &Entry| match entry {
        Entry::File { content, .. } => Some(String::from_utf8_lossy(&content.bytes().unwrap()).into_owned()),
        Entry::Link(target) => Some(format!("-> {target}")),
        Entry::Directory => None,
    };
    tree.iter().filter_map(|(path, entry)| Some((path.to_owned(), describe(entry)?))).collect()
}

pub fn names(fetched: &Fetched) -> Vec<String> {
    files(&fetched.tree).into_keys().collect()
}

pub fn text(fetched: &Fetched, path: &str) -> String {
    String::from_utf8(fetched.tree.read(path).unwrap().into()).unwrap()
}

pub fn mode(tree: &Tree, path: &str) -> u32 {
    if let Some(Entry::File { mode, .. }) = tree.get(path) { *mode } else { 0 }
}

/// Checks that a step fails with `expected` in its error, and without either password.
pub async fn fails(trial: &Trial, expected: &str) {
    let error = trial.fetch().await.map(|fetched| names(&fetched)).expect_err(expected).to_string();
    assert!(error.contains(expected), "expected `{expected}` in: {error}");
    assert!(!error.contains(PASSWORD) && !error.contains("hunter2"), "{error}");
}

/// Fetches, and if vendir is on PATH checks that it gives the same tree for the same options and Secrets.
pub async fn as_vendir(trial: &Trial) -> Fetched {
    let fetched = trial.fetch().await.unwrap_or_else(|error| panic!("{error}"));
    let Some(vendir) = peer("vendir") else { return fetched };

    let mut contents: Value = serde_json::from_slice(&trial.input.call.options).unwrap();
    let sources = contents.as_object_mut().unwrap().values_mut().filter_map(Value::as_object_mut);
    if let Some(sub_path) = sources.filter_map(|source| source.remove("subPath")).next() {
        contents["newRootPath"] = sub_path;
    }
    contents["path"] = ".".into();
    let mut documents = String::new();
    for reference in &trial.input.references {
        let is_secret = reference.kind() == Kind::Secret;
        let encode = |value: &[u8]| {
            if is_secret { BASE64_STANDARD.encode(value) } else { String::from_utf8_lossy(value).into() }
        };
        let data: BTreeMap<_, _> = reference.data.iter().map(|(key, value)| (key.as_str(), encode(value))).collect();
        let kind = if is_secret { "Secret" } else { "ConfigMap" };
        let format = if data.contains_key(".dockerconfigjson") { "kubernetes.io/dockerconfigjson" } else { "" };
        let metadata = json!({"name": reference.name});
        documents += &format!(
            "{}\n---\n",
            json!({"apiVersion": "v1", "kind": kind, "type": format, "metadata": metadata, "data": data})
        );
    }
    let directories = json!([{"path": "out", "contents": [contents]}]);
    documents +=
        &json!({"apiVersion": "vendir.k14s.io/v1alpha1", "kind": "Config", "directories": directories}).to_string();

    let home = Folder::new();
    let ca = home.write("ca.crt", trial.input.call.network.clone().unwrap_or_default().ca_certificates);
    if pkgfn_fixture::program("git-lfs").is_some() {
        home.write(".gitconfig", "[filter \"lfs\"]\nprocess = git-lfs filter-process\nrequired = true\n");
    }
    let mut command = Command::new(vendir);
    command.args(["sync", "-f", "-"]).current_dir(home.path()).env_clear().env("PATH", search_path());
    command.env("HOME", home.path()).env("SSL_CERT_FILE", &ca).env("GIT_SSL_CAINFO", &ca);
    run_with_input(&mut command, documents);

    let theirs = Tree::read_dir(&home.join("out")).unwrap();
    assert_eq!(files(&fetched.tree), files(&theirs));
    let outline =
        |tree: &Tree| tree.iter().map(|(path, _)| (path.to_owned(), mode(tree, path) & 0o100)).collect::<Vec<_>>();
    assert_eq!(outline(&fetched.tree), outline(&theirs));
    fetched
}

pub fn sha256(content: &[u8]) -> String {
    pkgfn_oci::Digest::of(content).hex().to_owned()
}

/// A server that answers every request with `body`.
pub fn serving(body: impl Into<Vec<u8>>) -> Web {
    let body = body.into();
    Web::start(move |_| WebResponse::ok(body.clone()))
}

/// A proxy that may change each of a registry's answers.
pub fn tampered(
    registry: &Registry,
    change: impl Fn(&WebRequest, WebResponse) -> WebResponse + Send + Sync + 'static,
) -> Web {
    let backend = registry.direct("").trim_end_matches('/').to_owned();
    Web::start(move |request| change(request, request.forward(&backend)))
}

/// Pushes a bundle with one file, `config.yml`.
pub fn push_bundle(registry: &Registry, name: &str, config: &str) -> String {
    registry.push_bundle(name, Folder::with_files(&[("config.yml", config), (".imgpkg/images.yml", EMPTY_LOCK)]).path())
}
