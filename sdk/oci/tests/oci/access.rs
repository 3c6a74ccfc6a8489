//! Credentials, certificates and proxies.

use pkgfn_fixture::{Auth, Folder, Identity, RegistryOptions};
use pkgfn_oci::{Error, Request};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use crate::*;

#[tokio::test]
async fn a_wrong_or_missing_password_is_named_and_not_repeated() {
    for auth in [Auth::Basic, Auth::Token] {
        let Some(registry) = Registry::with(RegistryOptions { tls: false, auth }) else { return };
        let wrong = pull(&client(Network::default(), password("hunter2")), &registry.host()).await.unwrap_err();
        assert!(wrong.to_string().contains("were refused") && !format!("{wrong:?}").contains("hunter2"), "{wrong}");
        let missing = pull(&anonymous(), &registry.host()).await.unwrap_err();
        assert!(missing.to_string().contains("needs credentials"), "{missing}");
    }
}

#[tokio::test]
async fn an_identity_token_is_exchanged() {
    let Some(registry) = stocked().await else { return };
    let proxy = tampered(&registry, |request, response| {
        let form = String::from_utf8_lossy(&request.body);
        if form.contains("refresh_token=long-lived") && form.contains("scope=repository%3Aapp%3Apull") {
            WebResponse::ok(r#"{"access_token": "short-lived"}"#)
        } else if request.header("authorization") == Some("Bearer short-lived") {
            response
        } else {
            WebResponse::status(401).header("WWW-Authenticate", format!(r#"Bearer realm="{}/oauth""#, request.origin))
        }
    });
    let keychain = Keychain::default().with_secret([("identity-token", &b"long-lived"[..])]).unwrap();
    let keychain = keychain.with_default_registry(&proxy.host());
    assert_eq!(pull(&client(Network::default(), keychain), &proxy.host()).await.unwrap(), LAYER);
}

#[tokio::test]
async fn a_registry_that_challenges_only_at_its_root_gets_the_login() {
    let Some(registry) = stocked().await else { return };
    let proxy = tampered(&registry, |request, response| match (request.is_logged_in(), request.path.as_str()) {
        (true, _) => response,
        (false, "/v2/") => WebResponse::log_in(),
        (false, _) => WebResponse::status(404),
    });
    assert_eq!(pull(&logged_in(), &proxy.host()).await.unwrap(), LAYER);
}

#[tokio::test]
async fn credentials_do_not_follow_a_redirect_to_another_host() {
    let Some(registry) = stocked().await else { return };
    let store = tampered(&registry, |_, response| response);
    let store_url = store.url("");
    let front = tampered(&registry, move |request, response| match request.path.contains("/blobs/") {
        _ if !request.is_logged_in() => WebResponse::log_in(),
        true => WebResponse::status(307).header("Location", format!("{store_url}{}", request.path)),
        false => response,
    });
    assert_eq!(pull(&logged_in(), &front.host()).await.unwrap(), LAYER);
    let requests = store.take_requests();
    assert_eq!((requests.len(), requests[0].header("authorization")), (1, None));
}

#[tokio::test]
async fn a_certificate_must_be_trusted_or_its_host_exempt() {
    let Some(registry) = Registry::with(RegistryOptions { tls: true, auth: Auth::None }) else { return };
    push(&anonymous(), &reference(&backend(&registry), "app:1"), LAYER).await;
    let exempting = |host: &str| {
        client(Network { skip_tls_verify: vec![host.to_owned()], ..Network::default() }, Keychain::default())
    };
    let error = pull(&exempting("127.0.0.1:1"), &registry.host()).await.unwrap_err();
    assert!(matches!(error, Error::Certificate { .. }), "{error}");
    assert_eq!(pull(&exempting(&registry.host()), &registry.host()).await.unwrap(), LAYER);
}

#[tokio::test]
async fn a_self_signed_certificate_may_be_its_own_authority() {
    for (name, accepted) in [("127.0.0.1", true), ("other.test", false)] {
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let (key, folder) = (rcgen::KeyPair::generate().unwrap(), Folder::new());
        let pem = params.self_signed(&key).unwrap().pem();
        let (certificate, key) = (folder.write("tls.crt", &pem), folder.write("tls.key", key.serialize_pem()));
        let identity = Identity { folder: folder.path().into(), ca: certificate.clone(), certificate, key };
        let web = Web::with(Some(identity), |_| WebResponse::ok(""));
        let http = HttpClient::new(Network { ca_certs: pem, ..Network::default() }).unwrap();
        assert_eq!(http.send(&Request::get(web.url("/").parse().unwrap())).await.is_ok(), accepted, "{name}");
    }
}

#[tokio::test]
async fn requests_go_through_the_proxy() {
    let proxy = Web::start(|request| WebResponse::ok(request.path.clone()));
    let network = Network { http_proxy: format!("http://me:secret@{}", proxy.host()), ..Network::default() };
    // This name is loopback too, but unlike `localhost` it is not exempt.
    let url = "http://files.localhost:1/a";
    let response = HttpClient::new(network).unwrap().send(&Request::get(url.parse().unwrap())).await.unwrap();
    assert_eq!(response.bytes(100).await.unwrap(), url);
    assert!(proxy.take_requests()[0].header("proxy-authorization").is_some());
}

#[tokio::test]
async fn https_is_tunnelled_through_the_proxy() {
    let authority = pkgfn_fixture::Authority::new();
    let web = Web::with(Some(authority.server_for(&["files.localhost"])), |_| WebResponse::ok("through"));
    let proxy = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let https_proxy = proxy.local_addr().unwrap().to_string();
    let server = web.host();
    tokio::spawn(async move {
        let mut client = tokio::io::BufReader::new(proxy.accept().await.unwrap().0);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
        assert!(head.starts_with("CONNECT files.localhost:1 "), "{head}");
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        tokio::io::copy_bidirectional(&mut client, &mut tokio::net::TcpStream::connect(server).await.unwrap()).await
    });
    let http = HttpClient::new(Network { https_proxy, ca_certs: authority.pem(), ..Network::default() }).unwrap();
    let response = http.send(&Request::get("https://files.localhost:1/".parse().unwrap())).await.unwrap();
    assert_eq!(response.bytes(100).await.unwrap(), "through");
}
