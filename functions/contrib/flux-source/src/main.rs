//! The flux-source function as a server.

fn main() -> std::process::ExitCode {
    pkgfn_sdk::serve_with(|settings| Ok(pkgfn_flux_source::function(settings)))
}
