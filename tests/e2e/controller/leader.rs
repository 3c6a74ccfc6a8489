//! Leader election.

use serde_json::json;

use super::site::Site;
use crate::support::assert_has;

#[test]
fn one_controller_leads_at_a_time() {
    let Some(mut site) = Site::start(&[]) else { return };
    site.until("secret", "pkgfn-host-tls", |_| true);
    let mut second = site.another_controller();
    pkgfn_fixture::wait_until("the second controller", || second.log().contains("waiting to lead"));
    site.function("first", json!({"endpoint": "127.0.0.1:1"}));
    site.until_reason("packagefunction", "first", "Ready", "External");
    assert!(!second.log().contains("leading"));

    site.controller.terminate();
    assert!(site.controller.wait().success());
    site.function("second", json!({"endpoint": "127.0.0.1:1"}));
    site.until_reason("packagefunction", "second", "Ready", "External");
    assert_has(&second.log(), &["leading", "second-endpoint-tls"]);

    site.patch("lease", "pkgfn-controller", &json!({"spec": {"holderIdentity": "another"}}));
    assert_eq!(second.wait().code(), Some(1));
    assert_has(&second.log(), &["another controller has taken the lead"]);

    // That leader never renews the Lease.
    site.patch("lease", "pkgfn-controller", &json!({"spec": {"leaseDurationSeconds": 1}}));
    site.controller = site.another_controller();
    site.function("third", json!({"endpoint": "127.0.0.1:1"}));
    site.until_reason("packagefunction", "third", "Ready", "External");
}
