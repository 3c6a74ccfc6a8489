//! The sops function with the real sops, age and gpg, served as in a cluster.

use std::path::PathBuf;
use std::process::Command;

use pkgfn_connect::Security;
use pkgfn_fixture::{Folder, FunctionServer, Registry, TrialExt, program, run, search_path};
use pkgfn_sdk::Tree;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::tree::Entry;
use serde_json::{Value, json};

const PLAIN: &str = "#@data/values\npassword: hunter2\nkms: not a key service\n---\nsecond: true\n";

struct Sops {
    server: FunctionServer,
    program: PathBuf,
    scratch: Folder,
    /// An age identity that the server has in its own environment.
    identity: String,
}

impl Sops {
    /// Confined wherever the kernel allows.
    fn start(flags: &[&str]) -> Option<Self> {
        let (program, identity) = (program("sops")?, new_identity()?);
        let mut command = Command::new(env!("CARGO_BIN_EXE_pkgfn-sops"));
        command.args(flags).env("PKGFN_UNCONFINED", (!pkgfn_sandbox::is_supported()).to_string());
        let server = FunctionServer::start(command.env("SOPS_AGE_KEY", &identity));
        Some(Self { server, program, scratch: Folder::new(), identity })
    }

    fn encrypt(&self, flags: &[&str]) -> String {
        let mut command = Command::new(&self.program);
        command.env_clear().env("PATH", search_path()).env("GNUPGHOME", self.scratch.path());
        run(command
            .current_dir(self.scratch.path())
            .args(flags)
            .arg("--encrypt")
            .arg(self.scratch.write("in.yml", PLAIN)))
    }

    fn encrypt_for(&self, identity: &str) -> String {
        self.encrypt(&["--age", recipient(identity)])
    }

    fn trial(&self, options: Value) -> Trial {
        Trial::new(pkgfn_connect::connect(&self.server.endpoint, &Security::default()).unwrap(), options)
    }

    fn with_age(&self, identity: &str, paths: &[&str]) -> Trial {
        let options = json!({"age": {"privateKeysSecretRef": {"name": "keys"}}, "paths": paths});
        self.trial(options).secret("keys", &[("key.txt", identity)])
    }

    /// Makes a PGP key, and returns its fingerprint and its armored private key.
    fn new_pgp_key(&self, name: &str, algorithm: &str) -> Option<(String, String)> {
        let (gpg, gpgconf) = (program("gpg")?, program("gpgconf")?);
        let home = self.scratch.path();
        let gpg = |arguments: &[&str]| {
            run(Command::new(&gpg).env("GNUPGHOME", home).args(["--batch", "--passphrase="]).args(arguments))
        };
        gpg(&["--quick-generate-key", name, algorithm, "default", "never"]);
        let listing = gpg(&["--with-colons", "--list-keys", name]);
        let fingerprint = listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().replace(':', "");
        let armored = gpg(&["--armor", "--comment=For a test", "--export-secret-keys", name]);
        run(Command::new(gpgconf).env("GNUPGHOME", home).args(["--kill", "all"]));
        Some((fingerprint, armored))
    }
}

fn new_identity() -> Option<String> {
    Some(run(&mut Command::new(program("age-keygen")?)))
}

fn recipient(identity: &str) -> &str {
    identity.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap()
}

async fn decrypted(trial: Trial) -> Tree {
    let rendered = trial.render().await.unwrap();
    assert!(rendered.yaml.is_none());
    assert_eq!(trial.logs(), [""; 0]);
    rendered.tree.unwrap()
}

async fn error(trial: Trial) -> String {
    trial.render().await.unwrap_err().to_string()
}

fn files(tree: &Tree) -> Vec<&str> {
    tree.iter().filter(|(_, entry)| !matches!(entry, Entry::Directory)).map(|(name, _)| name).collect()
}

#[tokio::test]
async fn encrypted_files_are_replaced_and_nothing_stays_on_disk() {
    let (Some(sops), Some(identity)) = (Sops::start(&[]), new_identity()) else { return };
    let encrypted = sops.encrypt_for(&identity);
    let with_files = |paths| {
        let names = ["--help.sops.yml", "a/b.sops.yaml", "a/c.sops.json", "d.sops.yml"];
        let trial = sops.with_age(&identity, paths).file(".sops.yaml", "creation_rules: []");
        names.iter().fold(trial, |trial, name| trial.file(name, &encrypted))
    };

    let tree =
        decrypted(with_files(&[]).file("windows.sops.yml", format!("\u{feff}{}", encrypted.replace('\n', "\r\n"))))
            .await;
    assert_eq!(files(&tree), ["--help.yml", ".sops.yaml", "a/b.yaml", "a/c.sops.json", "d.yml", "windows.yml"]);
    for name in ["--help.yml", "a/b.yaml", "windows.yml"] {
        assert_eq!(tree.read(name).unwrap(), PLAIN);
    }
    assert!(matches!(tree.get("d.yml"), Some(Entry::File { mode: 0o600, .. })));

    let tree = decrypted(with_files(&["a", "./d.sops.yml", "a/b.sops.yaml"])).await;
    assert_eq!(files(&tree), ["--help.sops.yml", ".sops.yaml", "a/b.yaml", "a/c.sops.json", "d.yml"]);
    assert!(!sops.server.has_temporary_files());
}

