//! A temporary repository, and the environment in which git runs there.

use std::ffi::OsString;
use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pkgfn_oci::Network;
use pkgfn_sdk::{Error, Result, ResultExt, program};
use tempfile::TempDir;
use url::Url;

use super::remote::Remote;
use crate::call::Call;
use crate::options::Git;
use crate::settings::Limits;

/// Where systems keep their CA certificates as one file.
const CA_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Variables that would point git at the repository from which pkgfn was run, as in a hook.
const OTHER_REPOSITORY: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE"];

pub(super) struct Workspace {
    folder: TempDir,
    variables: Vec<(OsString, OsString)>,
    /// Given through the environment, which submodules inherit and other users cannot read.
    config: Vec<(String, String)>,
    limits: Limits,
}

impl Workspace {
    pub async fn create(call: &Call<'_>, options: &Git, remote: &Remote<'_>) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("pkgfn-git-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot create a temporary folder")?;
        let mut workspace = Self { folder, variables: Vec::new(), config: Vec::new(), limits: call.settings.limits };
        fs::create_dir(workspace.checkout())?;
        workspace.isolate(call);
        if options.verification.is_some() {
            workspace.set("GNUPGHOME", workspace.path(""));
        }
        workspace.set_up_lfs(options);
        workspace.set_up_network(call.http.network(), options, remote)?;
        workspace.set_up_login(options, remote)?;
        workspace.set_up_ssh(remote)?;
        workspace.git(&["init", "--quiet", "--template="]).await?;
        workspace.git(&["remote", "add", "--", "origin", &remote.address]).await?;
        Ok(workspace)
    }

    pub fn checkout(&self) -> PathBuf {
        self.path("checkout")
    }

    /// Runs git in the checkout, and gives its output without the last line end.
    pub async fn git(&self, arguments: &[&str]) -> Result<String> {
        self.run("git", arguments, &[]).await
    }

    /// Makes these PGP keys the only ones that gpg knows.
    pub async fn trust_only(&self, keys: &str) -> Result<()> {
        if !keys.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----") {
            return Err(Error::new("there is no PGP public key").help("give the output of `gpg --export --armor`"));
        }
        self.write("gpg.conf", "no-autostart\nno-auto-key-retrieve\n")?;
        self.run("gpg", &["--batch", "--quiet", "--import"], keys.as_bytes()).await.map(drop)
    }

    async fn run(&self, name: &str, arguments: &[&str], input: &[u8]) -> Result<String> {
        let mut command = program::command(name)?;
        command.args(arguments).current_dir(self.checkout()).envs(self.variables.iter().cloned());
        command.env("GIT_CONFIG_COUNT", self.config.len().to_string());
        for (index, (key, value)) in self.config.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        let finished = tokio::select! {
            finished = program::run(&mut command, input) => finished?,
            error = self.outgrown() => return Err(error),
        };
        let refusals = ["Authentication failed", "could not read Username", "Permission denied", "error: 403"];
        let refused = refusals.iter().any(|text| finished.stderr.contains(text));
        let help = if refused { "the credentials are wrong or missing; check the Secret in `secretRef`" } else { "" };
        Ok(String::from_utf8_lossy(&finished.success().map_err(|error| error.help(help))?).trim_end().to_owned())
    }

    /// Ends when the workspace is too large even for a checkout with its objects beside it. git has no such limit.
    async fn outgrown(&self) -> Error {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let root = self.checkout();
            let (size, count) = tokio::task::spawn_blocking(move || usage(root)).await.unwrap_or_default();
            if let Err(error) = self.limits.check_size(size / 3).and(self.limits.check_files(count / 3)) {
                return error;
            }
        }
    }

    fn isolate(&mut self, call: &Call<'_>) {
        if call.settings.dangerous_use_local_credentials {
            self.variables
                .extend(std::env::vars_os().filter(|(name, _)| !OTHER_REPOSITORY.iter().any(|other| name == other)));
            let inherited = |index| {
                let variable = |name| std::env::var(format!("GIT_CONFIG_{name}_{index}")).ok();
                variable("KEY").zip(variable("VALUE"))
            };
            let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
            self.config.extend((0..count.unwrap_or(0_usize)).map_while(inherited));
        } else {
            self.set("HOME", self.path(""));
            self.set("GIT_CONFIG_NOSYSTEM", "1");
        }
        if !call.settings.dangerous_allow_local_files {
            self.set("GIT_ALLOW_PROTOCOL", "https:http:ssh:git");
            // A repository's .lfsconfig can name a folder as its LFS server.
            self.configure("lfs.customtransfer.lfs-standalone-file.path", "false");
        }
        self.set("LC_ALL", "C");
        // git runs in the background, where a prompt would wait for ever.
        self.set("GIT_TERMINAL_PROMPT", "0");
        self.set("SSH_ASKPASS_REQUIRE", "force");
        self.set(
            "SSH_ASKPASS",
            std::env::var_os("SSH_ASKPASS")
                .filter(|_| call.settings.dangerous_use_local_credentials)
                .unwrap_or("false".into()),
        );
        self.configure("core.hooksPath", &self.path("hooks").to_string_lossy());
        for (key, value) in [
            ("core.autocrlf", "false"),
            ("core.fsmonitor", "false"),
            ("core.fsync", "none"),
            ("gc.auto", "0"),
            ("maintenance.auto", "false"),
            ("fetch.unpackLimit", "1"),
            ("gpg.program", "gpg"),
            ("gpg.minTrustLevel", "undefined"),
            ("gpg.ssh.allowedSignersFile", "/dev/null"),
        ] {
            self.configure(key, value);
        }
    }

    fn set_up_lfs(&mut self, options: &Git) {
        if options.lfs_skip_smudge {
            self.set("GIT_LFS_SKIP_SMUDGE", "1");
        } else if program::find("git-lfs").is_ok() {
            self.configure("filter.lfs.process", "git-lfs filter-process");
            self.configure("filter.lfs.required", "true");
        }
    }

    fn set_up_network(&mut self, network: &Network, options: &Git, remote: &Remote<'_>) -> Result<()> {
        if options.dangerous_skip_tls_verify {
            self.set("GIT_SSL_NO_VERIFY", "1");
        }
        // By origin, so that submodules and LFS on other hosts are still checked. git would take `*` for a wildcard.
        let listed = network.skip_tls_verify.iter().filter(|host| !host.contains('*'));
        let listed = listed.filter_map(|host| Url::parse(&format!("https://{}", host.trim())).ok());
        for url in listed.chain(remote.web.clone()).filter(|url| network.skips_tls_verify(url)) {
            self.configure(&format!("http.{}.sslVerify", url.origin().ascii_serialization()), "false");
        }
        let system = std::env::var("SSL_CERT_FILE").ok();
        if !network.ca_certs.is_empty() || system.is_some() {
            // git takes one file, in place of the system's.
            let mut candidates = system.as_deref().into_iter().chain(CA_BUNDLES);
            let system = candidates.find_map(|path| fs::read_to_string(path).ok()).unwrap_or_default();
            let bundle = self.write("ca.crt", &format!("{}\n{system}", network.ca_certs))?;
            self.set("GIT_SSL_CAINFO", bundle);
        }
        if !network.http_proxy.is_empty() || !network.https_proxy.is_empty() {
            self.set("http_proxy", &network.http_proxy);
            self.set("https_proxy", &network.https_proxy);
            let all = network.no_proxy.split(',').any(|entry| entry.trim() == "*");
            self.set(
                "no_proxy",
                if all { "*".into() } else { format!("localhost,127.0.0.1,::1,{}", network.no_proxy) },
            );
        }
        Ok(())
    }

    /// Gives the password to the repository's own origin, and so to submodules and LFS there, but to no other.
    fn set_up_login(&mut self, options: &Git, remote: &Remote<'_>) -> Result<()> {
        let (Some(url), Some((username, password))) = (&remote.web, &remote.login) else { return Ok(()) };
        let origin = url.origin().ascii_serialization();
        if options.force_http_basic_auth {
            let pair = BASE64_STANDARD.encode(format!("{username}:{password}"));
            self.configure(&format!("http.{origin}.extraHeader"), &format!("Authorization: Basic {pair}"));
            // git would take the header along to wherever it is sent.
            self.configure(&format!("http.{origin}.followRedirects"), "false");
            return Ok(());
        }
        // A line end is what `echo` adds to a Secret, and git's credential protocol cannot carry one.
        let encode =
            |text: &str| utf8_percent_encode(text.trim_end_matches(['\r', '\n']), NON_ALPHANUMERIC).to_string();
        let entry = origin.replacen("://", &format!("://{}:{}@", encode(username), encode(password)), 1);
        let store = self.write("credentials", &entry)?;
        // An empty helper drops the user's own, which would otherwise be asked first and be told the password.
        self.configure(&format!("credential.{origin}.helper"), "");
        self.configure(&format!("credential.{origin}.helper"), &format!("store --file {}", quoted(&store)));
        self.configure(&format!("credential.{origin}.useHttpPath"), "false");
        Ok(())
    }

    fn set_up_ssh(&mut self, remote: &Remote<'_>) -> Result<()> {
        if !remote.isolates_ssh {
            return Ok(());
        }
        // ssh finds the user's files by the password database, whatever HOME says, so each is named here.
        let key = remote.private_key.map(|key| self.write("key", &key.replace("\r\n", "\n"))).transpose()?;
        let hosts = self.write("known_hosts", remote.known_hosts.unwrap_or_default())?;
        let config = format!(
            "BatchMode yes\nServerAliveInterval 30\nLogLevel ERROR\nIdentitiesOnly yes\nIdentityAgent none\n\
             PreferredAuthentications publickey\nIdentityFile {}\nGlobalKnownHostsFile /dev/null\n\
             UserKnownHostsFile \"{}\"\nStrictHostKeyChecking {}",
            key.map_or("none".into(), |key| format!("\"{}\"", key.display())),
            hosts.display(),
            if remote.known_hosts.is_some() { "yes" } else { "no" },
        );
        let config = self.write("ssh_config", &config)?;
        self.set("GIT_SSH_COMMAND", format!("ssh -F {}", quoted(&config)));
        self.set("GIT_SSH_VARIANT", "ssh");
        Ok(())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path(name);
        writeln!(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?, "{text}")?;
        Ok(path)
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }

    fn configure(&mut self, key: &str, value: &str) {
        self.config.push((key.to_owned(), value.to_owned()));
    }
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

/// The bytes and the entries below a folder that may be changing.
fn usage(root: PathBuf) -> (u64, u64) {
    let (mut folders, mut size, mut count) = (vec![root], 0, 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            count += 1;
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => folders.push(entry.path()),
                other => size += other.map_or(0, |metadata| metadata.len()),
            }
        }
    }
    (size, count)
}
