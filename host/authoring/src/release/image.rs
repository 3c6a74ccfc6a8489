//! Assembles images in a registry, with no container engine.

use pkgfn_oci::{Client, Descriptor, Platform, Reference, Repository, media_type};
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Error, Result, ResultExt, Tree};
use serde_json::{Value, json};

use super::executable::Executable;
use super::layer::Layer;
use crate::Described;

const DOCKER_CONFIG: &str = "application/vnd.docker.container.image.v1+json";
const DOCKER_LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";
const CREATED: &str = "1970-01-01T00:00:00Z";
const MAX_CONFIG_BYTES: u64 = 8 << 20;
const MAX_LAYER_BYTES: u64 = 4 << 30;

/// All that goes into a function's image but its server.
pub struct ImageSpec<'a> {
    pub function: &'a Described,
    pub base: Option<&'a Reference>,
    pub files: Tree,
    pub env: &'a [(String, String)],
}

/// An image whose layers are in the registry.
struct Image {
    config: Value,
    layers: Vec<Descriptor>,
}

impl ImageSpec<'_> {
    /// Pushes an image for each executable, under an index if there are several.
    pub async fn push(&self, client: &Client, executables: &[Executable], tagged: &Reference) -> Result<Reference> {
        let repository = &tagged.repository;
        let mut manifests = Vec::new();
        for executable in executables {
            let manifest = self.assemble(client, executable, repository).await?;
            if executables.len() == 1 {
                return push_manifest(client, tagged, media_type::MANIFEST, manifest).await;
            }
            let descriptor = Descriptor::of(media_type::MANIFEST, manifest.as_bytes());
            push_manifest(client, &repository.at(descriptor.digest.clone()), media_type::MANIFEST, manifest).await?;
            manifests.push(Descriptor { platform: Some(Platform::linux(&executable.architecture)), ..descriptor });
        }
        let index = json!({"schemaVersion": 2, "mediaType": media_type::INDEX, "manifests": manifests});
        push_manifest(client, tagged, media_type::INDEX, index.to_string()).await
    }

    async fn assemble(&self, client: &Client, executable: &Executable, repository: &Repository) -> Result<String> {
        let mut image = match self.base {
            Some(base) => Image::copy(client, base, &executable.architecture, repository).await.context("--base")?,
            None => Image::empty(&executable.architecture),
        };
        // A function is often named for the program that it runs, which it must not hide.
        let entrypoint = format!("/usr/local/bin/pkgfn-{}", self.function.name);
        let mut server = Tree::default();
        server.insert(&entrypoint, Entry::File { content: executable.content.clone().into(), mode: 0o755 })?;
        // The added files change less often than the server, so they are a layer of their own.
        for files in [&self.files, &server].into_iter().filter(|files| !files.is_empty()) {
            image.add(client, repository, Layer::new(files, self.base.is_some())?, media_type::LAYER_GZIP).await?;
        }
        let inherited = image.config["config"].take();
        let env = inherited["Env"].as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from);
        let mut env: Vec<_> = env.collect();
        if !env.iter().any(|line| line.starts_with("PATH=")) {
            env.push("PATH=/usr/local/bin:/usr/bin:/bin".into());
        }
        for (name, value) in self.env {
            env.retain(|line| line.split('=').next() != Some(name));
            env.push(format!("{name}={value}"));
        }
        image.config["config"] = json!({
            "User": "65532:65532",
            "Entrypoint": [entrypoint],
            "Env": env,
            "WorkingDir": inherited["WorkingDir"].as_str().unwrap_or("/"),
            "ExposedPorts": {"9443/tcp": {}},
            "Labels": {
                "org.opencontainers.image.title": self.function.name,
                "org.opencontainers.image.version": self.function.version,
                "org.opencontainers.image.description": self.function.summary,
            },
        });
        image.finish(client, repository, media_type::MANIFEST, media_type::CONFIG).await
    }
}