#[tokio::test]
async fn pgp_keys_of_a_secret_all_work() {
    let Some(sops) = Sops::start(&[]) else { return };
    let (Some(rsa), Some(curve)) = (sops.new_pgp_key("rsa", "default"), sops.new_pgp_key("curve", "future-default"))
    else {
        return;
    };
    let trial = sops
        .trial(json!({"pgp": {"privateKeysSecretRef": {"name": "keys"}}}))
        .file("1.sops.yml", sops.encrypt(&["--pgp", &rsa.0]))
        .file("2.sops.yml", sops.encrypt(&["--pgp", &curve.0]));
    let tree = decrypted(trial.clone().secret("keys", &[("1.asc", &rsa.1), ("2.asc", &curve.1)])).await;
    assert_eq!([tree.read("1.yml").unwrap(), tree.read("2.yml").unwrap()], [PLAIN; 2]);

    let failure = trial.clone().secret("keys", &[("1.asc", &rsa.1)]).render().await.unwrap_err();
    assert_eq!(failure.problems().iter().map(|problem| &problem.file).collect::<Vec<_>>(), ["2.sops.yml"]);
    assert!(error(trial.secret("keys", &[("1.asc", "nonsense")])).await.contains("no armored PGP private key"));
    assert!(!sops.server.has_temporary_files());
}

#[tokio::test]
async fn a_server_does_not_lend_its_own_key() {
    let (Some(sops), Some(other)) = (Sops::start(&[]), new_identity()) else { return };
    let message = error(sops.with_age(&other, &[]).file("a.sops.yml", sops.encrypt_for(&sops.identity))).await;
    assert!(message.contains("a.sops.yml") && message.contains(recipient(&sops.identity)), "{message}");
    assert!(!message.contains("AGE-SECRET-KEY"), "{message}");
}

#[tokio::test]
async fn a_files_key_services_are_never_called() {
    // Without the kernel's help, as on a laptop.
    let (Some(sops), Some(vault)) = (Sops::start(&["--unconfined"]), Registry::start()) else { return };
    let (identity, other) = (new_identity().unwrap(), new_identity().unwrap());
    let key = json!({
        "vault_address": vault.url(), "engine_path": "transit", "key_name": "k",
        "created_at": "2025-01-01T00:00:00Z", "enc": "vault:v1:x",
    });
    let listing = |field| sops.encrypt_for(&identity).replace("sops:\n", &format!("sops:\n    {field}: [{key}]\n"));

    let tree = decrypted(sops.with_age(&identity, &[]).file("a.sops.yml", listing("hc_vault"))).await;
    assert_eq!(tree.read("a.yml").unwrap(), PLAIN);
    error(sops.with_age(&other, &[]).file("a.sops.yml", listing("hc_vault"))).await;
    let disguised = error(sops.with_age(&other, &[]).file("a.sops.yml", listing("\"hc_vault\""))).await;
    assert!(disguised.contains("only age and PGP"), "{disguised}");
    assert!(vault.take_requests().is_empty());
}

#[tokio::test]
async fn bad_input_is_named() {
    let (Some(sops), Some(identity)) = (Sops::start(&[]), new_identity()) else { return };
    let encrypted = sops.encrypt_for(&identity);
    let valid = sops.with_age(&identity, &[]);
    let truncated = &identity[..identity.len() - 3];
    let tampered: Vec<_> = encrypted.lines().filter(|line| !line.starts_with("kms:")).collect();
    for (trial, fault) in [
        (sops.trial(json!({})), "needs keys"),
        (sops.with_age("hunter2", &[]), "holds no age identity"),
        (sops.with_age(truncated, &[]).file("a.sops.yml", &encrypted), "a.sops.yml"),
        (sops.with_age(&identity, &["../a"]), "leaves the tree"),
        (sops.with_age(&identity, &["missing"]), "no `missing`"),
        (valid.clone().yaml(""), "make sops the first step"),
        (valid.clone().file("a.sops.yml", PLAIN), "not encrypted"),
        (valid.clone().file("a.sops.yml", tampered.join("\n")), "MAC mismatch"),
        (valid.clone().file("a.sops.yml", &encrypted).file("a.yml/kept", ""), "`a.yml` is a folder"),
    ] {
        let message = error(trial).await;
        assert!(message.contains(fault), "{message}");
        assert!(!message.contains("hunter2") && !message.contains(&truncated[truncated.len() - 20..]), "{message}");
    }
}

#[tokio::test]
async fn links_count_towards_the_size_limit() {
    let mut tree = Tree::default();
    tree.add_file("large", "#".repeat(1 << 20)).unwrap();
    for number in 0..65 {
        tree.insert(&format!("{number}.sops.yml"), Entry::Link("large".into())).unwrap();
    }
    let trial = Trial::new(pkgfn_sops::function(), json!({"age": {"privateKeysSecretRef": {"name": "keys"}}}));
    let message = error(trial.secret("keys", &[("key.txt", "")]).tree(tree)).await;
    assert!(message.contains("the limit of 64 MiB"), "{message}");
}
