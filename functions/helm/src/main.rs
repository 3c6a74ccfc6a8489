//! The helm function as a server.

fn main() -> std::process::ExitCode {
    pkgfn_sandbox::PrivateFolder::sweep();
    pkgfn_sdk::serve_with(|flags: pkgfn_sandbox::OnlineFlags| Ok(pkgfn_helm::with_policy(flags.into())))
}
