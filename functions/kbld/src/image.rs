//! An image as it is written, and what replaces it.

use pkgfn_oci::{Platform, Reference, Result, VersionSelection};
use serde::Deserialize;

use crate::origin::Origin;
use crate::rules::ImageMatcher;

/// Replaces an image before it is resolved, or in place of resolving it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Override {
    #[serde(flatten)]
    pub matcher: ImageMatcher,
    pub new_image: String,
    pub preresolved: bool,
    pub tag_selection: Option<VersionSelection>,
    pub platform_selection: Option<Platform>,
    pub origins: Vec<Origin>,
}

impl Override {
    pub fn preresolved(image: String, new_image: String, origins: Vec<Origin>) -> Self {
        let matcher = ImageMatcher { image, image_repo: String::new() };
        Self { matcher, new_image, preresolved: true, origins, ..Self::default() }
    }
}

/// Parses an image. An empty tag, as a template leaves when its value is unset, counts as none.
pub fn parse_reference(image: &str) -> Result<Reference> {
    image.strip_suffix(':').unwrap_or(image).replacen(":@", "@", 1).parse()
}
