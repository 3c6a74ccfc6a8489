//! The assets of a GitHub release.

use pkgfn_oci::{Digest, Request, Response, VersionSelection};
use pkgfn_sdk::tree::clean_path;
use pkgfn_sdk::{Error, Result, ResultExt};
use serde::Deserialize;
use url::Url;

use crate::archive;
use crate::call::Call;
use crate::download::{Download, explain, parse_checksum, parse_url};
use crate::filter::Patterns;
use crate::options::{GithubRelease, Http};
use crate::pack::{Contents, PackWriter};

const JSON: &str = "application/vnd.github+json";
const MAX_ANSWER: usize = 16 << 20;
const MAX_TAG_PAGES: usize = 200;

#[derive(Deserialize)]
struct Release {
    url: String,
    tag_name: String,
    body: Option<String>,
    assets: Vec<Asset>,
}

#[derive(Deserialize)]
struct Asset {
    name: String,
    url: String,
    size: u64,
    digest: Option<String>,
}

pub(crate) async fn fetch(call: &Call<'_>, options: &GithubRelease) -> Result<Contents> {
    let secret = call.secret(options.secret_ref.as_ref())?;
    secret.allow_only(&["token"])?;
    let given = (!options.url.is_empty()).then(|| parse_url(&options.url)).transpose().context("githubRelease.url")?;
    let home = given.clone().unwrap_or_else(|| call.settings.github_api_url.clone());
    // A package chooses `url`, so the user's own token goes only to the API that the user chose.
    let own = call.settings.dangerous_use_local_credentials && home.origin() == call.settings.github_api_url.origin();
    let own_token = || std::env::var("VENDIR_GITHUB_API_TOKEN").ok().filter(|token| own && !token.is_empty());
    let api = Api { call, options, home, token: secret.text("token")?.map(str::to_owned).or_else(own_token) };

    let url = match (given, &options.tag_selection) {
        (Some(url), _) => url,
        _ if !options.tag.is_empty() => api.url(&["releases", "tags", &options.tag])?,
        (_, Some(selection)) => api.url(&["releases", "tags", &api.select_tag(selection).await?])?,
        _ if options.latest => api.url(&["releases", "latest"])?,
        _ => return Err(Error::new("githubRelease needs a `tag`, `tagSelection`, `latest` or `url`")),
    };
    if let Some(http) = &options.http {
        if options.unpack_archive.is_some() || !http.sub_path.is_empty() {
            return Err(Error::new("githubRelease.http unpacks by itself, and takes `newRootPath` for `subPath`"));
        }
        let tag = api.release(&url).await?.tag_name;
        let http = Http { url: http.url.replace("{tag}", &tag), ..http.clone() };
        return Ok(super::http::fetch(call, &http).await?.with_tag(Some(tag)));
    }

    let described = serde_json::json!([
        options.asset_names,
        options.checksums,
        options.disable_auto_checksum_validation,
        options.unpack_archive.as_ref().map(|archive| &archive.path)
    ]);
    let key = call.key("github", &secret).with(url.as_str()).with(described.to_string());
    if !options.checksums.is_empty() && !url.path().ends_with("/releases/latest") {
        let fill = |pack| async { api.download(&api.release(&url).await?, pack).await };
        return call.cache.obtain(key.pinned(true), fill).await;
    }
    let release = api.release(&url).await?;
    let assets = api.wanted(&release)?;
    let key = assets.iter().fold(key.with(&release.tag_name), |key, (asset, checksum)| {
        key.with(&asset.name).with(&asset.url).with(checksum.as_ref().map_or("", Digest::as_str))
    });
    let pinned = assets.iter().all(|(_, checksum)| checksum.is_some());
    call.cache.obtain(key.pinned(pinned), |pack| api.download(&release, pack)).await
}

struct Api<'a> {
    call: &'a Call<'a>,
    options: &'a GithubRelease,
    /// The only origin that gets the token.
    home: Url,
    token: Option<String>,
}

