//! The sops template function: decrypts fetched files with the real `sops`.
//!
//! A call finds the encrypted files under the step's `paths`, and puts the private `keys` from its Secrets into a
//! [`Sandbox`]. Each file has its cloud key services hidden (`metadata`) and goes through sops. The returned tree has
//! the plain files in place of the encrypted ones.
//!
//! Plain text goes from sops's output straight into the returned tree, and is never written to a file here.

mod keys;
mod metadata;

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use futures::{StreamExt, stream};
use keys::{KeySource, Keys};
use pkgfn_inputs::is_within;
use pkgfn_sandbox::{Policy, Sandbox, revision};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Bytes, Error, Function, Info, Render, Rendered, Result, TemplateRequest, Tree};
use pkgfn_wire::TreeExt;
use schemars::JsonSchema;
use serde::Deserialize;

const CONCURRENT_FILES: usize = 4;
/// How much one call decrypts. All the plain text stays in memory.
const MOST_BYTES: u64 = 64 << 20;

/// The function for one user's own machine. Even there it uses only the keys that a step names.
pub fn function() -> Function {
    with_policy(Policy::LOCAL)
}

/// The function for a server, whose flags make the policy.
pub fn with_policy(policy: Policy) -> Function {
    Function::template(Sops { policy })
}

/// Replaces each fetched `NAME.sops.yml` or `NAME.sops.yaml` with a decrypted `NAME.yml` or `NAME.yaml`.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// Decrypts with armored PGP private keys that have no passphrase.
    pgp: Option<KeySource>,
    /// Decrypts with age identities.
    age: Option<KeySource>,
    /// The files and folders to decrypt. The default is all fetched files.
    #[serde(default)]
    paths: Vec<String>,
}

struct Sops {
    policy: Policy,
}

impl Render for Sops {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("sops", env!("CARGO_PKG_VERSION"))
    }

    fn check(&self, options: &Options) -> Result<()> {
        if options.pgp.is_none() && options.age.is_none() {
            return Err(Error::new("sops needs keys").help("set `age` or `pgp`, with a `privateKeysSecretRef`"));
        }
        Error::check(options.paths.iter().filter_map(|path| clean_path(path).err()))
    }

    fn revision(&self) -> String {
        revision::of_programs(&["sops"])
    }

    async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
        let TemplateRequest { options, context, mut tree, yaml, .. } = request;
        if yaml.is_some() {
            return Err(Error::new("sops decrypts fetched files, and cannot follow a step that makes documents")
                .help("make sops the first step"));
        }
        let files = encrypted_files(&tree, &options.paths)?;
        check_size(&tree, files.keys())?;
        let sandbox = Sandbox::new(self.policy, &context, &Tree::default()).await?;
        let keys = Keys::new(&context, &sandbox, options.pgp.as_ref(), options.age.as_ref())?;
        let pending: Vec<_> = files.keys().map(|file| decrypt(&sandbox, &keys, &tree, file)).collect();
        let outcomes: Vec<_> = stream::iter(pending).buffered(CONCURRENT_FILES).collect().await;

        let mut errors = Vec::new();
        for ((encrypted, decrypted), outcome) in files.iter().zip(outcomes) {
            tree.remove(encrypted);
            let stored = outcome.and_then(|text| match tree.get(decrypted) {
                Some(Entry::Directory) => Err(Error::new(format!("`{decrypted}` is a folder"))),
                _ => tree.insert(decrypted, Entry::File { content: text.into(), mode: 0o600 }),
            });
            errors.extend(stored.err().map(|error| error.at(encrypted, 0)));
        }
        // No key service was asked: every key is in the request.
        Error::check(errors).map(|()| Rendered::tree(tree).reusable(true))
    }
}

/// Each file to decrypt, and its name afterwards.
fn encrypted_files(tree: &Tree, paths: &[String]) -> Result<BTreeMap<String, String>> {
    let everything = [String::new()];
    let (mut files, mut folders) = (BTreeSet::new(), Vec::new());
    for path in if paths.is_empty() { &everything[..] } else { paths } {
        if let (folder, Entry::Directory) = tree.find(path)? {
            folders.push(folder);
        } else {
            // The file keeps its own name, even as a link, but is stored in its real folder.
            let path = clean_path(path)?;
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
            files.insert(clean_path(&format!("{}/{name}", tree.resolve(folder)?))?);
        }
    }
    // A linked folder is decrypted where it really is, and only once.
    let mut read = BTreeSet::new();
    while let Some(folder) = folders.pop() {
        if !read.insert(folder.clone()) {
            continue;
        }
        for (name, entry) in tree.below(&folder) {
            let target = if matches!(entry, Entry::Link(_)) { tree.resolve(name)? } else { name.to_owned() };
            match tree.get(&target) {
                Some(Entry::Directory) if is_within(&target, &folder) || is_within(&folder, &target) => {}
                Some(Entry::Directory) => folders.push(target),
                _ => drop(files.insert(name.to_owned())),
            }
        }
    }
    let with_new_name = |file: String| {
        let (stem, extension) = file.rsplit_once(".sops.").filter(|(_, it)| matches!(*it, "yml" | "yaml"))?;
        // `.sops.yaml` alone is sops's own configuration.
        let decrypted = Some(format!("{stem}.{extension}")).filter(|_| !stem.is_empty() && !stem.ends_with('/'))?;
        Some((file, decrypted))
    };
    Ok(files.into_iter().filter_map(with_new_name).collect())
}

/// A file counts once for each link to it, since each becomes a copy.
fn check_size<'a>(tree: &Tree, files: impl Iterator<Item = &'a String>) -> Result<()> {
    let sizes = files.map(|file| match tree.find(file) {
        Ok((_, Entry::File { content, .. })) => content.len(),
        _ => 0,
    });
    if sizes.fold(0, u64::saturating_add) > MOST_BYTES {
        return Err(Error::new(format!("the encrypted files exceed the limit of {:.0}", ByteSize(MOST_BYTES)))
            .help("list only those that the package needs in `paths`"));
    }
    Ok(())
}

async fn decrypt(sandbox: &Sandbox, keys: &Keys, tree: &Tree, file: &str) -> Result<Bytes> {
    let text = metadata::without_key_services(file, &tree.read(file)?)?;
    let mut sops = sandbox.command("sops")?;
    sops.envs(keys.environment());
    sops.args(["--config=/dev/null", "--input-type=yaml", "--output-type=yaml", "--decrypt", "/dev/stdin"]);
    sandbox.run(&mut sops, text.as_bytes()).await
}
