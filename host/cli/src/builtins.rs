//! The functions that are embedded in this binary.

use pkgfn_sdk::Function;

/// The built-ins, set up for the person at this machine.
pub fn all() -> Vec<Function> {
    vec![
        pkgfn_vendir::function(),
        pkgfn_ytt::function(),
        pkgfn_kbld::function(),
        pkgfn_kapp::function(),
        pkgfn_helm::function(),
        pkgfn_cue::function(),
        pkgfn_sops::function(),
        pkgfn_operations::function(),
    ]
}