/// Pushes files as imgpkg does. It reads a bundle only if that has one layer, of Docker's media type.
pub async fn push_bundle(client: &Client, files: &Tree, tagged: &Reference) -> Result<Reference> {
    let mut image = Image::empty("");
    image.config["config"] = json!({"Labels": {"dev.carvel.imgpkg.bundle": "true"}});
    image.add(client, &tagged.repository, Layer::new(files, false)?, DOCKER_LAYER).await?;
    let manifest = image.finish(client, &tagged.repository, media_type::DOCKER_MANIFEST, DOCKER_CONFIG).await?;
    push_manifest(client, tagged, media_type::DOCKER_MANIFEST, manifest).await
}

async fn push_manifest(client: &Client, place: &Reference, kind: &str, manifest: String) -> Result<Reference> {
    let pushed = client.push_manifest(place, kind, manifest.into()).await.map_err(explain);
    Ok(place.repository.at(pushed.with_context(|| format!("pushing {place}"))?.digest))
}

async fn push_blob(client: &Client, repository: &Repository, kind: &str, blob: pkgfn_sdk::Bytes) -> Result<Descriptor> {
    client.push_blob(repository, kind, blob).await.map_err(explain).with_context(|| format!("pushing to {repository}"))
}

/// The registry client's own advice is about a step's options, which a release has none of.
pub fn explain(error: pkgfn_oci::Error) -> Error {
    match error.help() {
        Some(_) => Error::from(error)
            .help("check the name; log in with `docker login`, or trust a private CA with --registry-ca-cert"),
        None => error.into(),
    }
}

impl Image {
    fn empty(architecture: &str) -> Self {
        let rootfs = json!({"type": "layers", "diff_ids": []});
        let config = json!({"architecture": architecture, "os": "linux", "created": CREATED, "rootfs": rootfs});
        Self { config, layers: Vec::new() }
    }

    /// Copies the layers of a base image to `repository`.
    async fn copy(client: &Client, base: &Reference, architecture: &str, repository: &Repository) -> Result<Self> {
        let (source, platform) = (&base.repository, Platform::linux(architecture));
        let manifest = client.manifest(base).await.map_err(explain)?;
        let manifest = client.select_platform(source, manifest, &platform).await?;
        let no_image = || Error::new(format!("{base} is not a container image"));
        let config =
            client.blob_bytes(source, manifest.config.as_ref().ok_or_else(no_image)?, MAX_CONFIG_BYTES).await?;
        let mut config: Value = serde_json::from_slice(&config).map_err(|_| no_image())?;
        if config["rootfs"]["diff_ids"].as_array().is_none_or(|ids| ids.len() != manifest.layers.len()) {
            return Err(no_image());
        }
        let differs = |key: &str, wanted: &str| config[key].as_str().is_some_and(|it| !it.is_empty() && it != wanted);
        if differs("os", "linux") || differs("architecture", architecture) {
            return Err(Error::new(format!("{base} is not for linux/{architecture}")));
        }
        for (key, value) in [("os", "linux"), ("architecture", architecture), ("created", CREATED)] {
            config[key] = value.into();
        }
        let mut layers = Vec::new();
        for layer in &manifest.layers {
            let kind = if layer.media_type == DOCKER_LAYER { media_type::LAYER_GZIP } else { &layer.media_type };
            let content = client.blob_bytes(source, layer, MAX_LAYER_BYTES).await?;
            layers.push(push_blob(client, repository, kind, content).await?);
        }
        Ok(Self { config, layers })
    }

    async fn add(&mut self, client: &Client, repository: &Repository, layer: Layer, kind: &str) -> Result<()> {
        self.layers.push(push_blob(client, repository, kind, layer.gzip).await?);
        let history = json!({"created": CREATED, "created_by": "pkgfn function release"});
        for (pointer, item) in [("/rootfs/diff_ids", json!(layer.diff_id)), ("/history", history)] {
            if let Some(Value::Array(list)) = self.config.pointer_mut(pointer) {
                list.push(item);
            }
        }
        Ok(())
    }

    /// Pushes the configuration, and returns the manifest.
    async fn finish(self, client: &Client, repository: &Repository, kind: &str, config_kind: &str) -> Result<String> {
        let config = push_blob(client, repository, config_kind, self.config.to_string().into()).await?;
        Ok(json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": self.layers}).to_string())
    }
}
