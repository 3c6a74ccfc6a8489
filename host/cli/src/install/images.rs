//! Which images an install runs: those that a bundle pins, or those that one tag names now.

use std::time::Duration;

use clap::Args;
use futures::future::try_join_all;
use pkgfn_controller::Image;
use pkgfn_oci::{Client, HttpClient, Keychain, Network, Reference};
use pkgfn_planner::images::{ImagesLock, LOCK_FILE};
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Error, Result, ResultExt};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::terminal::Terminal;

pub const BUILTINS: [&str; 8] = ["vendir", "ytt", "kbld", "kapp", "helm", "sops", "cue", "operations"];
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The release workflow sets this to where it pushes.
const PUBLISHED_BUNDLE: Option<&str> = option_env!("PKGFN_PUBLISHED_BUNDLE");
const PIN_TIME: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct ImageArguments {
    /// The bundle that packages/images/build has printed, or a copy of it; its images are pinned by digest
    #[arg(long, env = "PKGFN_BUNDLE", value_name = "BUNDLE")]
    bundle: Option<String>,
    /// Without a bundle: where the images are, such as registry.example/team for registry.example/team/pkgfn-ytt
    #[arg(long, env = "PKGFN_REPOSITORY", value_name = "PREFIX")]
    repository: Option<String>,
    /// The tag of the images in --repository
    #[arg(long, default_value = VERSION, conflicts_with = "bundle")]
    tag: String,
    /// Print that tag with no digests, and ask no registry
    #[arg(long, conflicts_with = "bundle")]
    unpinned: bool,
    /// Another image for a built-in, or for `pkgfn` itself
    #[arg(long = "image", value_name = "NAME=IMAGE", value_parser = named_image)]
    images: Vec<(String, String)>,
}

/// pkgfn's imgpkg bundle.
pub struct Bundle {
    /// By its digest.
    pub reference: Reference,
    lock: ImagesLock,
}

impl ImageArguments {
    /// The image of `pkgfn` and of each built-in, by name. No registry is asked about those that are `unused`.
    pub async fn resolve(&self, unused: &[String]) -> Result<Map<String, Value>> {
        let mut images = Map::new();
        let names = ["pkgfn"].into_iter().chain(BUILTINS);
        let names = names.map(|name| (name, if name == "pkgfn" { name.into() } else { format!("pkgfn-{name}") }));
        if let Some(prefix) = self.prefix()? {
            for (name, image) in names {
                let image = format!("{prefix}/{image}:{}", self.tag);
                image.parse::<Image>().context("--repository and --tag")?;
                images.insert(name.into(), image.into());
            }
            images.retain(|name, _| !unused.contains(name) && self.images.iter().all(|(other, _)| other != name));
            // The registry may be one that only the cluster can reach.
            if !self.unpinned
                && let Err(error) = pin(&mut images).await
            {
                Terminal::new().note(&format!(
                    "The images are not pinned by digest, and a tag can move. Pass --unpinned if that is meant.\n{error}"
                ));
            }
        } else {
            let Bundle { reference, lock } = self.bundle().await?;
            for (name, image) in names {
                let missing = || Error::new(format!("the bundle {reference} has no image `{image}`"));
                images.insert(name.into(), lock.locate(&image).ok_or_else(missing)?.into());
            }
        }
        images.extend(self.images.iter().map(|(name, image)| (name.clone(), json!(image))));
        Ok(images)
    }

    /// Reads the bundle as a fetch step would, so its lock names the copies if imgpkg has made any.
    pub async fn bundle(&self) -> Result<Bundle> {
        let published = PUBLISHED_BUNDLE.filter(|_| given(&self.repository).is_none());
        let name = given(&self.bundle).or(published).ok_or_else(|| {
            Error::new("pkgfn needs a bundle, to know where its images are")
                .help("build and push them with packages/images/build PREFIX, and pass what it prints as --bundle")
        })?;
        let options = json!({"imgpkgBundle": {"image": name}});
        let fetched = Trial::new(pkgfn_vendir::function(), options).fetch().await.context("--bundle")?;
        let version = fetched.tree.read("version").map_err(|_| Error::new(format!("{name} is not pkgfn's bundle")))?;
        if version != VERSION {
            let version = String::from_utf8_lossy(&version);
            return Err(Error::new(format!("{name} is for pkgfn {version}, and this is {VERSION}"))
                .help("install it with the pkgfn of that version"));
        }
        let lock = ImagesLock::parse(LOCK_FILE, &fetched.tree.read(LOCK_FILE)?)?;
        Ok(Bundle { reference: fetched.revision.parse()?, lock })
    }

    /// Either may come from a variable that was forgotten, so neither wins.
    fn prefix(&self) -> Result<Option<&str>> {
        if given(&self.bundle).and(given(&self.repository)).is_some() {
            return Err(Error::new("there is both a bundle and a repository")
                .help("leave out --repository, and unset PKGFN_REPOSITORY"));
        }
        Ok(given(&self.repository).map(|prefix| prefix.trim_end_matches('/')))
    }
}

/// Adds its digest to every image, or to none.
async fn pin(images: &mut Map<String, Value>) -> Result<()> {
    let keychain = Keychain::default().with_env("IMGPKG").with_docker_config();
    let client = Client::new(HttpClient::new(Network::default().or_env_proxies())?, keychain);
    let pinned = try_join_all(images.values().filter_map(Value::as_str).map(async |image| {
        let digest = client.resolve(&image.parse()?).await.context(image)?;
        Ok::<_, Error>(format!("{image}@{digest}"))
    }));
    let pinned = timeout(PIN_TIME, pinned).await.map_err(|_| Error::new("the registry does not answer"))??;
    images.values_mut().zip(pinned).for_each(|(image, pinned)| *image = pinned.into());
    Ok(())
}

fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|text| !text.is_empty())
}

fn named_image(text: &str) -> Result<(String, String), String> {
    let known = |(name, _): &(&str, &str)| *name == "pkgfn" || BUILTINS.contains(name);
    let wrong = || format!("expected NAME=IMAGE, where NAME is pkgfn, {}", BUILTINS.join(", "));
    let (name, image) = text.split_once('=').filter(known).ok_or_else(wrong)?;
    image.parse::<Image>().map(|_| (name.into(), image.into())).map_err(|error| error.to_string())
}
