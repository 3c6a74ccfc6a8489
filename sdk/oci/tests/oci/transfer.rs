//! Pushing and pulling.

use pkgfn_fixture::{Auth, RegistryOptions};
use pkgfn_oci::Platform;

use crate::*;

#[tokio::test]
async fn what_is_pushed_can_be_pulled_with_each_kind_of_login() {
    for (tls, auth) in [(false, Auth::None), (true, Auth::Basic), (true, Auth::Token)] {
        let Some(registry) = Registry::with(RegistryOptions { tls, auth }) else { return };
        let network = Network { ca_certs: registry.authority().pem(), ..Network::default() };
        let image = reference(&registry.host(), "app:1");
        let pushed = push(&client(network.clone(), password(PASSWORD)), &image, LAYER).await;

        let reader = client(network, password(PASSWORD));
        assert_eq!(reader.resolve(&image).await.unwrap(), pushed.digest);
        assert_eq!(registry.pinned("app:1"), image.repository.at(pushed.digest).to_string());
        assert_eq!(pull(&reader, &registry.host()).await.unwrap(), LAYER);
        assert!(reader.resolve(&reference(&registry.host(), "app:2")).await.unwrap_err().is_not_found());
    }
}

#[tokio::test]
async fn an_index_gives_the_image_for_a_platform() {
    let Some(registry) = Registry::start() else { return };
    let (client, index) = (anonymous(), reference(&registry.host(), "app:all"));
    let mut images = Vec::new();
    for cpu in ["arm64", "amd64"] {
        let mut image = push(&client, &index.repository.tagged(cpu).unwrap(), cpu).await;
        image.platform = Some(Platform::linux(cpu));
        images.push(image);
    }
    let content = serde_json::json!({"schemaVersion": 2, "mediaType": media_type::INDEX, "manifests": images});
    client.push_manifest(&index, media_type::INDEX, content.to_string().into()).await.unwrap();

    let manifest = client.manifest(&index).await.unwrap();
    let image = client.select_platform(&index.repository, manifest.clone(), &Platform::linux("amd64")).await;
    assert_eq!(image.unwrap().digest, images[1].digest);
    let missing = client.select_platform(&index.repository, manifest, &Platform::linux("s390x")).await;
    assert!(missing.unwrap_err().to_string().contains("no image for linux/s390x"));
}

#[tokio::test]
async fn tags_come_from_every_page() {
    let web = Web::start(|request| match request.path.as_str() {
        "/v2/app/tags/list?n=1&last=a" => WebResponse::ok(r#"{"tags": ["b"]}"#),
        _ => WebResponse::ok(r#"{"tags": ["a"]}"#).header("Link", r#"</v2/app/tags/list?n=1&last=a>; rel="next""#),
    });
    assert_eq!(anonymous().tags(&reference(&web.host(), "app").repository).await.unwrap(), ["a", "b"]);

    let endless = Web::start(|_| WebResponse::ok(r#"{"tags": null}"#).header("Link", "<list?again>; rel=next"));
    let error = anonymous().tags(&reference(&endless.host(), "app").repository).await.unwrap_err();
    assert!(error.to_string().contains("does not end"), "{error}");
}

#[tokio::test]
async fn a_tag_resolves_without_the_optional_digest_header() {
    let Some(registry) = stocked().await else { return };
    let proxy = tampered(&registry, |_, mut response| {
        response.headers.retain(|(name, _)| name != "Docker-Content-Digest");
        response
    });
    let digest = anonymous().resolve(&reference(&proxy.host(), "app:1")).await.unwrap();
    assert!(registry.pinned("app:1").ends_with(digest.as_str()));
}
