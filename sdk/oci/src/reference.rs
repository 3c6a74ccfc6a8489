//! Image names.

use std::fmt;
use std::str::FromStr;

use crate::{Digest, Error, Result};

pub(crate) const DOCKER_HUB: &str = "index.docker.io";

/// A repository with Docker Hub's defaults filled in: `nginx` is `index.docker.io/library/nginx`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Repository {
    registry: String,
    path: String,
}

impl Repository {
    /// The host, with its port if it has one.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// The name within the registry.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The image with this digest.
    pub fn at(&self, digest: Digest) -> Reference {
        Reference { repository: self.clone(), tag: None, digest: Some(digest) }
    }

    /// The image with this tag.
    pub fn tagged(&self, tag: &str) -> Result<Reference> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        if !(1..=128).contains(&tag.len()) || !tag.bytes().all(allowed) || tag.starts_with('.') {
            return Err(Error::Invalid(format!(
                "`{tag}` is not a tag: use up to 128 letters, digits, `_`, `.` and `-`"
            )));
        }
        Ok(Reference { repository: self.clone(), tag: Some(tag.to_owned()), digest: None })
    }
}

impl FromStr for Repository {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_no_url(text)?;
        let invalid = |why: &str| Error::Invalid(format!("`{text}` is not a repository: {why}"));
        let (registry, path) = match text.split_once('/') {
            Some(("docker.io", path)) => (DOCKER_HUB, path),
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
            _ => (DOCKER_HUB, text),
        };
        let in_host = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte);
        if !registry.bytes().all(in_host) || url::Url::parse(&format!("https://{registry}")).is_err() {
            return Err(invalid("its registry must be a host with an optional port"));
        }
        let in_path = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'/');
        if path.len() > 255 || !path.bytes().all(in_path) {
            return Err(invalid("use up to 255 lower-case letters, digits, `_`, `-`, `.` and `/`"));
        }
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(invalid("a part of its name is empty"));
        }
        let official = registry == DOCKER_HUB && !path.contains('/');
        let path = if official { format!("library/{path}") } else { path.to_owned() };
        Ok(Self { registry: registry.to_owned(), path })
    }
}

/// Refuses a URL before any message can repeat a password or a token in it.
fn check_no_url(text: &str) -> Result<()> {
    let has_user = text.split_once('@').is_some_and(|(_, rest)| rest.contains('/'));
    if text.contains("://") || text.contains('?') || has_user {
        return Err(Error::Invalid(
            "an image is named `host/path:tag`, with no scheme, user, password or query".into(),
        ));
    }
    Ok(())
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.path)
    }
}

/// `repository[:tag][@digest]`. The digest wins over the tag, and with neither the tag is `latest`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Reference {
    /// Where the image is.
    pub repository: Repository,
    /// The tag, if one was written.
    pub tag: Option<String>,
    /// The digest, if one was written.
    pub digest: Option<Digest>,
}

impl Reference {
    /// What the registry is asked for: the digest or else the tag.
    pub fn identifier(&self) -> &str {
        self.digest.as_ref().map(Digest::as_str).or(self.tag.as_deref()).unwrap_or("latest")
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_no_url(text)?;
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, Some(digest.parse()?)),
            None => (text, None),
        };
        match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some((name, tag)) => Ok(Self { digest, ..name.parse::<Repository>()?.tagged(tag)? }),
            None => Ok(Self { repository: name.parse()?, tag: None, digest }),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.digest.is_some() { '@' } else { ':' };
        write!(f, "{}{separator}{}", self.repository, self.identifier())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_in_defaults() {
        let digest = Digest::of(b"");
        for (text, expected) in [
            ("nginx", "index.docker.io/library/nginx:latest"),
            ("docker.io/nginx:1", "index.docker.io/library/nginx:1"),
            ("team/app", "index.docker.io/team/app:latest"),
            ("localhost:5000/a/b", "localhost:5000/a/b:latest"),
            ("[::1]:5000/app:v1", "[::1]:5000/app:v1"),
            (&format!("r.example/app:v1@{digest}"), &format!("r.example/app@{digest}")),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn refuses_what_could_change_a_request() {
        for text in ["", "App", "r.example/a/../b", "r.example/a?x", "a:", "a:..", "a@sha256:12", "r.example:x/a"] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
        let error = "me:hunter2@r.example/app".parse::<Reference>().unwrap_err();
        assert!(!error.to_string().contains("hunter2"));
    }
}
