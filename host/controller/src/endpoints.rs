//! The Pods of a runtime that take calls. They are called by address, because a Service's own address would keep all
//! the calls of an HTTP/2 connection on one Pod.

use std::collections::BTreeSet;

use k8s_openapi::api::discovery::v1::EndpointSlice;

use crate::informer::Informer;

/// The label of all that belongs to a runtime. EndpointSlices inherit it from the Service.
pub const RUNTIME_LABEL: &str = "pkgfn.carvel.dev/runtime";

/// The name in the certificate of a runtime's servers.
pub fn server_name(runtime: &str, namespace: &str) -> String {
    format!("{runtime}.{namespace}.svc")
}

/// The `HOST:PORT` of each ready Pod.
pub fn ready_addresses(slices: &Informer<EndpointSlice>, runtime: &str) -> BTreeSet<String> {
    let mut addresses = BTreeSet::new();
    for slice in slices.with_label(RUNTIME_LABEL, runtime) {
        let Some(port) = slice.ports.iter().flatten().next().and_then(|port| port.port) else { continue };
        let ready = slice.endpoints.iter().filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
        for host in ready.filter_map(|endpoint| endpoint.addresses.first()) {
            addresses.insert(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") });
        }
    }
    addresses
}
