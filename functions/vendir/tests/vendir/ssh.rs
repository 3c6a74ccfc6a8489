//! git over ssh takes files only from a server whose key somebody has vouched for.

use crate::git_content::pointer;
use crate::server::Server;
use crate::support::*;

const NOTHING: &[(&str, &str)] = &[];

fn git(url: &str) -> Value {
    json!({"git": {"url": url, "ref": "origin/main", "secretRef": {"name": "s"}}})
}

/// The server's line for known hosts, and its key's fingerprint.
fn identity(repositories: &Repositories, ssh: &Ssh) -> (String, String) {
    let key: Vec<_> = ssh.host_key.split(' ').take(2).collect();
    let listed = run(repositories.command("ssh-keygen".as_ref()).arg("-lf").arg(repositories.folder.join("host.pub")));
    (format!("{} {}", ssh.host, key.join(" ")), listed.split(' ').nth(1).unwrap().to_owned())
}

#[tokio::test]
async fn the_secret_or_else_the_administrator_knows_the_key() {
    let Some(repositories) = Repositories::new() else { return };
    let Some(ssh) = repositories.over_ssh() else { return };
    repositories.commit("app", &[("a", "a")]);
    let ((line, fingerprint), options) = (identity(&repositories, &ssh), git(&format!("{}/app", ssh.url)));
    let key = ("ssh-privatekey", ssh.private_key.as_str());
    for secret in [&[key][..], &[key, ("ssh-knownhosts", "\n")], &[]] {
        let trial = step(options.clone()).secret("s", secret);
        fails(&trial, &format!("the key of {}, {fingerprint}, is not known", ssh.host)).await;
        fails(&trial, &format!("add `{line}` to `ssh-knownhosts`")).await;
    }

    let listed = Fetcher::with(|settings| settings.ssh_known_hosts = line).step(options);
    assert_eq!(names(&listed.clone().secret("s", &[key]).fetch().await.unwrap()), ["a"]);
    let other = format!("{} {}", ssh.host, repositories.ssh_key("other").unwrap().1);
    fails(&listed.secret("s", &[key, ("ssh-knownhosts", &other)]), "is not the one that is known").await;
}

#[tokio::test]
async fn the_servers_of_submodules_and_lfs_are_checked_too() {
    let (Some(repositories), Some(_)) = (Repositories::new(), program("git-lfs")) else { return };
    let Some(ssh) = repositories.over_ssh() else { return };
    let ((line, fingerprint), web) = (identity(&repositories, &ssh), repositories.over_http(None));
    repositories.commit("app", &[]);
    repositories.add_submodule("app", &format!("{}/lib", ssh.url), &repositories.commit("lib", &[("b", "b")]));
    let config = format!("[lfs]\nurl = {}/big\n", ssh.url);
    repositories.commit("big", &[(".gitattributes", "a filter=lfs\n"), (".lfsconfig", &config), ("a", &pointer("a"))]);
    let key = ("ssh-privatekey", ssh.private_key.as_str());
    for path in ["/app", "/big"] {
        fails(&step(git(&web.url(path))).secret("s", &[key]), &fingerprint).await;
    }
    let known = step(git(&web.url("/app"))).secret("s", &[key, ("ssh-knownhosts", &line)]);
    assert_eq!(text(&known.fetch().await.unwrap(), "lib/b"), "b");
}

#[tokio::test]
async fn the_users_own_configuration_cannot_turn_the_check_off() {
    let Some(repositories) = Repositories::new() else { return };
    let Some(ssh) = repositories.over_ssh() else { return };
    repositories.commit("app", &[("a", "a")]);
    let ((line, fingerprint), options) = (identity(&repositories, &ssh), git(&format!("{}/app", ssh.url)));
    let (home, key) = (Folder::new(), repositories.folder.join("user"));
    let command = format!("ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -i {}", key.display());
    home.write(".gitconfig", format!("[core]\nsshCommand = {command}\n"));
    let local = ["--dangerous-use-local-credentials", "--cache-size=0"];
    let server = Server::start(&home, &local);
    fails(&server.step(&options).secret("s", NOTHING), &fingerprint).await;
    let listed = Server::with(&home, &local, &[("PKGFN_SSH_KNOWN_HOSTS", &line)]);
    listed.step(&options).secret("s", NOTHING).fetch().await.unwrap();

    let with_key = server.step(&options).secret("s", &[("ssh-privatekey", &ssh.private_key)]);
    fails(&with_key, &fingerprint).await;
    home.write(".ssh/known_hosts", line);
    with_key.fetch().await.unwrap();
    let shared = Server::start(&home, &[]);
    shared.step(&options).secret("s", &[("ssh-privatekey", &ssh.private_key)]).fetch().await.unwrap();
}
