//! The step's options.

use pkgfn_oci::Platform;
use pkgfn_sdk::tree::clean_path;
use pkgfn_sdk::{Error, Result, SecretRef};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::field::{self, Part};

/// Pins the images in documents to their digests.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// Files and folders to read, where `-` is the previous step's output. The default is that output, or in a first
    /// step all fetched files.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Files and folders to leave out of `paths`.
    #[serde(default)]
    pub exclude_paths: Vec<String>,
    /// Fields whose content is not an image, though a search rule selects it.
    #[serde(default)]
    pub exclude: Vec<Exclusion>,
    /// A Secret with registry credentials: `.dockerconfigjson`, or `hostname` with `username` and `password` or `token`.
    pub secret_ref: Option<SecretRef>,
    /// Pins a multi-platform image to its image for `OS/ARCH[/VARIANT][:OS_VERSION]`, such as `linux/arm64`.
    pub platform: Option<String>,
    /// A fetched JSON file that maps images to their replacements, such as a CNAB relocation mapping.
    pub image_map_file: Option<String>,
    /// Whether to record each resource's images in its `kbld.k14s.io/images` annotation.
    #[serde(default = "yes")]
    pub images_annotation: bool,
    /// Adds an ImagesLock of all images to the fetched files, at this path.
    pub imgpkg_lock_output: Option<String>,
    /// Whether that ImagesLock records how each image was resolved.
    #[serde(default = "yes")]
    pub origins_annotation: bool,
    /// Adds a kbld Config that repeats this step's result to the fetched files, at this path.
    pub lock_output: Option<String>,
    /// Outputs a list of the images as they are written, in place of the documents, and resolves none.
    #[serde(default)]
    pub unresolved_inspect: bool,
}

/// A field to leave alone, with everything in it.
#[derive(Deserialize, JsonSchema)]
pub struct Exclusion {
    /// The field as errors show it: `spec.containers[0].image` or `data["app.yml"]`. `[*]` is every item.
    pub field: String,
    /// Only in resources of this kind.
    pub kind: Option<String>,
    /// Only in resources with this name.
    pub name: Option<String>,
}

fn yes() -> bool {
    true
}

impl Options {
    /// Reports everything that is wrong whatever the files turn out to be.
    pub fn check(&self) -> Result<()> {
        let files = [&self.image_map_file, &self.imgpkg_lock_output, &self.lock_output].into_iter().flatten();
        let paths = self.paths.iter().chain(&self.exclude_paths).chain(files).filter_map(|path| clean_path(path).err());
        let fields = self.exclude.iter().filter_map(|entry| entry.pattern().err());
        Error::check(paths.chain(fields).chain(self.platform().err()))
    }

    pub fn platform(&self) -> Result<Option<Platform>> {
        let Some(text) = self.platform.as_deref().filter(|text| !text.is_empty()) else { return Ok(None) };
        let (names, os_version) = text.split_once(':').unwrap_or((text, ""));
        let (os, architecture, variant) = match names.split('/').collect::<Vec<_>>()[..] {
            [os, architecture] => (os.into(), architecture.into(), String::new()),
            [os, architecture, variant] => (os.into(), architecture.into(), variant.into()),
            _ => return Err(Error::new(format!("option `platform`: `{text}` is not OS/ARCH or OS/ARCH/VARIANT"))),
        };
        Ok(Some(Platform { os, architecture, variant, os_version: os_version.into(), ..Platform::default() }))
    }
}

impl Exclusion {
    pub fn pattern(&self) -> Result<Vec<Part>> {
        field::parse(&self.field).ok_or_else(|| {
            Error::new(format!("option `exclude`: `{}` is not a field", self.field))
                .help(r#"write it like `spec.containers[*].image` or `data["app.yml"]`"#)
        })
    }
}
