//! A delete or an inspect gets no documents, and so no marker. Each deploy saves it for them, beside the steps' state.
//!
//! The format is a promise: the annotation holds JSON, a [`SavedSteps`].

use std::collections::BTreeMap;

use pkgfn_planner::Step;
use pkgfn_planner::images::relocate;
use pkgfn_planner::marker::Marker;
use pkgfn_runner::Destination;
use pkgfn_sdk::{Error, Result, ResultExt, Stage};
use serde::{Deserialize, Serialize};

const ANNOTATION: &str = "pkgfn.carvel.dev/deploy-steps";

#[derive(Deserialize, Serialize)]
pub struct SavedSteps {
    /// The marker's file, which has a version of its own.
    pub marker: String,
    /// Where the bundle's image lock put the steps' images.
    pub images: BTreeMap<String, String>,
    /// The App's.
    pub uid: String,
}

impl SavedSteps {
    /// `None` if no marker has ever deployed the app.
    pub async fn read(destination: &Destination) -> Result<Option<Self>> {
        let text = destination.state_annotation(ANNOTATION).await?;
        text.map(|text| serde_json::from_str(&text).with_context(|| format!("the annotation `{ANNOTATION}`")))
            .transpose()
    }

    pub async fn write(&self, destination: &Destination) -> Result<()> {
        destination.annotate_state(ANNOTATION, &serde_json::to_string(self)?).await
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        let marker = Marker::parse(self.marker.as_bytes())?;
        if marker.stage != Stage::Deploy {
            return Err(Error::new(format!("the annotation `{ANNOTATION}` has the marker of a {} step", marker.stage)));
        }
        let mut steps = marker.steps(1)?;
        relocate(&mut steps, &self.images);
        Ok(steps)
    }
}
