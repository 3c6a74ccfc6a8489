//! The programs and commands in the docs. This starts the servers, and tests/docs does the rest.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use pkgfn_fixture::{Authority, Cluster, Folder, Registry, Repositories};
use pkgfn_fixture::{binary, python, search_path, skip_optional};

use crate::support::pytest;

/// pytest for tests/docs, with a cluster and a registry. It notes what it skips in `folder`, for [`check`].
pub fn pages(python: &Path, cluster: &Cluster, registry: &Registry, folder: &Folder) -> Command {
    let first = [binary("pkgfn").with_file_name(""), python.with_file_name("")];
    let path = env::join_paths(first.into_iter().chain(env::split_paths(&search_path()))).unwrap();
    // Each page has a home of its own, where rustup would look for Cargo in vain.
    let rustup = env::var_os("RUSTUP_HOME").map_or_else(|| env::home_dir().unwrap().join(".rustup"), PathBuf::from);

    let mut pages = pytest(python, "tests/docs");
    pages.arg("--tb=short").env("PATH", path).env("RUSTUP_HOME", rustup).env("PKGFN_ENGINE", "none");
    pages.env("KUBECONFIG", cluster.kubeconfig()).env("REGISTRY", registry.host());
    pages.env("SKIPS", folder.write("skips", ""));
    pages
}

/// Runs [`pages`], and reports what it has skipped.
pub fn check(pages: &mut Command, folder: &Folder) {
    pkgfn_fixture::run(pages);
    fs::read_to_string(folder.join("skips")).unwrap().lines().for_each(skip_optional);
}

#[test]
fn every_program_and_command_works() {
    let (Some(python), Some(registry)) = (python(), Registry::start()) else { return };
    let Some(repositories) = Repositories::new() else { return };
    // A cluster of its own, since the pages install and remove pkgfn.
    let (Some(ssh), Some(cluster)) = (repositories.over_ssh(), Cluster::start()) else { return };
    let (authority, folder) = (Authority::new(), Folder::new());
    let mut pages = pages(&python, &cluster, &registry, &folder);
    let base = Folder::with_programs(&["/bin/sh".into(), "/usr/bin/env".into(), python.with_file_name("python3")]);
    pages.env("BASE_IMAGE", registry.push_image("base:1", base.path()));
    pages.env("SSH_PORT", ssh.host.rsplit(':').next().unwrap()).env("SERVER", binary("examples/released-template"));
    pages.env("SERVER_TLS", authority.server().folder).env("HOST_TLS", authority.client("host").folder);
    check(&mut pages, &folder);
}
