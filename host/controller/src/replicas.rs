//! The Pods of a runtime that take calls. They are called by address, because a Service's own address would keep all
//! the calls of an HTTP/2 connection on one Pod.

use std::collections::BTreeSet;

use crate::api::{items, text};
use crate::mirror::Mirror;

/// The label of all that belongs to a runtime. EndpointSlices inherit it from the Service.
pub const RUNTIME_LABEL: &str = "pkgfn.carvel.dev/runtime";

/// The name in the certificate of a runtime's servers.
pub fn server_name(runtime: &str, namespace: &str) -> String {
    format!("{runtime}.{namespace}.svc")
}

/// The `HOST:PORT` of each ready Pod.
pub fn ready_addresses(slices: &Mirror, runtime: &str) -> BTreeSet<String> {
    let mut addresses = BTreeSet::new();
    for slice in slices.with_label(RUNTIME_LABEL, runtime) {
        let Some(port) = slice["ports"][0]["port"].as_u64() else { continue };
        for endpoint in items(&slice["endpoints"]).iter().filter(|endpoint| endpoint["conditions"]["ready"] != false) {
            let host = text(&endpoint["addresses"][0]);
            addresses.insert(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") });
        }
    }
    addresses
}
