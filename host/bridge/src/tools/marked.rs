//! A ytt command that carries a marker: one template step of any function, or the deploy stage.

use std::collections::BTreeMap;
use std::path::Path;

use pkgfn_runner::manifest::images::{ImagesLock, LOCK_FILE};
use pkgfn_runner::manifest::legacy;
use pkgfn_runner::manifest::marker::{self, Marker};
use pkgfn_runner::{FunctionRef, Step};
use pkgfn_sdk::proto::Reference;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, Error, Result, Stage, Tree, capability};
use serde_json::{Map, Value};

use super::template::Job;
use super::ytt;
use crate::bridge::Command;
use crate::files;
use crate::relay::{Carried, Data};
use crate::tenant::Tenant;

/// `values` are the carrier's own sources, then those that a PackageInstall has added.
pub async fn run(
    mut job: Job<'_>,
    inline: BTreeMap<String, Bytes>,
    values: &[&str],
    skips_validation: bool,
) -> Result<()> {
    let command = job.command;
    let (own, overlays): (BTreeMap<_, _>, _) =
        inline.into_iter().map(|(path, data)| (path, Data(data))).partition(|(path, _)| path.starts_with("pkgfn/"));
    let (carried, consumer_values) = carried(command, own, values)?;
    job.relay.overlays.extend(overlays);
    for path in consumer_values {
        let files = command.scope.values(path, job.documents.as_ref())?;
        job.relay.values.extend(files.into_iter().map(|file| (file.name, Data(file.data))));
    }

    let marker = carried.marker()?;
    if marker.stage == Stage::Deploy {
        job.relay.root = Some(carried.root.clone());
        job.relay.deploy = Some(carried);
        let documents = job.documents.take().filter(|_| job.reads_documents);
        return job.print(documents);
    } else if marker.stage != Stage::Template {
        return Err(Error::new(format!("a template step has the marker of a {} step", marker.stage)));
    }
    job.tree = command.scope.tree(&carried.root)?;
    let mut steps = marker.steps(0)?;
    let moved = relocations(&steps, &job.tree)?;
    relocate(&mut steps, &moved);
    let mut tenant = carried.tenant(command, &marker, steps).await?;
    tenant.complete(0).await?;
    let step = &tenant.app.steps[0];
    if tenant.find(step).await?.description.can(capability::VALUES) && legacy::gets_install_values(step) {
        job.values.extend(job.relay.take_values());
    }
    if tenant.calls(step, "ytt").await? {
        ytt::adjust(&mut tenant, job.relay.take_overlays().collect(), skips_validation);
    }
    let rendering = job.run(&mut tenant).await?;
    if !is_same(&rendering.tree, &job.tree)? {
        command.scope.replace(&carried.root, "", &rendering.tree)?;
    }
    job.relay.root = Some(carried.root);
    job.print(rendering.yaml)
}

fn carried<'v>(
    command: &Command<'_>,
    files: BTreeMap<String, Data>,
    values: &'v [&'v str],
) -> Result<(Carried, &'v [&'v str])> {
    let (root, rest) = values.split_first().ok_or_else(changed)?;
    let folder = Path::new(rest.first().ok_or_else(changed)?).parent();
    let (downward, added) = rest.split_at(rest.iter().take_while(|path| Path::new(path).parent() == folder).count());
    // A function may replace all that is in the root, so it must be one that kapp-controller has made.
    let root = command.scope.folder.join(root);
    files::reconcile_folder(&root).ok_or_else(changed)?;
    let mut claims = Map::new();
    for path in downward {
        let documents = pkgfn_yaml::json::parse_all(&command.scope.read(path)?).map_err(|_| changed())?;
        claims.extend(documents.iter().filter_map(Value::as_object).flat_map(Map::clone));
    }
    Ok((Carried { files, root, claims: claims.into() }, added))
}

fn changed() -> Error {
    Error::new("the compiled step has been changed").help("change its source, and compile that again")
}

impl Carried {
    pub fn marker_text(&self) -> Result<&Bytes> {
        Ok(&self.files.get(marker::FILE).ok_or_else(changed)?.0)
    }

    pub fn marker(&self) -> Result<Marker> {
        Marker::parse(self.marker_text()?)
    }

    /// The tenant of the marker's steps, with the Secrets and ConfigMaps that came with it.
    pub async fn tenant<'a>(&self, command: &Command<'a>, marker: &Marker, steps: Vec<Step>) -> Result<Tenant<'a>> {
        let mut tenant = Tenant::of_marker(command, steps, &self.root, &self.claims).await?;
        for (kind, name) in &marker.references {
            let folder = format!("{}/", marker::folder_of(*kind, name));
            let keys =
                self.files.iter().filter_map(|(path, data)| Some((path.strip_prefix(&folder)?.into(), data.0.clone())));
            let mut reference = Reference { name: name.clone(), data: keys.collect(), ..Reference::default() };
            reference.set_kind(*kind);
            tenant.surroundings.references.insert(reference);
        }
        Ok(tenant)
    }
}

/// Where the fetched bundles' image locks say that the steps' images are now.
pub fn relocations(steps: &[Step], tree: &Tree) -> Result<BTreeMap<String, String>> {
    let mut moved = BTreeMap::new();
    for image in steps.iter().filter_map(Step::image) {
        let is_lock = |path: &str| path.strip_suffix(LOCK_FILE).is_some_and(|it| it.is_empty() || it.ends_with('/'));
        for (path, _) in tree.iter().filter(|(path, _)| is_lock(path)) {
            if let Some(place) = ImagesLock::parse(path, &tree.read(path)?)?.locate(image) {
                moved.insert(image.to_owned(), place.to_owned());
                break;
            }
        }
    }
    Ok(moved)
}

pub fn relocate(steps: &mut [Step], moved: &BTreeMap<String, String>) {
    for step in steps {
        if let Some(place) = step.image().and_then(|image| moved.get(image)) {
            step.function = FunctionRef::Image(place.clone());
        }
    }
}

fn is_same(one: &Tree, other: &Tree) -> Result<bool> {
    for ((path, entry), (other_path, other_entry)) in one.iter().zip(other.iter()) {
        let is_equal = match (entry, other_entry) {
            (Entry::File { content, mode }, Entry::File { content: other, mode: other_mode }) => {
                mode == other_mode && content.bytes()? == other.bytes()?
            }
            (Entry::Link(target), Entry::Link(other)) => target == other,
            (Entry::Directory, Entry::Directory) => true,
            _ => false,
        };
        if path != other_path || !is_equal {
            return Ok(false);
        }
    }
    Ok(one.len() == other.len())
}
