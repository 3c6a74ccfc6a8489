//! `githubRelease`, against a stand-in that follows GitHub's documented REST API.

use crate::support::*;

const TOKEN: &str = "release-token";
const RELEASES: &str = "/repos/team/app/releases";

/// A private repository with two assets a release, which a second host stores.
struct GitHub {
    api: Web,
    store: Web,
}

fn asset(name: &str, tag: &str) -> Vec<u8> {
    if name == "app.tgz" { tgz(&[("config/a.yml", tag)]) } else { tag.into() }
}

fn release(origin: &str, tag: &str) -> WebResponse {
    let describe = |name: &str| {
        let digest = (tag == "v1.1.0").then(|| format!("sha256:{}", sha256(&asset(name, tag))));
        json!({"name": name, "size": asset(name, tag).len(), "digest": digest, "url": format!("{origin}{RELEASES}/assets/{tag}/{name}")})
    };
    let note = |name: &str| format!("{}  ./{name}\r\n", sha256(&asset(name, tag)));
    let body = (tag == "v2.0.0").then(|| format!("Checksums:\n{}{}", note("app.tgz"), note("app.yml")));
    let url = format!("{origin}{RELEASES}/tags/{tag}");
    WebResponse::ok(
        json!({"url": url, "tag_name": tag, "body": body, "assets": [describe("app.tgz"), describe("app.yml")]})
            .to_string(),
    )
}

impl GitHub {
    fn start() -> Self {
        let store = Web::start(|request| {
            let (tag, name) = request.path[1..].split_once('/').unwrap();
            WebResponse::ok(asset(name, tag))
        });
        let store_url = store.url("");
        let api = Web::start(move |request| {
            let parts: Vec<_> = request.path.trim_start_matches("/repos/team/app/").split('/').collect();
            match parts[..] {
                _ if request.header("authorization").is_none() => WebResponse::status(404),
                _ if !request.header("authorization").unwrap().ends_with(TOKEN) => WebResponse::status(401),
                ["releases", "latest"] => release(&request.origin, "v2.0.0"),
                ["releases", "tags", tag] => release(&request.origin, tag),
                ["releases", "assets", tag, name] if request.header("accept") == Some("application/octet-stream") => {
                    WebResponse::status(302).header("Location", format!("{store_url}/{tag}/{name}"))
                }
                ["tags?page=2"] => WebResponse::ok(r#"[{"name": "v1.1.0"}]"#),
                ["tags?per_page=100"] => WebResponse::ok(r#"[{"name": "v2.0.0"}, {"name": "v1.0.0"}]"#).header(
                    "Link",
                    format!(r#"<{0}/last>; rel="last", <{0}/repos/team/app/tags?page=2>; rel="next""#, request.origin),
                ),
                _ => WebResponse::status(404),
            }
        });
        Self { api, store }
    }

    fn fetcher(&self) -> Fetcher {
        Fetcher::with(|settings| settings.github_api_url = self.api.url("").parse().unwrap())
    }
}

fn trial(fetcher: &Fetcher, mut source: Value) -> Trial {
    (source["slug"], source["secretRef"]) = ("team/app".into(), json!({"name": "s"}));
    fetcher.step(json!({"githubRelease": source})).secret("s", &[("token", TOKEN)])
}

#[tokio::test]
async fn assets_are_chosen_and_unpacked() {
    let github = GitHub::start();
    let (fetcher, url) = (github.fetcher(), github.api.url(&format!("{RELEASES}/tags/v2.0.0")));
    let all = as_vendir(&trial(&fetcher, json!({"url": url}))).await;
    assert_eq!((names(&all), all.revision.as_str()), (vec!["app.tgz".into(), "app.yml".into()], "v2.0.0"));
    assert_eq!(github.store.take_requests()[0].header("authorization"), None);
    assert_eq!(names(&as_vendir(&trial(&fetcher, json!({"url": url, "assetNames": ["*.yml"]}))).await), ["app.yml"]);
    let unpacked = as_vendir(&trial(&fetcher, json!({"url": url, "unpackArchive": {"path": "app.tgz"}}))).await;
    assert_eq!(names(&unpacked), ["config/a.yml"]);
    let elsewhere = trial(&fetcher, json!({"url": url, "http": {"url": github.store.url("/{tag}/other.yml")}}));
    assert_eq!(text(&as_vendir(&elsewhere).await, "other.yml"), "v2.0.0");
    fails(&trial(&fetcher, json!({"url": url, "assetNames": ["*.zip"]})), "it has [app.tgz, app.yml]").await;
    fails(&trial(&fetcher, json!({"url": url, "assetNames": ["app.yml", "crds.yml"]})), "no asset `crds.yml`").await;
    let checksums = json!({"app.yml": sha256(b"v2.0.0"), "crds.yml": sha256(b"")});
    let partial = json!({"url": url, "assetNames": ["*.yml"], "checksums": checksums});
    fails(&trial(&fetcher, partial), "no asset `crds.yml`").await;
}

#[tokio::test]
async fn the_release_is_found_by_tag_selection_or_latest() {
    let github = GitHub::start();
    let fetcher = github.fetcher();
    for (source, expected) in [
        (json!({"latest": true}), "v2.0.0"),
        (json!({"tagSelection": {"semver": {"constraints": "<2.0.0"}}}), "v1.1.0"),
        (json!({"tag": "v1.0.0", "disableAutoChecksumValidation": true}), "v1.0.0"),
    ] {
        assert_eq!(text(&trial(&fetcher, source).fetch().await.unwrap(), "app.yml"), expected);
    }
    let anonymous = fetcher.step(json!({"githubRelease": {"slug": "team/app", "latest": true}}));
    fails(&anonymous, "a private repository needs a token").await;
}

#[tokio::test]
async fn every_asset_needs_its_checksum() {
    let github = GitHub::start();
    let fetcher = github.fetcher();
    let with = |checksum: &[u8], names: &[&str]| {
        trial(&fetcher, json!({"tag": "v1.0.0", "assetNames": names, "checksums": {"app.yml": sha256(checksum)}}))
    };
    fails(&trial(&fetcher, json!({"tag": "v1.0.0"})), "no checksum for the asset `app.tgz`").await;
    fails(&with(b"v1.0.0", &[]), "no checksum for the asset `app.tgz`").await;
    fails(&with(b"wrong", &["app.yml"]), "has the checksum").await;
    assert!(fetcher.entries().is_empty());

    with(b"v1.0.0", &["app.yml"]).fetch().await.unwrap();
    github.api.take_requests();
    with(b"v1.0.0", &["app.yml"]).fetch().await.unwrap();
    assert_eq!(github.api.take_requests().len(), 0);
}
