//! A step's options: kapp-controller's fetch fields, and vendir's where kapp-controller has none.

mod sources;

use pkgfn_inputs::Inline;
use pkgfn_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::sources::*;

/// Fetches files from a bundle, an image, git, a URL, a Helm repository, a GitHub release or the manifest itself.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Options {
    /// An imgpkg bundle in a registry. Give exactly one source.
    pub imgpkg_bundle: Option<ImgpkgBundle>,
    /// The file system of an image in a registry.
    pub image: Option<Image>,
    /// A commit of a git repository, without `.git`.
    pub git: Option<Git>,
    /// A file, or a tar, tgz or zip archive, at a URL.
    pub http: Option<Http>,
    /// A Helm chart, unpacked.
    pub helm_chart: Option<HelmChart>,
    /// The assets of a GitHub release.
    pub github_release: Option<GithubRelease>,
    /// Files in the manifest, or in Secrets and ConfigMaps.
    pub inline: Option<Inline>,
    /// A folder on this machine. A shared server refuses it.
    pub directory: Option<Directory>,

    /// Keeps only the files that match one of these patterns, such as `config/**/*`. Patterns start at the source's
    /// root, above `subPath` or `newRootPath`.
    pub include_paths: Vec<String>,
    /// Leaves out the files that match one of these patterns.
    pub exclude_paths: Vec<String>,
    /// Files that are kept whatever the other patterns say. The default is the LICENSE, COPYRIGHT and NOTICE files at
    /// the source's root.
    pub legal_paths: Option<Vec<String>>,
    /// The folder that becomes the root, for any source.
    pub new_root_path: String,
}

/// The one source of a step.
pub(crate) enum Source<'a> {
    Bundle(&'a ImgpkgBundle),
    Image(&'a Image),
    Git(&'a Git),
    Http(&'a Http),
    HelmChart(&'a HelmChart),
    GithubRelease(&'a GithubRelease),
    Inline(&'a Inline),
    Directory(&'a Directory),
}

impl Options {
    pub fn source(&self) -> Result<Source<'_>> {
        let all = [
            ("imgpkgBundle", self.imgpkg_bundle.as_ref().map(Source::Bundle)),
            ("image", self.image.as_ref().map(Source::Image)),
            ("git", self.git.as_ref().map(Source::Git)),
            ("http", self.http.as_ref().map(Source::Http)),
            ("helmChart", self.helm_chart.as_ref().map(Source::HelmChart)),
            ("githubRelease", self.github_release.as_ref().map(Source::GithubRelease)),
            ("inline", self.inline.as_ref().map(Source::Inline)),
            ("directory", self.directory.as_ref().map(Source::Directory)),
        ];
        let names = all.each_ref().map(|(name, _)| *name);
        let mut given = all.into_iter().filter_map(|(name, source)| Some((name, source?)));
        match (given.next(), given.next()) {
            (Some((_, source)), None) => Ok(source),
            (Some((first, _)), Some((second, _))) => {
                Err(Error::new(format!("the step has both `{first}` and `{second}`"))
                    .help("give each a step of its own"))
            }
            (None, _) => Err(Error::new("the step has no source").help(format!("give one of {}", names.join(", ")))),
        }
    }

    /// The URLs that the step gives, in which there may be credentials.
    pub fn urls(&self) -> Vec<String> {
        let (chart, release) = (self.helm_chart.as_ref(), self.github_release.as_ref());
        let urls = [
            self.git.as_ref().map(|git| &git.url),
            self.http.as_ref().map(|http| &http.url),
            chart.map(|chart| &chart.name),
            chart.and_then(|chart| chart.repository.as_ref()).map(|repository| &repository.url),
            release.map(|release| &release.url),
            release.and_then(|release| release.http.as_ref()).map(|http| &http.url),
        ];
        urls.into_iter().flatten().cloned().collect()
    }

    pub fn sub_path(&self) -> &str {
        match self.source() {
            Ok(
                Source::Image(Image { sub_path, .. })
                | Source::Git(Git { sub_path, .. })
                | Source::Http(Http { sub_path, .. }),
            ) => sub_path,
            _ => "",
        }
    }
}
