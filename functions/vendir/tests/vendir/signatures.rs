//! Signatures that the real cosign made, with no transparency log.

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

struct Signer {
    cosign: PathBuf,
    home: Folder,
}

impl Signer {
    fn new() -> Option<Self> {
        let signer = Self { cosign: program("cosign")?, home: Folder::new() };
        run(signer.command().arg("generate-key-pair"));
        Some(signer)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.cosign);
        command.env_clear().env("HOME", self.home.path()).env("COSIGN_PASSWORD", "").current_dir(self.home.path());
        command
    }

    fn run(&self, verb: &[&str], image: &str) {
        let offline = ["--yes", "--key=cosign.key", "--use-signing-config=false", "--tlog-upload=false", image];
        run(self.command().args(verb).args(offline));
    }

    fn key(&self) -> String {
        std::fs::read_to_string(self.home.join("cosign.pub")).unwrap()
    }
}

fn verified(fetcher: &Fetcher, image: &str, keys: &[String]) -> Trial {
    fetcher.step(json!({"imgpkgBundle": {"image": image, "verification": {"publicKeys": keys}}}))
}

#[tokio::test]
async fn only_what_a_given_key_signed_is_fetched() {
    let (Some(registry), Some(signer), Some(stranger)) = (Registry::start(), Signer::new(), Signer::new()) else {
        return;
    };
    for (name, format, suffix) in
        [("old", "--new-bundle-format=false", ".sig"), ("new", "--new-bundle-format=true", "")]
    {
        let (fetcher, image) = (Fetcher::new(), push_bundle(&registry, &format!("{name}:1"), name));
        // An entry that was never verified must not answer for a step that verifies.
        fetcher.step(json!({"imgpkgBundle": {"image": image}})).fetch().await.unwrap();
        registry.take_requests();
        fails(&verified(&fetcher, &image, &[signer.key()]), "is not signed").await;
        assert!(registry.take_requests().iter().all(|request| !request.path.contains("/blobs/")));

        signer.run(&["sign", format], &image);
        let fetched = verified(&fetcher, &image, &[stranger.key(), signer.key()]).fetch().await.unwrap();
        assert_eq!(text(&fetched, "config.yml"), name);
        fails(&verified(&fetcher, &image, &[stranger.key()]), "valid for the given keys").await;
        let by_secret = json!({"image": {"url": image, "verification": {"publicKeysSecretRef": {"name": "s"}}}});
        step(by_secret).secret("s", &[("cosign.pub", signer.key())]).fetch().await.unwrap();

        let other = push_bundle(&registry, &format!("{name}:2"), "another");
        let tag =
            |image: &str| registry.direct(&format!("{name}:sha256-{}{suffix}", image.rsplit(':').next().unwrap()));
        run(&mut registry.crane(&["copy", &tag(&image), &tag(&other)]));
        fails(&verified(&fetcher, &other, &[signer.key()]), "valid for the given keys").await;
    }
}

#[tokio::test]
async fn an_imported_key_of_another_kind_is_understood() {
    let (Some(registry), Some(cosign)) = (Registry::start(), program("cosign")) else { return };
    let signer = Signer { cosign, home: Folder::new() };
    signer.home.write("key.pem", rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap().serialize_pem());
    run(signer.command().args(["import-key-pair", "--key=key.pem", "--output-key-prefix=cosign"]));
    let image = push_bundle(&registry, "app:1", "");
    signer.run(&["sign"], &image);
    verified(&Fetcher::new(), &image, &[signer.key()]).fetch().await.unwrap();
}

#[tokio::test]
async fn verification_fails_closed() {
    let (Some(registry), Some(signer)) = (Registry::start(), Signer::new()) else { return };
    let (fetcher, image) = (Fetcher::new(), push_bundle(&registry, "app:1", ""));
    fails(&verified(&fetcher, &image, &[]), "there is no PEM public key").await;
    fails(&verified(&fetcher, &image, &[signer.key().replace("MF", "")]), "malformed").await;
    let ed25519 = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().public_key_pem();
    fails(&verified(&fetcher, &image, &[ed25519]), "Ed25519 key is not supported").await;

    signer.home.write("scan.json", r#"{"passed": false}"#);
    signer.run(&["attest", "--predicate=scan.json", "--type=https://scans.example/v1"], &image);
    fails(&verified(&fetcher, &image, &[signer.key()]), "valid for the given keys").await;

    let proxy = tampered(
        &registry,
        |request, response| if request.path.ends_with(".sig") { WebResponse::status(403) } else { response },
    );
    let behind_proxy = image.replace(&registry.host(), &proxy.host());
    fails(&verified(&fetcher, &behind_proxy, &[signer.key()]), "cannot read the signatures").await;
    assert!(fetcher.entries().is_empty());
}
