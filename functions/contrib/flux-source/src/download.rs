//! Downloads an artifact and checks it against its source's status.

use std::io::Write;

use pkgfn_oci::{HttpClient, Network, Request, display_url};
use pkgfn_sdk::tree::{Content, Spool};
use pkgfn_sdk::{Context, Error, Result, ResultExt};
use sha2::digest::DynDigest;
use sha2::{Sha256, Sha384, Sha512};
use url::Url;

use crate::Settings;
use crate::source::Artifact;

/// The artifact's bytes, once they are known to have its digest.
pub(crate) async fn download(context: &Context, settings: &Settings, artifact: &Artifact) -> Result<Content> {
    let url = allowed_url(settings, &artifact.url)?;
    let (mut hasher, expected) = hasher(&artifact.digest)?;
    if artifact.size.is_some_and(|size| size > settings.max_bytes()) {
        return Err(settings.too_large());
    }
    let response = client(context)?.send(&Request::get(url.clone()).without_redirects()).await;
    let mut response = response?.success().await.map_err(|error| match error.is_not_found() {
        true => Error::from(error).help("Flux makes its artifacts again after a restart; try again"),
        false => error.into(),
    })?;
    let mismatch = || {
        Error::new(format!("{} does not have the digest {}", display_url(&url), artifact.digest))
            .help("the artifact was replaced just now, or is damaged; try again")
    };
    let (mut spool, mut length) = (Spool::default(), 0);
    while let Some(chunk) = response.chunk().await? {
        length += chunk.len() as u64;
        if length > artifact.size.unwrap_or(settings.max_bytes()) {
            return Err(if artifact.size.is_some() { mismatch() } else { settings.too_large() });
        }
        hasher.update(&chunk);
        spool.write_all(&chunk)?;
    }
    if hex::encode(hasher.finalize()) != expected {
        return Err(mismatch());
    }
    Ok(spool.finish()?)
}

fn allowed_url(settings: &Settings, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::new("its `status.artifact.url` is not an HTTP URL"))?;
    // Flux writes its Service's name with a final dot.
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let forms = [host.to_owned(), format!("{host}:{}", url.port_or_known_default().unwrap_or_default())];
    let is_listed = |allowed: &String| forms.contains(&allowed.to_lowercase().trim_end_matches('.').replace(".:", ":"));
    if !settings.allowed_hosts.is_empty() && !settings.allowed_hosts.iter().any(is_listed) {
        return Err(Error::new(format!("its artifact is at `{}`, which this server may not download from", forms[1]))
            .help("an administrator can add it with --allow-host"));
    }
    Ok(url)
}

fn hasher(digest: &str) -> Result<(Box<dyn DynDigest + Send>, &str)> {
    match digest.split_once(':') {
        Some(("sha256", hex)) => Ok((Box::new(Sha256::default()), hex)),
        Some(("sha384", hex)) => Ok((Box::new(Sha384::default()), hex)),
        Some(("sha512", hex)) => Ok((Box::new(Sha512::default()), hex)),
        _ => Err(Error::new(format!("its digest `{digest}` cannot be checked"))
            .help("run source-controller with an --artifact-digest-algo of sha256, sha384 or sha512")),
    }
}

fn client(context: &Context) -> Result<HttpClient> {
    // Artifacts are served inside the cluster, where a proxy for the outside cannot reach.
    let network = Network { http_proxy: String::new(), https_proxy: String::new(), ..context.network().into() };
    HttpClient::new(network).context("reading the host's CA certificates")
}