impl Api<'_> {
    fn url(&self, path: &[&str]) -> Result<Url> {
        let slug: Vec<_> = self.options.slug.split('/').collect();
        if slug.len() != 2 || slug.iter().any(|part| matches!(*part, "" | "." | "..")) {
            return Err(Error::new(format!("githubRelease.slug is `{}`, not OWNER/REPOSITORY", self.options.slug)));
        }
        let mut url = self.home.clone();
        let mut segments = url.path_segments_mut().map_err(|()| Error::new("the GitHub API is not an HTTP URL"))?;
        segments.pop_if_empty().push("repos").extend(slug).extend(path.iter().flat_map(|part| part.split('/')));
        drop(segments);
        Ok(url)
    }

    fn request(&self, url: Url, accept: &str) -> Result<Request> {
        let is_home = url.origin() == self.home.origin();
        let request = Request::get(url).header("accept", accept)?;
        Ok(match &self.token {
            _ if !is_home => request,
            Some(token) => request.given_by_user().bearer_auth(token)?,
            None => request.given_by_user(),
        })
    }

    async fn get(&self, url: Url) -> Result<Response> {
        let response = self.call.http.send(&self.request(url, JSON)?).await.map_err(explain)?;
        let help = match response.status().as_u16() {
            401 | 403 | 429 => {
                "the token is wrong or the rate limit is reached; `secretRef` names a Secret with a `token`"
            }
            404 => "check the slug and tag; a private repository needs a token, and `latest` skips pre-releases",
            _ => return Ok(response.success().await?),
        };
        response.success().await.map_err(|error| Error::from(error).help(help))
    }

    async fn release(&self, url: &Url) -> Result<Release> {
        Ok(self.get(url.clone()).await?.json(MAX_ANSWER).await?)
    }

    async fn select_tag(&self, selection: &VersionSelection) -> Result<String> {
        #[derive(Deserialize)]
        struct Tag {
            name: String,
        }

        let (mut url, mut tags) = (self.url(&["tags"])?, Vec::new());
        url.set_query(Some("per_page=100"));
        for _ in 0..MAX_TAG_PAGES {
            let response = self.get(url).await?;
            let next = response.next_page();
            tags.extend(response.json::<Vec<Tag>>(1 << 20).await?);
            let Some(next) = next else {
                return Ok(selection.select(tags.iter().map(|tag| tag.name.as_str())).context("tagSelection")?.into());
            };
            url = next;
        }
        Err(Error::new(format!("{} has more than {MAX_TAG_PAGES} pages of tags", self.options.slug)))
    }

    /// The assets that the step takes, each with the checksum that it must have.
    fn wanted<'r>(&self, release: &'r Release) -> Result<Vec<(&'r Asset, Option<Digest>)>> {
        let options = self.options;
        let mut names = Patterns::new("assetNames", &options.asset_names)?;
        let mut wanted = Vec::new();
        for asset in release.assets.iter().filter(|asset| options.asset_names.is_empty() || names.matches(&asset.name))
        {
            let name = &asset.name;
            let checksum = if options.checksums.is_empty() {
                let in_notes = noted_checksum(release.body.as_deref().unwrap_or_default(), name);
                let in_notes = in_notes.filter(|_| !options.disable_auto_checksum_validation);
                in_notes.or_else(|| asset.digest.as_deref().and_then(|digest| parse_checksum(digest).ok()?))
            } else {
                parse_checksum(options.checksums.get(name).map_or("", String::as_str)).context("checksums")?
            };
            if checksum.is_none() && !(options.disable_auto_checksum_validation && options.checksums.is_empty()) {
                return Err(Error::new(format!("there is no checksum for the asset `{name}`"))
                    .help("add it to `checksums`, leave the asset out with `assetNames`, or check none with `disableAutoChecksumValidation`"));
            }
            wanted.push((asset, checksum));
        }
        if let Some(archive) = &options.unpack_archive {
            wanted.retain(|(asset, _)| asset.name == archive.path.trim_start_matches("./"));
        }
        let all: Vec<_> = release.assets.iter().map(|asset| asset.name.as_str()).collect();
        // A release gets its assets one by one, so one that the step names may not be there yet.
        let mut named: Vec<_> = names.unused().filter(|name| !name.contains(['*', '?', '[', '{'])).collect();
        named.extend(options.checksums.keys().filter(|name| options.asset_names.is_empty() || names.matches(name)));
        let lack = match named.iter().find(|name| !all.contains(&name.as_str())) {
            _ if wanted.is_empty() => "none of the wanted assets".to_owned(),
            Some(name) if options.unpack_archive.is_none() => format!("no asset `{name}`"),
            _ => return Ok(wanted),
        };
        Err(Error::new(format!("the release {} has {lack}", release.tag_name))
            .help(format!("it has [{}]", all.join(", "))))
    }

    async fn download(&self, release: &Release, mut pack: PackWriter) -> Result<PackWriter> {
        pack.contents.revision = release.tag_name.clone();
        pack.contents.details.insert("url".into(), pkgfn_redact::hide_credentials(&release.url, &[]));
        let unpack = self.options.unpack_archive.is_some();
        for (asset, checksum) in self.wanted(release)? {
            let request = self.request(parse_url(&asset.url)?, "application/octet-stream")?;
            let download = Download::url(&self.call.http, &request, checksum.as_ref(), self.call.settings.limits);
            let mut download = download.await.context(&asset.name)?;
            if download.size != asset.size {
                return Err(Error::new(format!("{} has {} bytes, not {}", asset.name, download.size, asset.size)));
            }
            let path = clean_path(&asset.name)?;
            let add = move |pack: &mut PackWriter| match unpack {
                false => pack.count().and_then(|()| pack.add_file(&path, 0o644, download.content)),
                true if archive::unpack(pack, &mut download.content).context(&path)? => Ok(()),
                true => Err(Error::new(format!("{path} is not a zip, tar or tgz archive"))),
            };
            pack = pack.blocking(add).await?;
        }
        Ok(pack)
    }
}

/// The checksum on a line of the release notes that reads as `sha256sum` prints it.
fn noted_checksum(notes: &str, name: &str) -> Option<Digest> {
    notes.lines().find_map(|line| {
        let (checksum, file) = line.trim().split_once(char::is_whitespace)?;
        let file = file.trim_start();
        let bare = ["./", "/", "*"].iter().find_map(|prefix| file.strip_prefix(prefix)).unwrap_or(file);
        parse_checksum(checksum).ok().filter(|_| bare == name)?
    })
}
