//! Links `pkgfn` at a fixed address.
//!
//! The binary embeds every built-in, and the loader would otherwise relocate some 60,000 pointers at each start. That
//! is more than the bridge's own work, and kapp-controller starts the bridge for every step of every reconcile.
//! Libraries, the heap and the stacks are still placed at random.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=PKGFN_LINK_INPUTS");
    // packages/images/compile links the program a second time.
    if let Ok(archive) = env::var("PKGFN_LINK_INPUTS") {
        println!("cargo::rustc-link-arg-bins=-Xlinker");
        println!("cargo::rustc-link-arg-bins=--reproduce={archive}");
    }
    let setting = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if setting("OS") == "linux" && setting("ENV") == "gnu" {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        if setting("FEATURE").contains("crt-static") {
            // The flag above has cancelled rustc's `-static-pie`.
            println!("cargo::rustc-link-arg-bins=-static");
            // Rust uses this only if it is there already, and otherwise starts each program with a slower `fork`.
            println!("cargo::rustc-link-arg-bins=-Wl,--undefined=posix_spawn_file_actions_addchdir_np");
        }
    }
}
