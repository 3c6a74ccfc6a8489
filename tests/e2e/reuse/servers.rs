//! A result lasts no longer than the server that gave it, and the program that it ran.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Arc, Mutex};

use pkgfn_connect::Security;
use pkgfn_fixture::{Folder, Process, binary, free_port, program, search_path};
use serde_json::json;

use super::functions::chart;
use super::shows_and_reuses;
use crate::bridge::host::Hosted;
use crate::support::pkgfn;

/// Starts a server on the folder's one socket, and returns the address too.
fn serve(command: &mut Command, folder: &Folder) -> (Process, String) {
    let socket = folder.join("socket");
    let address = format!("unix:{}", socket.display());
    let mut server = Process::spawn(command.args(["--unconfined", "--listen", &address]));
    server.wait_until("its socket", || UnixStream::connect(&socket).is_ok());
    (server, address)
}

#[test]
fn a_new_version_behind_the_same_address_is_seen() {
    let folder =
        Folder::with_files(&[("function.yml", "{name: mine, program: ./run.sh, env: [VERSION], reusable: true}")]);
    let write = |word: &str| folder.write("run.sh", format!("#!/bin/sh\necho \"{word}: $VERSION\"\n"));
    write("old");
    fs::set_permissions(folder.join("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let start = |version| serve(pkgfn(&folder, &["function", "serve", "."]).env("VERSION", version), &folder);
    let (mut server, address) = start("1");
    let hosted = Hosted::start(&["--function", &format!("mine={address}")]);
    let spec = hosted.replay.compile("fetch: [inline: {paths: {a.txt: a}}]\ntemplate: [function: {ref: mine}]");
    shows_and_reuses(&hosted, &spec, "old: 1", 1);

    server.terminate();
    server.wait();
    let _upgraded = start("2");
    shows_and_reuses(&hosted, &spec, "old: 2", 1);
    write("new");
    shows_and_reuses(&hosted, &spec, "new: 2", 1);
}

#[test]
fn a_new_helm_under_a_running_server_is_seen() {
    let (Some(old), Some(new), folder) = (program("helm3"), program("helm"), Folder::new()) else { return };
    symlink(old, folder.join("helm")).unwrap();
    let path = format!("{}:{}", folder.path().display(), search_path().display());
    let (_server, address) = serve(Command::new(binary("pkgfn-helm")).env("PATH", path), &folder);
    let hosted = Hosted::start(&["--function", &format!("helm={address}")]);
    let spec = chart("{{ .Capabilities.HelmVersion.Version }}");
    shows_and_reuses(&hosted, &spec, "a: v3.", 1);
    fs::remove_file(folder.join("helm")).unwrap();
    symlink(new, folder.join("helm")).unwrap();
    shows_and_reuses(&hosted, &spec, "a: v4.", 1);
}

#[tokio::test]
async fn a_replica_counts_until_a_rolling_update_takes_it_out() {
    let start = || {
        let port = free_port();
        let address = format!("127.0.0.1:{port}");
        let mut server = Process::spawn(Command::new(binary("pkgfn-ytt")).args(["--insecure", "--listen", &address]));
        server.wait_for_port(port);
        let endpoint = pkgfn_connect::channel_endpoint(&address, None, &Security { tls: None, insecure: true });
        (server, endpoint.unwrap().connect_lazy())
    };
    let (servers, options) = ([start(), start(), start()], json!({}));
    let ready = Arc::new(Mutex::new(Vec::from_iter(servers.iter().map(|(_, channel)| channel.clone()))));
    let listed = ready.clone();
    let client = pkgfn_connect::replicated("ytt", move || listed.lock().unwrap().clone());
    let mut instances = Vec::new();
    for (_, channel) in &servers {
        instances.push(pkgfn_connect::over(channel.clone(), "ytt").check(&options).await.unwrap());
    }
    for gone in 0..3 {
        for (number, instance) in instances.iter().enumerate() {
            assert_eq!(client.has_instance(instance, &options).await, number >= gone, "{number} after {gone}");
        }
        ready.lock().unwrap().remove(0);
    }
}
