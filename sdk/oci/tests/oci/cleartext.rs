//! No credential travels in plain HTTP. Names below `localhost` stand for other machines: they are not taken for
//! loopback, and are reached only through a test's own proxy.

use pkgfn_fixture::Authority;
use pkgfn_oci::Error;

use crate::*;

const REGISTRY: &str = "registry.localhost:1";

fn through(proxy: &Web) -> Network {
    Network { http_proxy: proxy.url(""), https_proxy: proxy.url(""), ..Network::default() }
}

fn every_kind() -> [Keychain; 3] {
    let with = |credential| Keychain::default().with_credential("", credential);
    [
        password(PASSWORD),
        with(Credential::IdentityToken(PASSWORD.into())),
        with(Credential::RegistryToken(PASSWORD.into())),
    ]
}

/// A registry with no TLS that wants a token from `realm`, and gives anyone a token itself.
fn with_realm(registry: &Registry, realm: String) -> Web {
    tampered(registry, move |request, response| match request.header("authorization") {
        _ if request.method == "CONNECT" => WebResponse::status(502),
        _ if request.path.contains("/token") => WebResponse::ok(r#"{"token": "for-all"}"#),
        Some("Bearer for-all") => response,
        _ => WebResponse::status(401).header("WWW-Authenticate", format!(r#"Bearer realm="{realm}""#)),
    })
}

fn assert_no_credentials(web: &Web) {
    assert!(
        web.take_requests().iter().all(|request| request.header("authorization").is_none() && request.body.is_empty())
    );
}

#[tokio::test]
async fn a_registry_without_tls_serves_only_strangers() {
    let Some(registry) = stocked().await else { return };
    let authority = Authority::new();
    let service = Web::with(Some(authority.server()), |_| WebResponse::ok(r#"{"token": "for-all"}"#));
    let proxy = with_realm(&registry, service.url("/token"));
    let network = Network { ca_certs: authority.pem(), ..through(&proxy) };
    for keychain in every_kind() {
        let error = pull(&client(network.clone(), keychain), REGISTRY).await.unwrap_err();
        assert!(matches!(&error, Error::Cleartext(host) if host == REGISTRY), "{error}");
    }
    assert_no_credentials(&proxy);
    assert_no_credentials(&service);
    assert_eq!(pull(&client(network, Keychain::default()), REGISTRY).await.unwrap(), LAYER);
}

#[tokio::test]
async fn a_token_service_without_tls_serves_only_strangers() {
    let Some(registry) = stocked().await else { return };
    let front = with_realm(&registry, "http://auth.localhost:1/token".into());
    for keychain in every_kind().into_iter().take(2) {
        let error = pull(&client(through(&front), keychain), &front.host()).await.unwrap_err();
        assert!(matches!(&error, Error::Cleartext(host) if host == "auth.localhost:1"), "{error}");
    }
    assert_no_credentials(&front);
    assert_eq!(pull(&client(through(&front), Keychain::default()), &front.host()).await.unwrap(), LAYER);
}

#[tokio::test]
async fn a_refresh_token_does_not_follow_a_redirect() {
    let Some(registry) = stocked().await else { return };
    let other = Web::start(|_| WebResponse::ok(""));
    let target = other.url("/token");
    let service = Web::start(move |_| WebResponse::status(307).header("Location", &target));
    let front = with_realm(&registry, service.url("/token"));
    let [_, keychain, _] = every_kind();
    let error = pull(&client(Network::default(), keychain), &front.host()).await.unwrap_err();
    assert!(error.to_string().contains("redirects a login"), "{error}");
    assert!(other.take_requests().is_empty());
}
