//! The operations function as a server.

fn main() -> std::process::ExitCode {
    pkgfn_sdk::serve(pkgfn_operations::function())
}
