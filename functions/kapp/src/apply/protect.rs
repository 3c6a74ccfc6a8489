//! Small writes that keep a declared object from being deleted by something other than this deploy's own plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::Applier;
use crate::cluster::Found;
use crate::error::{Error, Result};
use crate::keys;
use crate::record::Removals;
use crate::value::text;

impl Applier {
    /// Changes the version of each object that an older change set out to remove, so that a delete that is still on
    /// its way fails its precondition. `existing` then has the objects as they are.
    pub async fn cancel_deletes(&self, removals: &Removals, existing: &mut BTreeMap<String, Found>) -> Result<()> {
        let doomed = existing.iter().filter(|(_, Found { live, .. })| removals.has(live) && live.is_deployed());
        let doomed: Vec<_> = doomed.map(|(key, found)| (key.clone(), found.clone())).collect();
        for (key, Found { kind, live }) in doomed {
            // Neither kapp nor this function takes this annotation for a change.
            let mark = Map::from_iter([(keys::DEBUG_DIFF.to_owned(), Timestamp::now().to_string().into())]);
            let latest = self.patch_metadata(&kind, &live, "annotations", mark, "uid").await;
            match latest.map_err(|cause| Error::from(cause).at(&live.id))? {
                Some(latest) => existing.insert(key, Found { kind, live: Arc::new(latest) }),
                None => existing.remove(&key),
            };
        }
        Ok(())
    }

    /// Frees objects from the owners that they were seen with, which are about to be pruned.
    pub async fn remove_owner_references(&self, dependants: &[Found]) -> Result<()> {
        for Found { kind, live } in dependants {
            let freed = self.edit(kind, live, |metadata| {
                if let Some(Value::Array(references)) = metadata.get_mut("ownerReferences") {
                    references.retain(|reference| live.owners().all(|owner| owner != text(&reference["uid"])));
                }
            });
            freed.await.map_err(|cause| Error::from(cause).at(format_args!("freeing {} from its owner", live.id)))?;
        }
        Ok(())
    }
}
