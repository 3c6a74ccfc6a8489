//! Git repositories, served by `git http-backend` and by sshd.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;

/// A folder of repositories.
pub struct Repositories {
    git: PathBuf,
    pub folder: Folder,
}

impl Repositories {
    pub fn new() -> Option<Self> {
        let config = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
        Some(Self { git: program("git")?, folder: Folder::with_files(&[(".gitconfig", config)]) })
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", search_path()).env("HOME", self.folder.path()).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    pub fn git(&self, repository: &str, arguments: &[&str]) -> String {
        run(self.command(&self.git).current_dir(self.folder.join(repository)).args(arguments)).trim().to_owned()
    }

    /// Commits files to a repository, which is created if need be. Returns the commit's id.
    pub fn commit(&self, repository: &str, files: &[(&str, &str)]) -> String {
        self.git("", &["init", "--quiet", repository]);
        for (path, content) in files {
            self.folder.write(format!("{repository}/{path}"), content);
            self.git(repository, &["add", path]);
        }
        self.git(repository, &["commit", "--quiet", "--allow-empty", "-m", "Change things"]);
        self.git(repository, &["rev-parse", "HEAD"])
    }

    /// Records `commit` of the repository at `url` as the submodule `lib`.
    pub fn add_submodule(&self, repository: &str, url: &str, commit: &str) {
        self.git(repository, &["update-index", "--add", "--cacheinfo", &format!("160000,{commit},lib")]);
        self.commit(repository, &[(".gitmodules", &format!("[submodule \"lib\"]\npath = lib\nurl = {url}\n"))]);
    }

    /// Serves the repositories, and LFS objects from `lfs/`. With TLS, it wants a password.
    pub fn over_http(&self, tls: Option<Identity>) -> Web {
        let (git, root, private) = (self.git.clone(), self.folder.path().to_owned(), tls.is_some());
        Web::with(tls, move |request| match request.path.strip_prefix("/lfs/") {
            _ if private && !request.is_logged_in() => WebResponse::log_in(),
            Some(id) => WebResponse::ok(std::fs::read(root.join("lfs").join(id)).unwrap()),
            None if request.path.ends_with("/info/lfs/objects/batch") => lfs_batch(request),
            None => backend(&git, &root, request),
        })
    }

    /// Starts sshd as the current user.
    pub fn over_ssh(&self) -> Option<Ssh> {
        let (sshd, port) = (program("sshd")?, free_port());
        program("ssh")?;
        let (private_key, _) = self.ssh_key("user")?;
        let (_, host_key) = self.ssh_key("host")?;
        let root = self.folder.path().display();
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\n\
             StrictModes no\nUsePAM no\nPidFile none\nPasswordAuthentication no\n"
        );
        // Only as root does sshd need this folder, which its service would have made.
        let _ = std::fs::create_dir("/run/sshd");
        let mut server =
            Process::spawn(Command::new(sshd).args(["-D", "-e", "-f"]).arg(self.folder.write("sshd", config)));
        server.wait_for_port(port);
        let url = format!("ssh://{}@127.0.0.1:{port}{root}", run(Command::new("id").arg("-un")).trim());
        Some(Ssh { url, private_key, host: format!("[127.0.0.1]:{port}"), host_key, _server: server })
    }

    /// A new private key and its public key.
    pub fn ssh_key(&self, name: &str) -> Option<(String, String)> {
        let path = self.folder.join(name);
        run(Command::new(program("ssh-keygen")?).args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&path));
        Some((std::fs::read_to_string(&path).unwrap(), std::fs::read_to_string(path.with_extension("pub")).unwrap()))
    }
}

pub struct Ssh {
    pub url: String,
    pub private_key: String,
    pub host: String,
    pub host_key: String,
    _server: Process,
}

fn backend(git: &Path, root: &Path, request: &WebRequest) -> WebResponse {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let header = |name| request.header(name).unwrap_or_default();
    let mut command = Command::new(git);
    command.arg("http-backend").env_clear().env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1").envs([
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(&request.body);
    WebResponse::parse(&child.wait_with_output().unwrap().stdout)
}

fn lfs_batch(request: &WebRequest) -> WebResponse {
    let mut batch: Value = serde_json::from_slice(&request.body).unwrap();
    for object in batch["objects"].as_array_mut().unwrap() {
        let url = format!("{}/lfs/{}", request.origin, object["oid"].as_str().unwrap());
        object["actions"] = json!({"download": {"href": url}});
    }
    WebResponse::ok(json!({"objects": batch["objects"]}).to_string())
        .header("Content-Type", "application/vnd.git-lfs+json")
}
