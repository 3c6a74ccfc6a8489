//! The kbld function as a server.

fn main() -> std::process::ExitCode {
    pkgfn_sdk::serve(pkgfn_kbld::shared())
}
