//! Links `pkgfn` at a fixed address.
//!
//! The binary embeds every built-in, and the loader would otherwise relocate some 60,000 pointers at each start. That
//! is more than the bridge's own work, and kapp-controller starts the bridge for every step of every reconcile.
//! Libraries, the heap and the stacks are still placed at random.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if setting("OS") == "linux" && setting("ENV") == "gnu" {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        if setting("FEATURE").contains("crt-static") {
            // The flag above has cancelled rustc's `-static-pie`.
            println!("cargo::rustc-link-arg-bins=-static");
        }
    }
}
