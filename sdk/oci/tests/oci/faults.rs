//! Registries that fail or lie.

use std::sync::atomic::{AtomicUsize, Ordering};

use pkgfn_oci::Error;

use crate::*;

#[tokio::test]
async fn a_busy_registry_is_asked_again() {
    let Some(registry) = stocked().await else { return };
    let count = AtomicUsize::new(0);
    let proxy = tampered(&registry, move |_, response| match count.fetch_add(1, Ordering::Relaxed) {
        0 => WebResponse::status(429).header("Retry-After", "0"),
        1 => WebResponse::status(503),
        _ => response,
    });
    assert_eq!(pull(&anonymous(), &proxy.host()).await.unwrap(), LAYER);
}

#[tokio::test]
async fn retries_are_bounded() {
    for (retry_after, requests) in [("0", 4), ("3600", 1)] {
        let web = Web::start(move |_| WebResponse::status(429).header("Retry-After", retry_after));
        let error = pull(&anonymous(), &web.host()).await.unwrap_err();
        assert!(error.is_transient() && error.to_string().contains("429"), "{error}");
        assert_eq!(web.take_requests().len(), requests);
    }
}

#[tokio::test]
async fn a_cut_blob_is_resumed_with_or_without_ranges() {
    let Some(registry) = stocked().await else { return };
    for ranges in [true, false] {
        let proxy = tampered(&registry, move |request, response| match request.header("range") {
            _ if !request.path.contains("/blobs/") => response,
            None => WebResponse { cut: true, ..response },
            Some("bytes=14-") if ranges => WebResponse { status: 206, ..WebResponse::ok(&LAYER[14..]) },
            Some(_) => WebResponse::ok(LAYER),
        });
        assert_eq!(pull(&anonymous(), &proxy.host()).await.unwrap(), LAYER);
    }
}

#[tokio::test]
async fn content_must_match_its_digest() {
    let Some(registry) = stocked().await else { return };
    for body in [LAYER.to_uppercase(), format!("{LAYER}!"), String::new()] {
        let proxy = tampered(&registry, move |request, response| {
            if request.path.contains("/blobs/") { WebResponse::ok(body.clone()) } else { response }
        });
        assert!(matches!(pull(&anonymous(), &proxy.host()).await, Err(Error::Corrupt(_))));
    }
    let liar = Web::start(|_| WebResponse::ok("{}"));
    let pinned = registry.pinned("app:1").replace(&registry.host(), &liar.host());
    assert!(matches!(anonymous().manifest(&pinned.parse().unwrap()).await, Err(Error::Corrupt(_))));
}
