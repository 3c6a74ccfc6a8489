//! The administrator's list of images that may run.

use std::str::FromStr;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use pkgfn_oci::{Reference, Repository};
use pkgfn_sdk::{Error, Result};

use crate::Image;
use crate::informer::Informer;

/// The label of the ConfigMaps that together make the list.
pub(crate) const SELECTOR: &str = "pkgfn.carvel.dev/allow-list=true";

/// One line of the list: `REPOSITORY` for all its tags and digests, `REPOSITORY:TAG` or `REPOSITORY@DIGEST` for one
/// image, `PREFIX/*` for every repository below a registry or a path, or `*` for anything.
#[derive(Clone, Debug)]
pub struct Pattern(Scope);

#[derive(Clone, Debug)]
enum Scope {
    /// The start of a repository's full name, which is empty or ends in `/`.
    Below(String),
    Repository(Repository),
    Image(String),
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Two more parts keep Docker Hub's `library/` out of the prefix.
        const FILLER: &str = "a/b";
        let scope = match text.strip_suffix('*') {
            Some("") => Scope::Below(String::new()),
            Some(prefix) if prefix.ends_with('/') && !prefix.contains('*') => {
                let full = format!("{prefix}{FILLER}").parse::<Repository>()?.to_string();
                Scope::Below(full.strip_suffix(FILLER).unwrap_or(&full).into())
            }
            _ if text.contains('*') => return Err(Error::new("`*` can only end a pattern, after a `/`")),
            _ => match text.parse::<Reference>()? {
                Reference { repository, tag: None, digest: None, .. } => Scope::Repository(repository),
                image => Scope::Image(image.to_string()),
            },
        };
        Ok(Self(scope))
    }
}

impl Pattern {
    fn matches(&self, image: &Image) -> bool {
        match &self.0 {
            Scope::Below(prefix) => image.0.repository.to_string().starts_with(prefix),
            Scope::Repository(repository) => image.0.repository == *repository,
            Scope::Image(exact) => image.to_string() == *exact,
        }
    }
}

/// Fails unless a line of some list matches. With no list, nothing may run.
pub(crate) fn check(lists: &Informer<ConfigMap>, image: &Image) -> Result<()> {
    let (namespace, mut faults) = (lists.api.namespace().unwrap_or_default(), String::new());
    for list in lists.list() {
        let (name, images) = (list.name_any(), list.data.as_ref().and_then(|data| data.get("images")));
        for (index, line) in images.into_iter().flat_map(|images| images.lines()).enumerate() {
            let line = line.split('#').next().unwrap_or_default().trim();
            match line.parse::<Pattern>() {
                Ok(pattern) if pattern.matches(image) => return Ok(()),
                Err(_) if !line.is_empty() => faults += &format!("; line {} of `{name}` is not a pattern", index + 1),
                _ => {}
            }
        }
    }
    Err(Error::new(format!("the image {image} is not on pkgfn's allow-list")).help(format_args!(
        "an administrator can add `{}` to `images` in a ConfigMap of the namespace `{namespace}` with the label \
         {SELECTOR}{faults}",
        image.0.repository
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_whole_names_only() {
        let digest = pkgfn_oci::Digest::of(b"");
        let (pinned, disguised) = (format!("r.example/a@{digest}"), format!("r.example/a:1@{digest}"));
        for (pattern, image, expected) in [
            ("*", "anything", true),
            ("r.example/*", "r.example/a/b:1", true),
            ("r.example/*", "r.example.other/a", false),
            ("r.example/*", "r.example:5000/a", false),
            ("r.example/team/*", "r.example/team-two/a", false),
            ("docker.io/*", "team/a", true),
            ("team/*", "docker.io/team/a", true),
            ("r.example/a", &pinned, true),
            ("r.example/a", "r.example/a/b", false),
            ("r.example/a", "r.example/ab", false),
            ("r.example/a:1", "r.example/a:1", true),
            ("r.example/a:1", "r.example/a:2", false),
            ("r.example/a:1", &disguised, false),
            (&pinned, &disguised, true),
            (&pinned, "r.example/a", false),
        ] {
            let matched = pattern.parse::<Pattern>().unwrap().matches(&image.parse().unwrap());
            assert_eq!(matched, expected, "{pattern} and {image}");
        }
    }

    #[test]
    fn refuses_loose_wildcards() {
        for pattern in ["", "r.example*", "*.example/a", "r.example/*/*", "/*", "https://r.example/*"] {
            assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
        }
    }
}
