//! From an image as it is written to its digest.

use std::sync::atomic::{AtomicBool, Ordering};

use pkgfn_oci::{Client, Error, Platform, Reference, Repository, Result};

use crate::config::Config;
use crate::image::{Override, parse_reference};
use crate::origin::{Origin, Pinned, PlatformSelected, Preresolved, Resolved};

/// Pins images by the configuration, and asks a registry only for what that leaves open.
pub struct Resolver<'a> {
    pub config: &'a Config,
    pub client: &'a Client,
    /// Set once a registry has been asked, since it may say something else the next time.
    pub has_asked: &'a AtomicBool,
    /// The platform to pick from an index, unless an override names another.
    pub platform: Option<&'a Platform>,
}

impl Resolver<'_> {
    pub async fn pin(&self, image: &str) -> Result<Pinned> {
        let entry = self.config.override_for(image);
        if let Some(entry) = entry.filter(|entry| entry.preresolved) {
            return Ok(preresolved(entry));
        }
        let mut name = entry.map_or(image, |entry| &entry.new_image).to_owned();
        if let Some(selection) = entry.and_then(|entry| entry.tag_selection.as_ref()) {
            let tags = self.registry().tags(&name.parse::<Repository>()?).await?;
            name = format!("{name}:{}", selection.select(tags.iter().map(String::as_str))?);
        } else if self.config.is_built_from_source(&name) {
            return Err(Error::Invalid(format!(
                "`sources` asks to build `{name}`, and this function does not build images: \
                 build and push it first, then give its digest in an ImagesLock"
            )));
        }

        let written = parse_reference(&name)?;
        let mut reference = written.repository.at(match &written.digest {
            Some(digest) => digest.clone(),
            None => self.registry().resolve(&written).await?,
        });
        let mut origins = Vec::new();
        if written.digest.is_none() {
            let resolved = Resolved { url: name, tag: written.identifier().to_owned() };
            origins.push(Origin { resolved: Some(resolved), ..Origin::default() });
        }
        if let Some(platform) = entry.and_then(|entry| entry.platform_selection.as_ref()).or(self.platform)
            && let Some(child) = self.child_for(&reference, platform).await?
        {
            let Platform { os, architecture, variant, .. } = platform.clone();
            let selected = PlatformSelected { index: reference.to_string(), os, architecture, variant };
            origins.push(Origin { platform_selected: Some(selected), ..Origin::default() });
            reference = child;
        }
        Ok(Pinned { url: reference.to_string(), origins })
    }

    fn registry(&self) -> &Client {
        self.has_asked.store(true, Ordering::Relaxed);
        self.client
    }

    /// The one image for `platform`, if `reference` is an index.
    async fn child_for(&self, reference: &Reference, platform: &Platform) -> Result<Option<Reference>> {
        let index = self.registry().manifest(reference).await?;
        if !index.is_index() {
            return Ok(None);
        }
        let fits = |has: &Platform| {
            has.os == platform.os && has.architecture == platform.architecture && has.satisfies(platform)
        };
        let children: Vec<_> =
            index.manifests.iter().filter(|child| child.platform.as_ref().is_some_and(fits)).collect();
        if let [child] = children[..] {
            return Ok(Some(reference.repository.at(child.digest.clone())));
        }
        let offered: Vec<_> = index.manifests.iter().filter_map(|child| child.platform.as_ref()).map(label).collect();
        Err(Error::Invalid(format!(
            "{} images of the index {reference} are for {}, and exactly one must be; it has {}",
            children.len(),
            label(platform),
            offered.join(", ")
        )))
    }
}

fn preresolved(entry: &Override) -> Pinned {
    let step = Some(Preresolved { url: entry.new_image.clone() });
    let mut origins = entry.origins.clone();
    if !origins.iter().any(|origin| origin.preresolved == step) {
        origins.push(Origin { preresolved: step, ..Origin::default() });
    }
    Pinned { url: entry.new_image.clone(), origins }
}

fn label(platform: &Platform) -> String {
    format!("{}/{}/{}", platform.os, platform.architecture, platform.variant).trim_end_matches('/').to_owned()
}
