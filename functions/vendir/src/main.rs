//! The vendir function as a server.

use pkgfn_sandbox::PrivateFolder;
use pkgfn_vendir::Settings;

fn main() -> std::process::ExitCode {
    // Without a folder of the administrator's, the cache is private to this process and ends with it.
    let mut own_cache = None;
    pkgfn_sdk::serve_with(|mut settings: Settings| {
        PrivateFolder::sweep();
        if settings.cache_dir.is_none() && settings.cache_size > 0 {
            settings.cache_dir = Some(own_cache.insert(PrivateFolder::new()?).path().into());
        }
        Ok(pkgfn_vendir::with_settings(settings))
    })
}
