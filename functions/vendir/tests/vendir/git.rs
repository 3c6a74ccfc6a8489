//! The `git` source.

use std::os::unix::fs::PermissionsExt;

use pkgfn_fixture::TrialExt;

use crate::support::*;

fn git(url: &str, reference: &str) -> Value {
    json!({"git": {"url": url, "ref": reference}})
}

fn with(mut options: Value, field: &str, value: impl Into<Value>) -> Value {
    options["git"][field] = value.into();
    options
}

fn private(url: &str) -> Value {
    with(git(url, "origin/main"), "secretRef", json!({"name": "s"}))
}

#[tokio::test]
async fn a_ref_is_a_branch_a_tag_or_a_commit() {
    let Some(repositories) = Repositories::new() else { return };
    let commits = ["0", "1", "2", "3"].map(|content| repositories.commit("app", &[("config/n", content)]));
    repositories.git("app", &["tag", "v1.9.0", &commits[1]]);
    repositories.git("app", &["tag", "-m", "Annotated", "v1.10.0", &commits[2]]);
    repositories.git("app", &["tag", "v2.0.0-rc.1", &commits[3]]);
    repositories.git("app", &["branch", "release/1", &commits[1]]);
    let web = repositories.over_http(None);
    let url = web.url("/app");
    let selecting = |semver| with(git(&url, ""), "refSelection", json!({"semver": semver}));
    for (options, expected) in [
        (git(&url, "origin/main"), 3),
        (with(git(&url, "main"), "depth", 0), 3),
        (with(git(&url, "origin/release/1"), "depth", 2), 1),
        (git(&url, "v1.10.0"), 2),
        (git(&url, "tags/v1.9.0"), 1),
        (git(&url, &commits[0]), 0),
        (git(&url, &commits[0][..8]), 0),
        (git(&url, "v1.10.0~1"), 1),
        (selecting(json!({})), 2),
        (selecting(json!({"prereleases": {}})), 3),
    ] {
        let fetched = as_vendir(&step(with(options, "subPath", "config"))).await;
        assert_eq!((text(&fetched, "n"), &fetched.revision), (expected.to_string(), &commits[expected]));
    }
    fails(&step(git(&url, "origin/mian")), "did you mean `main`?").await;
    fails(&step(git(&url, &"0".repeat(40))), "there is no commit").await;
    fails(&step(git(&url, "--help~")), "there is no commit").await;
    fails(&step(git(&url, "")), "needs a `ref`").await;
}

#[tokio::test]
async fn a_commit_is_cached_and_a_branch_is_followed() {
    let Some(repositories) = Repositories::new() else { return };
    let (fetcher, web) = (Fetcher::new(), repositories.over_http(None));
    for content in ["first", "second"] {
        let commit = repositories.commit("app", &[("a", content)]);
        assert_eq!(text(&fetcher.step(git(&web.url("/app"), "origin/main")).fetch().await.unwrap(), "a"), content);
        web.take_requests();
        let pinned = fetcher.step(git(&web.url("/app"), &commit)).fetch().await.unwrap();
        assert_eq!((pinned.details["commitTitle"].as_str(), web.take_requests().len()), ("Change things", 0));
    }
}

