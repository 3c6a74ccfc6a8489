//! Passes a tree between the two ends of a call in one process, with no copy of its content.

use std::sync::{Arc, Mutex, PoisonError};

use crate::Tree;

/// Holds the request's tree, and then the result's. It is an extension of the request, so it cannot come from a socket.
#[derive(Clone, Default)]
pub(crate) struct Handover(Arc<Mutex<Option<Tree>>>);

impl Handover {
    /// Leaves a tree, or none, for the other end, and gives what that has left.
    pub(crate) fn swap(&self, tree: Option<Tree>) -> Option<Tree> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), tree)
    }
}
