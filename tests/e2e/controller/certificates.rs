//! Issuing and rotating certificates.

use pkgfn_fixture::wait_until;
use pkgfn_sdk::Function;
use serde_json::json;

use super::pod::{Pod, Witness, mount};
use super::site::{Site, runtime_of};
use crate::support::assert_has;

const IMAGE: &str = "r.example/allowed/labels:1";

#[test]
fn certificates_are_renewed_before_they_expire() {
    let Some(site) = Site::start(&["--certificate-lifetime=4s"]) else { return };
    site.function("labels", json!({"function": IMAGE}));
    for secret in ["pkgfn-host-tls".into(), format!("{}-tls", runtime_of(IMAGE))] {
        let first = site.until("secret", &secret, |_| true);
        site.until("secret", &secret, |later| later["data"]["tls.key"] != first["data"]["tls.key"]);
    }
}

#[test]
fn a_host_follows_a_new_authority_without_a_restart() {
    let Some(site) = Site::start(&[]) else { return };
    site.function("labels", json!({"function": IMAGE}));
    let (pod, secret) = (Pod::start(&site, IMAGE, "one"), format!("{}-tls", runtime_of(IMAGE)));
    site.call(None, "labels").unwrap();

    let before = site.get("secret", &secret);
    site.run(&["delete", "secret", "pkgfn-authority"]);
    mount(&site.until("secret", &secret, |after| after["data"]["ca.crt"] != before["data"]["ca.crt"]), &pod.tls);
    // This Pod has never trusted the old authority.
    let _new = Pod::start(&site, IMAGE, "two");
    wait_until("a call to the new Pod", || site.call(None, "labels").unwrap() == "two");
    wait_until("a call to the old Pod", || site.call(None, "labels").unwrap() == "one");
}

#[test]
fn a_server_at_an_endpoint_gets_a_certificate_and_plain_tcp_is_refused() {
    let Some(site) = Site::start(&[]) else { return };
    site.function("outside", json!({"endpoint": "127.0.0.1:1"}));
    let pod = Pod::unpublished(&site, "outside-endpoint-tls", Function::template(Witness::new("outside")));
    site.function("outside", json!({"endpoint": format!("127.0.0.1:{}", pod.port)}));
    site.function("plain", json!({"endpoint": format!("http://127.0.0.1:{}", pod.port)}));
    site.until_reason("packagefunction", "plain", "Ready", "External");
    assert_eq!(site.call(None, "outside").unwrap(), "outside");
    assert_has(&site.call(None, "plain").unwrap_err().to_string(), &["without mutual TLS"]);
}
