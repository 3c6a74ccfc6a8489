//! The server binary: what it takes from its machine, and what it leaves when it is killed.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pkgfn_sdk::client::{Client, Security};

use crate::support::*;

/// A server whose home, and the start of whose PATH, is `home`.
struct Server {
    process: Process,
    client: Client,
}

impl Server {
    fn start(home: &Folder, flags: &[&str]) -> Self {
        let socket = home.join(format!("{}.sock", free_port()));
        let address = format!("unix:{}", socket.display());
        let mut command = Command::new(env!("CARGO_BIN_EXE_pkgfn-vendir"));
        command
            .args(["--listen", &address])
            .args(flags)
            .env_clear()
            .env("HOME", home.path())
            .env("TMPDIR", home.path());
        command.env("PATH", format!("{}:{}", home.path().display(), search_path().display()));
        let mut process = Process::spawn(command.current_dir(home.path()));
        process.wait_until("the socket", || std::os::unix::net::UnixStream::connect(&socket).is_ok());
        Self { process, client: Client::connect(&address, &Security::default()).unwrap() }
    }

    fn step(&self, options: &Value) -> Trial {
        Trial::with_client(self.client.clone(), options.clone())
    }
}

#[tokio::test]
async fn the_machines_registry_logins_need_the_administrators_flag() {
    let Some(registry) = Registry::with(RegistryOptions { tls: false, auth: Auth::Token }) else { return };
    let options = json!({"imgpkgBundle": {"image": push_bundle(&registry, "app:1", "")}});
    let (home, host) = (Folder::new(), registry.host());
    let answer = json!({"Username": USERNAME, "Secret": PASSWORD});
    let helper = home
        .write("docker-credential-cloud", format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'\n"));
    std::fs::set_permissions(helper, PermissionsExt::from_mode(0o755)).unwrap();
    let with_helper = json!({"credHelpers": {&host: "cloud"}}).to_string();

    for config in [registry.docker_config(), with_helper.clone()] {
        home.write(".docker/config.json", config);
        Server::start(&home, &["--dangerous-use-local-credentials"]).step(&options).fetch().await.unwrap();
        fails(&Server::start(&home, &[]).step(&options), "needs credentials").await;
    }
    Server::start(&home, &["--credential-helper", "127.0.0.1:*=cloud"]).step(&options).fetch().await.unwrap();
    fails(&Server::start(&home, &["--credential-helper", "other.test=cloud"]).step(&options), "needs credentials")
        .await;

    let mut options = options;
    options["imgpkgBundle"]["secretRef"] = json!({"name": "s"});
    let server = Server::start(&home, &[]);
    fails(&server.step(&options).secret("s", &[(".dockerconfigjson", with_helper)]), "needs credentials").await;
}

#[tokio::test]
async fn the_machines_git_logins_need_the_administrators_flag() {
    let Some(repositories) = Repositories::new() else { return };
    repositories.commit("app", &[("a", "a")]);
    let (home, authority) = (Folder::new(), Authority::new());
    let web = repositories.over_http(Some(authority.server()));
    home.write(".gitconfig", "[credential]\nhelper = store\n");
    home.write(".git-credentials", format!("https://{USERNAME}:{PASSWORD}@{}\n", web.host()));
    let options = json!({"git": {"url": web.url("/app"), "ref": "origin/main"}});

    let trusted = Server::start(&home, &["--dangerous-use-local-credentials", "--cache-dir=cache"]);
    trusted.step(&options).network(trusting(&authority)).fetch().await.unwrap();
    let shared = Server::start(&home, &["--cache-dir=cache"]);
    fails(&shared.step(&options).network(trusting(&authority)), "could not read Username").await;
}

#[tokio::test]
async fn a_killed_server_leaves_no_entry_and_its_rubbish_is_swept() {
    let Some(registry) = Registry::start() else { return };
    let (home, image) = (Folder::new(), push_bundle(&registry, "app:1", "a: 1"));
    let stalled = Arc::new(AtomicBool::new(false));
    let seen = stalled.clone();
    let proxy = tampered(&registry, move |request, response| {
        if request.path.contains("/blobs/")
            && response.body.starts_with(&[0x1f, 0x8b])
            && !seen.swap(true, Ordering::Relaxed)
        {
            std::thread::park();
        }
        response
    });
    let options = json!({"imgpkgBundle": {"image": image.replace(&registry.host(), &proxy.host())}});
    let kinds = || {
        let paths = std::fs::read_dir(home.join("cache/fetch")).unwrap().map(|entry| entry.unwrap().path());
        let mut kinds: Vec<_> = paths.map(|path| path.extension().unwrap().display().to_string()).collect();
        kinds.sort();
        kinds
    };

    let (mut doomed, other) =
        (Server::start(&home, &["--cache-dir=cache"]), Server::start(&home, &["--cache-dir=cache"]));
    let trial = doomed.step(&options);
    let call = tokio::spawn(async move { trial.fetch().await });
    while !stalled.load(Ordering::Relaxed) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    other.step(&json!({"imgpkgBundle": {"image": image}})).fetch().await.unwrap();
    assert_eq!(kinds(), ["pack", "unfinished"], "a living writer's file must stay");

    doomed.process.kill();
    assert!(call.await.unwrap().is_err());
    assert_eq!(text(&other.step(&options).fetch().await.unwrap(), "config.yml"), "a: 1");
    assert_eq!(kinds(), ["pack", "pack"]);
}
