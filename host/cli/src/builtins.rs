//! The functions that are embedded in this binary.

use std::path::PathBuf;
use std::sync::LazyLock;

use pkgfn_bridge::Tool;
use pkgfn_planner::Compiler;
use pkgfn_sandbox::Policy;
use pkgfn_sdk::Function;
use pkgfn_wire::{Description, Handler};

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

/// Compiles function steps, and checks those that call a built-in.
pub fn compiler() -> Compiler {
    static DESCRIPTIONS: LazyLock<Vec<Description>> =
        LazyLock::new(|| all().into_iter().map(|function| Handler::from(function).description()).collect());
    Compiler { built_ins: || &DESCRIPTIONS }
}

/// The built-ins that one of kapp-controller's commands may run for a tenant, with nothing of this machine's own.
/// kapp runs where kapp-controller's token can be read, so it gets no fetch or template function.
pub fn shared(tool: Tool, cache_folder: Option<PathBuf>) -> Vec<Function> {
    match tool {
        Tool::Kapp => vec![pkgfn_kapp::shared(), pkgfn_operations::function()],
        Tool::Vendir => vec![pkgfn_vendir::shared(cache_folder)],
        _ => {
            let policy = Policy::shared();
            vec![
                pkgfn_ytt::function(),
                pkgfn_kbld::shared(),
                pkgfn_helm::with_policy(policy),
                pkgfn_cue::with_policy(policy, None),
                pkgfn_sops::with_policy(policy),
            ]
        }
    }
}
