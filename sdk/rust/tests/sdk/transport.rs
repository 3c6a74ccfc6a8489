//! Who may call a server on TCP.

use std::fs;

use pkgfn_connect::Security;
use pkgfn_fixture::{Authority, Identity, free_port};
use pkgfn_sdk::Result;
use pkgfn_wire::{Listen, TlsDir};

use crate::support::{Server, assert_fails};

async fn on_tcp(tls: Option<&Identity>, insecure: bool) -> Server {
    Server::start(|flags| {
        flags.listen = Listen::Tcp(([127, 0, 0, 1], free_port()).into());
        (flags.tls_dir, flags.insecure) = (tls.map(|identity| identity.folder.clone()), insecure);
    })
    .await
}

async fn name(server: &Server, identity: Option<&Identity>, insecure: bool) -> Result<String> {
    let security = Security { tls: identity.map(|identity| TlsDir(identity.folder.clone())), insecure };
    Ok(pkgfn_connect::connect(&server.address, &security)?.describe().await?.name)
}

#[tokio::test]
async fn plain_tcp_takes_the_consent_of_both_sides() {
    assert_fails(on_tcp(None, false).await.task.await.unwrap(), "refusing to serve TCP without mutual TLS");
    let server = on_tcp(None, true).await;
    assert_fails(name(&server, None, false).await, "without mutual TLS");
    assert_eq!(name(&server, None, true).await.unwrap(), "actor");
}

#[tokio::test]
async fn each_side_checks_the_other() {
    let (ours, theirs) = (Authority::new(), Authority::new());
    let server = on_tcp(Some(&ours.server()), false).await;
    assert_eq!(name(&server, Some(&ours.client("host")), false).await.unwrap(), "actor");
    name(&server, None, true).await.unwrap_err();

    let stranger = theirs.client("host");
    assert_fails(name(&server, Some(&stranger), false).await, "certificate");
    fs::copy(ours.certificate(), stranger.folder.join("ca.crt")).unwrap();
    name(&server, Some(&stranger), false).await.unwrap_err();
}

#[tokio::test]
async fn rotated_certificates_need_no_restart() {
    let (old, new) = (Authority::new(), Authority::new());
    let (mounted, rotated) = (old.server(), new.server());
    let server = on_tcp(Some(&mounted), false).await;
    for file in ["ca.crt", "tls.crt", "tls.key"] {
        fs::copy(rotated.folder.join(file), mounted.folder.join(file)).unwrap();
    }
    assert_eq!(name(&server, Some(&new.client("host")), false).await.unwrap(), "actor");
    name(&server, Some(&old.client("host")), false).await.unwrap_err();
}
