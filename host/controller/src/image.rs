//! A function's image, and the name of its runtime.

use std::fmt;
use std::str::FromStr;

use pkgfn_oci::Reference;
use pkgfn_sdk::{Error, Result};
use sha2::{Digest, Sha256};

/// An image. It prints in one form however it was spelt, so that all who name it share a runtime.
#[derive(Clone, Debug)]
pub struct Image(pub(crate) Reference);

impl Image {
    /// The name of its FunctionRuntime, which is also valid for a Service.
    pub fn runtime_name(&self) -> String {
        let last = self.0.repository.path().rsplit('/').next().unwrap_or_default().replace(['.', '_'], "-");
        let stem: String = last.chars().skip_while(|letter| !letter.is_ascii_lowercase()).take(30).collect();
        let stem = if stem.is_empty() { "function" } else { stem.trim_end_matches('-') };
        format!("{stem}-{}", hex::encode(&Sha256::digest(self.to_string())[..8]))
    }
}

impl FromStr for Image {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(image: &str) -> String {
        image.parse::<Image>().unwrap().runtime_name()
    }

    #[test]
    fn spellings_of_one_image_share_a_runtime() {
        let digest = pkgfn_oci::Digest::of(b"");
        assert_eq!(name("labels"), name("docker.io/library/labels:latest"));
        assert_eq!(name(&format!("r.example/labels:1@{digest}")), name(&format!("r.example/labels@{digest}")));
        assert_ne!(name("r.example/labels:1"), name("r.example/labels:2"));
    }

    #[test]
    fn names_suit_a_service() {
        assert!(name("r.example/team/3d_print.v2").starts_with("d-print-v2-"));
        assert!(name("r.example/123").starts_with("function-"));
        assert_eq!(name(&format!("r.example/{}", "a".repeat(200))).len(), 47);
    }
}
