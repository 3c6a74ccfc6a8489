//! A delete or an inspect gets no documents, and so no marker. Each deploy leaves it one, beside the steps' state.
//!
//! The format is a promise: the annotation holds JSON, a [`Note`].

use std::collections::BTreeMap;

use pkgfn_runner::Destination;
use pkgfn_runner::manifest::marker::Marker;
use pkgfn_sdk::{Error, Result, ResultExt, Stage};
use serde::{Deserialize, Serialize};

use crate::bridge::Command;
use crate::relay::Carried;
use crate::tenant::Tenant;
use crate::tools::marked::{relocate, relocations};

const ANNOTATION: &str = "pkgfn.carvel.dev/deploy-steps";

#[derive(Deserialize, Serialize)]
pub struct Note {
    /// The marker's file, which has a version of its own.
    marker: String,
    /// Where the bundle's image lock put the steps' images.
    images: BTreeMap<String, String>,
    /// The App's.
    uid: String,
}

impl Note {
    pub async fn write(&self, destination: &Destination) -> Result<()> {
        destination.annotate_state(ANNOTATION, &serde_json::to_string(self)?).await?;
        Ok(())
    }
}

/// The tenant of a deploy's steps, and the note to write before any of them runs.
pub async fn make<'a>(command: &Command<'a>, carried: &Carried) -> Result<(Tenant<'a>, Note)> {
    let marker = carried.marker()?;
    let mut steps = marker.steps(1)?;
    let images = match steps.iter().any(|step| step.image().is_some()) {
        true => relocations(&steps, &command.scope.tree(&carried.root)?)?,
        false => BTreeMap::new(),
    };
    relocate(&mut steps, &images);
    let tenant = carried.tenant(command, &marker, steps).await?;
    let marker = String::from_utf8_lossy(carried.marker_text()?).into_owned();
    let note = Note { marker, images, uid: tenant.app.metadata.uid.clone() };
    Ok((tenant, note))
}

/// The tenant of the steps that last deployed the app. `None` if no marker ever has.
///
/// Whoever can write the note could name any App or Secret in it. So Secrets are read with the command's own
/// credentials, not with the host's.
pub async fn read<'a>(command: &Command<'a>, destination: &Destination) -> Result<Option<Tenant<'a>>> {
    let Some(text) = destination.state_annotation(ANNOTATION).await? else { return Ok(None) };
    let note: Note = serde_json::from_str(&text).with_context(|| format!("the annotation `{ANNOTATION}`"))?;
    let marker = Marker::parse(note.marker.as_bytes())?;
    if marker.stage != Stage::Deploy {
        return Err(Error::new(format!("the annotation `{ANNOTATION}` has the marker of a {} step", marker.stage)));
    }
    let mut steps = marker.steps(1)?;
    relocate(&mut steps, &note.images);
    let mut tenant = super::tenant_at(command, steps, &destination.target, None).await?;
    let metadata = &mut tenant.app.metadata;
    metadata.uid = note.uid;
    tenant.surroundings.home = Some(destination.cluster.clone());
    if let Some(home) = &command.bridge.home {
        let app = home.app(&metadata.uid).await?.filter(|app| app["metadata"]["name"] == metadata.name.as_str());
        tenant.directory = (command.bridge.functions)(app.as_ref());
    }
    Ok(Some(tenant))
}
