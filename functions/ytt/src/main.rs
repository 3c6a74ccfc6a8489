//! The ytt function as a server.

fn main() -> std::process::ExitCode {
    pkgfn_sdk::serve_with(|flags: pkgfn_ytt::LimitFlags| Ok(pkgfn_ytt::with_limits(&flags)))
}
