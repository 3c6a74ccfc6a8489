//! The ytt function as a server.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    pkgfn_sdk::serve_with(|flags: pkgfn_ytt::LimitFlags| Ok(pkgfn_ytt::with_limits(&flags)))
}