#[tokio::test]
async fn a_password_reaches_submodules_and_lfs() {
    let (Some(repositories), Some(_)) = (Repositories::new(), program("git-lfs")) else { return };
    let (id, authority, fetcher) = (sha256(b"large"), Authority::new(), Fetcher::new());
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 5\n");
    repositories.folder.write(format!("lfs/{id}"), "large");
    repositories.commit("app", &[(".gitattributes", "*.bin filter=lfs -text\n"), ("a.bin", &pointer), ("run", "")]);
    std::fs::set_permissions(repositories.folder.join("app/run"), PermissionsExt::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink("run", repositories.folder.join("app/link")).unwrap();
    repositories.git("app", &["add", "run", "link"]);
    repositories.add_submodule("app", "../lib", &repositories.commit("lib", &[("b", "b")]));
    let web = repositories.over_http(Some(authority.server()));
    let trial = |options| fetcher.step(options).network(trusting(&authority));
    let options = private(&web.url("/app"));

    fails(&trial(options.clone()).secret("s", &WRONG_LOGIN), "Authentication failed").await;
    fails(&step(options.clone()).secret("s", &LOGIN), "certificate").await;
    assert!(fetcher.entries().is_empty());

    let fetched = trial(options.clone()).secret("s", &LOGIN).fetch().await.unwrap();
    assert_eq!(names(&fetched), [".gitattributes", ".gitmodules", "a.bin", "lib/b", "link", "run"]);
    assert_eq!((text(&fetched, "a.bin").as_str(), mode(&fetched.tree, "run") & 0o100), ("large", 0o100));

    // vendir keeps the password from submodules.
    let alone = with(options, "skipInitSubmodules", true);
    as_vendir(&trial(alone.clone()).secret("s", &LOGIN)).await;
    let skipped = with(alone, "lfsSkipSmudge", true);
    let unverified = step(with(skipped.clone(), "dangerousSkipTLSVerify", true)).secret("s", &LOGIN);
    assert_eq!(text(&as_vendir(&unverified).await, "a.bin"), pointer);

    web.take_requests();
    as_vendir(&step(with(skipped, "forceHTTPBasicAuth", true)).network(trusting(&authority)).secret("s", &LOGIN)).await;
    assert!(web.take_requests().iter().all(WebRequest::is_logged_in));
}

#[tokio::test]
async fn a_password_stays_with_its_origin() {
    let Some(repositories) = Repositories::new() else { return };
    let authority = Authority::new();
    let [web, other] = [(); 2].map(|()| repositories.over_http(Some(authority.server())));
    let public = repositories.over_http(None);
    let library = repositories.commit("lib", &[("b", "b")]);
    repositories.commit("app", &[("a", "a")]);
    repositories.add_submodule("app", &public.url("/lib"), &library);
    let trial = |options| step(options).network(trusting(&authority)).secret("s", &LOGIN);
    assert_eq!(text(&as_vendir(&trial(private(&web.url("/app")))).await, "lib/b"), "b");

    repositories.add_submodule("app", &other.url("/lib"), &library);
    for force in [false, true] {
        fails(&trial(with(private(&web.url("/app")), "forceHTTPBasicAuth", force)), "could not read Username").await;
    }
    assert!(other.take_requests().iter().all(|request| request.header("authorization").is_none()));
    fails(&trial(private(&public.url("/app"))), "only to an https:// URL").await;

    let in_url = |password| git(&web.url("/lib").replace("://", &format!("://{USERNAME}:{password}@")), "main");
    trial(in_url(PASSWORD)).fetch().await.unwrap();
    fails(&trial(in_url("hunter2")), "Authentication failed").await;
}

#[tokio::test]
async fn only_a_listed_hosts_certificate_goes_unchecked() {
    let Some(repositories) = Repositories::new() else { return };
    let authority = Authority::new();
    let [web, other] = [(); 2].map(|()| repositories.over_http(Some(authority.server())));
    let library = repositories.commit("lib", &[("b", "b")]);
    repositories.commit("app", &[("a", "a")]);
    let trial = |skip_tls_verify_hosts: Vec<String>| {
        let network = pkgfn_sdk::Network { skip_tls_verify_hosts, ..Default::default() };
        step(private(&web.url("/app"))).network(network).secret("s", &LOGIN)
    };
    repositories.add_submodule("app", "../lib", &library);
    assert_eq!(text(&trial(vec![web.host()]).fetch().await.unwrap(), "lib/b"), "b");

    repositories.add_submodule("app", &other.url("/lib"), &library);
    fails(&trial(vec![web.host()]), "certificate").await;
    // Once it is listed too, the other host gets as far as asking for a password.
    fails(&trial(vec![web.host(), other.host()]), "could not read Username").await;
}

#[tokio::test]
async fn ssh_uses_the_secret_and_checks_the_host() {
    let Some(repositories) = Repositories::new() else { return };
    let Some(ssh) = repositories.over_ssh() else { return };
    repositories.commit("app", &[("a", "a")]);
    let (other_key, other_host_key) = repositories.ssh_key("other").unwrap();
    let trial = |key: &str, host_key: &str| {
        let hosts = format!("{} {host_key}", ssh.host);
        step(private(&format!("{}/app", ssh.url)))
            .secret("s", &[("ssh-privatekey", key.trim()), ("ssh-knownhosts", &hosts)])
    };
    assert_eq!(names(&as_vendir(&trial(&ssh.private_key, &ssh.host_key)).await), ["a"]);
    fails(&trial(&other_key, &ssh.host_key), "Permission denied").await;
    fails(&trial(&ssh.private_key, &other_host_key), "Host key verification failed").await;
}

#[tokio::test]
async fn a_shared_server_keeps_git_from_its_files() {
    let (Some(repositories), Some(_)) = (Repositories::new(), program("git-lfs")) else { return };
    let commit = repositories.commit("local", &[("a", "a")]);
    let path = repositories.folder.join("local").display().to_string();
    let laptop = Fetcher::with(|settings| settings.dangerous_allow_local_files = true);
    for url in [path.clone(), format!("file://{path}")] {
        fails(&step(git(&url, "main")), "on a shared server").await;
        assert_eq!(laptop.step(git(&url, "main")).fetch().await.unwrap().revision, commit);
    }

    let web = repositories.over_http(None);
    repositories.commit("app", &[]);
    repositories.add_submodule("app", &path, &commit);
    fails(&step(git(&web.url("/app"), "main")), "transport 'file' not allowed").await;

    let id = sha256(b"large");
    repositories.folder.write(format!("local/.git/lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]), "large");
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 5\n");
    let config = format!("[lfs]\nurl = file://{path}/.git\n");
    repositories
        .commit("big", &[(".gitattributes", "*.bin filter=lfs\n"), (".lfsconfig", &config), ("a.bin", &pointer)]);
    assert_eq!(text(&laptop.step(git(&web.url("/big"), "main")).fetch().await.unwrap(), "a.bin"), "large");
    fails(&step(git(&web.url("/big"), "main")), "a.bin").await;
}

#[tokio::test]
async fn a_cut_connection_leaves_nothing() {
    let Some(repositories) = Repositories::new() else { return };
    repositories.commit("app", &[("a", "a")]);
    let (fetcher, web) = (Fetcher::new(), repositories.over_http(None));
    let host = web.host();
    let proxy = Web::start(move |request| {
        let response = request.forward(&host);
        WebResponse { cut: response.body.windows(4).any(|bytes| bytes == b"PACK"), ..response }
    });
    fails(&fetcher.step(git(&proxy.url("/app"), "main")), "RPC failed").await;
    assert!(fetcher.entries().is_empty());
}

#[tokio::test]
async fn a_signature_must_be_by_a_given_key() {
    let (Some(repositories), Some(gpg)) = (Repositories::new(), program("gpg")) else { return };
    let [key, other_key] = ["test@example.com", "other@example.com"].map(|user| {
        run(repositories.command(&gpg).args([
            "--batch",
            "--passphrase",
            "",
            "--quick-generate-key",
            user,
            "rsa2048",
            "sign",
        ]));
        run(repositories.command(&gpg).args(["--export", "--armor", user]))
    });
    repositories.commit("app", &[("a", "a")]);
    repositories.git("app", &["branch", "unsigned"]);
    repositories.git("app", &["tag", "-u", "test@example.com", "-m", "Signed", "v1"]);
    repositories.git("app", &["commit", "--allow-empty", "-Stest@example.com", "-m", "Signed"]);
    run(repositories.command("gpgconf".as_ref()).args(["--kill", "gpg-agent"]));

    let (fetcher, web) = (Fetcher::new(), repositories.over_http(None));
    let trial = |reference, key: &str| {
        let options =
            with(git(&web.url("/app"), reference), "verification", json!({"publicKeysSecretRef": {"name": "s"}}));
        fetcher.step(options).secret("s", &[("key.asc", key)])
    };
    as_vendir(&trial("v1", &key)).await;
    trial("origin/main", &key).fetch().await.unwrap();
    fails(&trial("unsigned", &key), "no valid signature").await;
    fails(&trial("v1", &other_key), "no valid signature").await;
    fails(&trial("v1", ""), "no PGP public key").await;
}
