//! A marker, and all that kapp-controller has sent with it in the ytt command that carries it.

use std::collections::BTreeMap;
use std::path::Path;

use pkgfn_planner::Step;
use pkgfn_planner::kapp_controller::carrier::changed;
use pkgfn_planner::marker::{self, Marker};
use pkgfn_sdk::proto::Reference;
use pkgfn_sdk::{Bytes, Result};
use serde_json::{Map, Value};

use super::Command;
use super::relay::{Carried, Data};
use super::tenant::Tenant;
use crate::request::folders;

impl Command<'_> {
    /// `values` are the carrier's own sources, then those that a PackageInstall has added, which are returned.
    pub(super) fn carried<'v>(
        &self,
        files: BTreeMap<String, Bytes>,
        values: &'v [&'v str],
    ) -> Result<(Carried, &'v [&'v str])> {
        let (root, rest) = values.split_first().ok_or_else(changed)?;
        let folder = Path::new(rest.first().ok_or_else(changed)?).parent();
        let (downward, added) =
            rest.split_at(rest.iter().take_while(|path| Path::new(path).parent() == folder).count());
        // A function may replace all that is in the root, so it must be one that kapp-controller has made.
        let root = self.scope.folder.join(root);
        folders::reconcile_folder(&root).ok_or_else(changed)?;
        let mut claims = Map::new();
        for path in downward {
            let documents = pkgfn_yaml::json::parse_all(&self.scope.read(path)?).map_err(|_| changed())?;
            claims.extend(documents.iter().filter_map(Value::as_object).flat_map(Map::clone));
        }
        let files = files.into_iter().map(|(path, data)| (path, Data(data))).collect();
        Ok((Carried { files, root, claims: claims.into() }, added))
    }

    /// The tenant of the marker's steps, with the Secrets and ConfigMaps that came with it.
    pub(super) async fn carried_tenant(&self, carried: &Carried, marker: &Marker, steps: Vec<Step>) -> Result<Tenant> {
        let mut tenant = self.marker_tenant(steps, &carried.root, &carried.claims).await?;
        for (kind, name) in &marker.references {
            let (folder, files) = (format!("{}/", marker::folder_of(*kind, name)), carried.files.iter());
            let keys = files.filter_map(|(path, data)| Some((path.strip_prefix(&folder)?.into(), data.0.clone())));
            let mut reference = Reference { name: name.clone(), data: keys.collect(), ..Reference::default() };
            reference.set_kind(*kind);
            tenant.environment.references.insert(reference);
        }
        Ok(tenant)
    }
}

impl Carried {
    pub fn marker_text(&self) -> Result<&Bytes> {
        Ok(&self.files.get(marker::FILE).ok_or_else(changed)?.0)
    }

    pub fn marker(&self) -> Result<Marker> {
        Marker::parse(self.marker_text()?)
    }
}
