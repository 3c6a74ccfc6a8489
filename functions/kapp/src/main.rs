//! Serves the kapp function.

#[derive(clap::Args)]
struct Flags {
    /// The memory for deploys that had nothing to do, so that the next ones only read the cluster; 0 keeps none
    #[arg(long, env = "PKGFN_REUSE_MIB", default_value_t = pkgfn_kapp::REUSE_MIB, value_name = "MIB")]
    reuse_mib: u16,
}

fn main() -> std::process::ExitCode {
    pkgfn_sdk::serve_with(|Flags { reuse_mib }| Ok(pkgfn_kapp::shared_with(reuse_mib)))
}
