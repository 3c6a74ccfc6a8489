//! No credential shows in an error, or travels in plain HTTP. Names below `localhost` stand for other machines: they
//! are not taken for loopback, and are reached only through a test's own proxy.

use pkgfn_fixture::TrialExt;
use pkgfn_sdk::Network;

use crate::support::*;

const TOKEN: &str = "hunter2-token";

pub fn through(proxy: &Web) -> Network {
    Network { http_proxy: proxy.url(""), https_proxy: proxy.url(""), ..Network::default() }
}

/// A proxy to a registry that has no TLS, and wants a password.
pub fn plain_registry(registry: &Registry) -> Web {
    tampered(registry, |request, response| match request.method.as_str() {
        "CONNECT" => WebResponse::status(502),
        _ if request.is_logged_in() => response,
        _ => WebResponse::log_in(),
    })
}

fn saw_credentials(web: &Web) -> bool {
    web.take_requests().iter().any(|request| request.header("authorization").is_some() || request.path.contains(TOKEN))
}

#[tokio::test]
async fn no_error_repeats_a_token_in_a_url() {
    let Some(repositories) = Repositories::new() else { return };
    let echo = Web::start(|request| {
        let body = json!({"errors": [{"message": format!("no {}", request.path)}]}).to_string();
        WebResponse { body: body.into(), ..WebResponse::status(404) }.header("Content-Type", "text/plain")
    });
    let url = echo.url(&format!("/app?token={TOKEN}"));
    let target = url.clone();
    let redirect = Web::start(move |_| WebResponse::status(302).header("Location", &target));
    repositories.commit("app", &[]);
    let quiet = Web::start(|_| WebResponse::status(404));
    repositories.add_submodule("app", &quiet.url(&format!("/lib?token={TOKEN}")), &"1".repeat(40));
    let parent = repositories.over_http(None);
    for (options, expected) in [
        (json!({"git": {"url": url, "ref": "main"}}), "not found"),
        (json!({"git": {"url": parent.url("/app"), "ref": "main"}}), "submodule"),
        (json!({"http": {"url": url}}), "404"),
        (json!({"http": {"url": redirect.url("/a")}}), "404"),
        (json!({"helmChart": {"name": "app", "repository": {"url": url}}}), "404"),
        (json!({"helmChart": {"name": url.replace("http", "oci")}}), "or query"),
        (json!({"githubRelease": {"url": url}}), "404"),
        (json!({"image": {"url": url.replace("http://", "")}}), "or query"),
    ] {
        fails(&step(options), expected).await;
    }
}

#[tokio::test]
async fn a_password_goes_in_plain_http_only_where_the_step_says() {
    let chart = tgz(&[("app/Chart.yaml", "version: 1.0.0")]);
    let proxy = Web::start(move |request| match request.path.ends_with("/index.yaml") {
        _ if !request.is_logged_in() => WebResponse::log_in(),
        true => WebResponse::ok(json!({"entries": {"app": [{"version": "1.0.0", "urls": ["app.tgz"]}]}}).to_string()),
        false => WebResponse::ok(chart.clone()),
    });
    let trial = |options| step(options).network(through(&proxy)).secret("s", &LOGIN);
    let from =
        |url: &str| json!({"helmChart": {"name": "app", "repository": {"url": url, "secretRef": {"name": "s"}}}});
    let with_login = format!("http://{USERNAME}:{PASSWORD}@charts.localhost/app.tgz");
    trial(from("http://charts.localhost")).fetch().await.unwrap();
    trial(json!({"http": {"url": with_login}})).fetch().await.unwrap();
    assert!(saw_credentials(&proxy));

    for (url, expected) in [("http://charts.localhost/app.tgz", "401"), (&with_login, "without TLS")] {
        let index = serving(json!({"entries": {"app": [{"version": "1.0.0", "urls": [url]}]}}).to_string());
        fails(&trial(from(&index.url(""))), expected).await;
    }
    let authority = Authority::new();
    let downgrade = Web::with(Some(authority.server()), |request| {
        WebResponse::status(301).header("Location", format!("http://files.localhost{}", request.path))
    });
    let network = Network { ca_certificates: authority.pem().into(), ..through(&proxy) };
    for (query, expected) in [(String::new(), "401"), (format!("?token={TOKEN}"), "without TLS")] {
        let options = json!({"http": {"url": downgrade.url(&format!("/a{query}")), "secretRef": {"name": "s"}}});
        fails(&trial(options).network(network.clone()), expected).await;
    }
    assert!(!saw_credentials(&proxy));
}

#[tokio::test]
async fn a_login_with_no_hostname_is_for_the_steps_own_registry() {
    let private = || Registry::with(RegistryOptions { tls: false, auth: Auth::Basic });
    let (Some(own), Some(other)) = (private(), private()) else { return };
    let lock = format!("{EMPTY_LOCK}images: [{{image: '{}'}}]", push_bundle(&other, "inner:1", ""));
    let outer = own.push_bundle("outer:1", Folder::with_files(&[(".imgpkg/images.yml", &lock)]).path());
    let trial = |recursive| {
        step(json!({"imgpkgBundle": {"image": outer, "recursive": recursive, "secretRef": {"name": "s"}}}))
            .secret("s", &LOGIN)
    };
    trial(false).fetch().await.unwrap();
    fails(&trial(true), "needs credentials, and the Secret has no `hostname` for it").await;
}
