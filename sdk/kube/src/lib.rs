//! Kubernetes clients from a kubeconfig that a tenant may have written.

mod kubeconfig;
mod pool;

pub use kubeconfig::{Trust, flatten, parse};
pub use pool::{Connection, Fingerprint, Pool};
