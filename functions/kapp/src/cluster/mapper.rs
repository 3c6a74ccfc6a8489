//! One call's view of the cluster's kinds.

use std::sync::Arc;

use super::discovery::Discovery;
use super::kind::Kind;
use crate::call::Call;
use crate::error::Result;
use crate::object::Id;

pub struct RestMapper {
    pub discovery: Discovery,
    /// Whether this call has asked the server itself.
    fresh: bool,
}

impl RestMapper {
    /// What an earlier call learnt, if that is recent.
    pub async fn cached(call: &Call) -> Result<Self> {
        match call.discovery.recent(&call.cluster) {
            Some(discovery) => Ok(Self { discovery, fresh: false }),
            None => Self::fresh(call).await,
        }
    }

    pub async fn fresh(call: &Call) -> Result<Self> {
        Ok(Self { discovery: call.discovery.refresh(&call.cluster, &call.api).await?, fresh: true })
    }

    /// Asks the server, unless this call already has. Says whether it asked.
    pub async fn refresh(&mut self, call: &Call) -> Result<bool> {
        // The next call would ask, even where this one need not.
        call.api.distrust_reads();
        let stale = !self.fresh;
        if stale {
            *self = Self::fresh(call).await?;
        }
        Ok(stale)
    }

    /// The kind of `id`, in its own version.
    pub fn exact(&self, id: &Id) -> Option<&Arc<Kind>> {
        self.discovery.versions(&id.group_kind()).iter().find(|kind| kind.api_version == id.api_version)
    }

    /// A version in which `id` can be read now, even if its own is yet to come.
    pub fn readable(&self, id: &Id) -> Option<&Arc<Kind>> {
        self.exact(id).or_else(|| self.discovery.versions(&id.group_kind()).first())
    }

    pub fn is_failing(&self, api_version: &str) -> bool {
        self.discovery.failing().any(|failing| failing == api_version)
    }
}
