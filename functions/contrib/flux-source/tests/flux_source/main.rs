//! Fetches artifacts from a web server on loopback.

use pkgfn_fixture::archive::gzip;
use pkgfn_fixture::{Web, WebResponse};
use pkgfn_flux_source::{Settings, function};
use pkgfn_sdk::testing::Trial;
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha384, Sha512};
use tar::{EntryType, Header};

fn tar(entries: &[(EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, data) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        let content = if kind.is_symlink() || kind.is_hard_link() {
            header.set_link_name_literal(data).map(|()| &[][..])
        } else {
            Ok(*data)
        };
        let content = content.unwrap();
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn small() -> Vec<u8> {
    gzip(&tar(&[
        (EntryType::Regular, "a.yml", b"a: 1"),
        (EntryType::Link, "config/a.yml", b"a.yml"),
        (EntryType::Symlink, "b.yml", b"config/a.yml"),
    ]))
}

/// A server with an artifact, and a GitRepository that names it.
fn publish(archive: Vec<u8>) -> (Web, Value) {
    let (digest, size) = (format!("sha256:{}", hex::encode(Sha256::digest(&archive))), archive.len());
    let web = Web::start(move |request| match request.path.as_str() {
        "/a.tar.gz" => WebResponse::ok(archive.clone()),
        "/moved" => WebResponse::status(302).header("Location", "/a.tar.gz"),
        _ => WebResponse::status(404),
    });
    let artifact = json!({"url": web.url("/a.tar.gz"), "digest": digest, "size": size, "revision": "main@sha1:ab"});
    let source = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "GitRepository",
        "metadata": {"name": "shop", "namespace": "default"},
        "status": {"artifact": artifact},
    });
    (web, source)
}

fn trial(settings: Settings, source: &Value) -> Trial {
    Trial::new(function(settings), json!({"kind": source["kind"], "name": "shop"})).observed(source.clone())
}

async fn assert_refused(settings: Settings, source: &Value, message: &str) {
    let error = trial(settings, source).fetch().await.unwrap_err().to_string();
    assert!(error.contains(message), "no `{message}` in: {error}");
}

#[tokio::test]
async fn each_kind_and_digest_is_fetched() {
    let (_web, mut source) = publish(small());
    for (kind, version, digest) in [
        ("GitRepository", "v1", format!("sha256:{}", hex::encode(Sha256::digest(small())))),
        ("OCIRepository", "v1beta2", format!("sha384:{}", hex::encode(Sha384::digest(small())))),
        ("Bucket", "v1", format!("sha512:{}", hex::encode(Sha512::digest(small())))),
    ] {
        (source["kind"], source["apiVersion"]) = (kind.into(), format!("source.toolkit.fluxcd.io/{version}").into());
        source["status"]["artifact"]["digest"] = digest.as_str().into();
        let fetched = trial(Settings::default(), &source).fetch().await.unwrap();
        assert_eq!(fetched.tree.read("b.yml").unwrap(), "a: 1");
        assert_eq!((fetched.revision.as_str(), &fetched.details["digest"]), ("main@sha1:ab", &digest));
    }
}

#[tokio::test]
async fn a_failing_source_is_reported() {
    let (_web, mut source) = publish(small());
    source["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "reason": "AuthenticationFailed"}]);
    let stale = trial(Settings::default(), &source);
    stale.fetch().await.unwrap();
    assert_eq!(stale.logs(), ["GitRepository `shop` may be out of date at main@sha1:ab: AuthenticationFailed"]);
    source["status"]["artifact"] = Value::Null;
    source["status"]["conditions"][0]["message"] = "no 'https://git.test/a?token=1'".into();
    assert_refused(Settings::default(), &source, "no artifact yet: AuthenticationFailed: no 'https://git.test/a'")
        .await;
    source["metadata"]["namespace"] = "other".into();
    assert_refused(Settings::default(), &source, "there is none in the namespace `default`").await;
}

#[tokio::test]
async fn only_what_the_status_names_is_taken() {
    let (web, source) = publish(small());
    for (field, value, message, requests) in [
        ("digest", json!(format!("sha256:{}", "0".repeat(64))), "does not have the digest", 1),
        ("digest", json!("blake3:00"), "cannot be checked", 0),
        ("digest", Value::Null, "`status.artifact` is not complete", 0),
        ("size", json!(10), "does not have the digest", 1),
        ("size", json!(1u64 << 40), "more than 512 MiB", 0),
        ("url", json!(web.url("/moved")), "302", 1),
        ("url", json!(web.url("/gone")), "after a restart", 1),
        ("url", json!("file:///a.tar.gz"), "not an HTTP URL", 0),
    ] {
        let mut source = source.clone();
        source["status"]["artifact"][field] = value;
        assert_refused(Settings::default(), &source, message).await;
        assert_eq!(web.take_requests().len(), requests, "{message}");
    }
    let allowing = |host: &str| Settings { allowed_hosts: vec![host.into()], ..Settings::default() };
    assert_refused(allowing("source-controller.flux-system.svc"), &source, "--allow-host").await;
    assert!(web.take_requests().is_empty());
    for host in ["127.0.0.1", &web.host()] {
        trial(allowing(host), &source).fetch().await.unwrap();
    }
}

#[tokio::test]
async fn an_archive_stays_within_its_limits_and_its_tree() {
    let (file, large) = (EntryType::Regular, vec![b'a'; 3 << 20]);
    for (archive, message) in [
        (gzip(&tar(&[(file, "a", &large)])), "more than 2 MiB"),
        (gzip(&tar(&[(file, "a", &large[..1 << 20]), (file, "b", &large[..1 << 20])])), "more than 2 MiB"),
        (gzip(&tar(&[(file, "a/b/c/d/e", b"")])), "more than 3 files"),
        (gzip(&tar(&[(EntryType::GNULongName, "name", &large), (file, "a", b"")])), "header is over 1 MiB"),
        (gzip(&tar(&[(file, "../a", b"")])), "leaves the tree"),
        (gzip(&tar(&[(EntryType::Symlink, "a", b"../b")])), "leaves the tree"),
        (gzip(&tar(&[(EntryType::Fifo, "a", b"")])), "is no file, folder or symbolic link"),
        (gzip(&tar(&[(file, "a", &large[..2000])])[..1500]), "ends within `a`"),
        (gzip(&tar(&[(file, "a", b""), (file, "b", b"")])[..512]), "no end marker"),
        (gzip(&[tar(&[(file, "a", b"")]), tar(&[(file, "b", b"")])].concat()), "after what looks like its end"),
        (gzip(&tar(&[(file, "a", b"")])).split_last_chunk::<4>().unwrap().0.to_vec(), "the archive is damaged"),
        (gzip(&tar(&[(EntryType::Link, "a", b"b")])), "which is no earlier file"),
        (gzip(&tar(&[])), "has no files"),
        (b"a: 1".repeat(200), "not a whole gzipped tar"),
    ] {
        let (_web, source) = publish(archive);
        assert_refused(Settings { max_size_mib: 2, max_files: 3, ..Settings::default() }, &source, message).await;
    }
}
