//! Serves the kapp function.

fn main() -> std::process::ExitCode {
    pkgfn_sdk::serve(pkgfn_kapp::shared())
}
