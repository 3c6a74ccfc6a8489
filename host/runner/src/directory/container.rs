//! Runs a function's image with podman or docker, as a cluster would: non-root, read-only and behind mutual TLS.
//!
//! It listens on a loopback port and not on a socket file, which cannot cross into an engine's virtual machine.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pkgfn_connect::Security;
use pkgfn_oci::Reference;
use pkgfn_sandbox::program;
use pkgfn_sdk::{Error, Result, ResultExt};
use pkgfn_wire::TlsDir;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::Handle;

const ENGINE_VARIABLE: &str = "PKGFN_ENGINE";
const TLS_DIR: &str = "/var/run/secrets/pkgfn";
/// Long enough to pull a large image.
const START_TIME: Duration = Duration::from_mins(10);
const POLL_TIME: Duration = Duration::from_millis(50);

/// The program that runs containers, if there is one and the user has not turned it off.
pub fn find_engine() -> Result<Option<PathBuf>> {
    match std::env::var(ENGINE_VARIABLE).unwrap_or_default().as_str() {
        "" => Ok(program::find("podman").or_else(|_| program::find("docker")).ok()),
        "none" => Ok(None),
        path if path.contains('/') => Ok(Some(path.into())),
        name => {
            program::find(name).map(Some).map_err(|_| Error::new(format!("{ENGINE_VARIABLE}: `{name}` is not on PATH")))
        }
    }
}

/// A container, which is removed when this is dropped.
pub struct Container {
    engine: PathBuf,
    name: String,
    process: Child,
    folder: TempDir,
}

impl Container {
    /// Starts an image, and waits until its function answers.
    pub async fn start(engine: &Path, image: &str) -> Result<(Self, Arc<Handle>)> {
        // The full name, so that podman does not ask which registry is meant.
        let image = image.parse::<Reference>()?.to_string();
        let folder = tempfile::Builder::new()
            .prefix("pkgfn-")
            .rand_bytes(12)
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let name = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let tls = folder.path().join("tls");
        write_certificates(&tls).context("making certificates")?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.to_string();

        let mut command = Command::new(engine);
        command.args(["run", "--rm", "--name", &name, "--user", "65532:65532", "--read-only"]);
        command.args(["--tmpfs", "/tmp:mode=1777", "--cap-drop", "ALL", "--security-opt", "no-new-privileges"]);
        command.args(["--publish", &format!("{address}:9443")]);
        command.args(["--volume", &format!("{}:{TLS_DIR}:ro,Z", tls.display())]);
        let tls_setting = format!("PKGFN_TLS_DIR={TLS_DIR}");
        for setting in ["PKGFN_LISTEN=0.0.0.0:9443", &tls_setting, "PKGFN_GRACE_SECONDS=0", "HOME=/tmp"] {
            command.args(["--env", setting]);
        }
        let log = File::create(folder.path().join("log"))?;
        command.args(["--", &image]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let process = command.spawn().with_context(|| format!("starting {}", engine.display()))?;

        let mut container = Self { engine: engine.into(), name, process, folder };
        let handle = container.wait(&address, &Security { tls: Some(TlsDir(tls)), insecure: false }).await;
        Ok((container, handle.with_context(|| format!("running the image {image}"))?))
    }

    /// An engine accepts connections before the server does, so only an answer shows that it is ready.
    async fn wait(&mut self, address: &str, security: &Security) -> Result<Arc<Handle>> {
        let deadline = Instant::now() + START_TIME;
        loop {
            let error = match Handle::new(pkgfn_connect::connect(address, security)?).await {
                Ok(handle) => return Ok(handle),
                Err(error) => error,
            };
            if let Some(status) = self.process.try_wait()? {
                let log = fs::read(self.folder.path().join("log"))?;
                let tail = String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]);
                return Err(Error::new(format!("{} ended with {status}: {}", self.engine.display(), tail.trim())));
            }
            if Instant::now() > deadline {
                return Err(error);
            }
            tokio::time::sleep(POLL_TIME).await;
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // These fail where all has ended already. The client goes first, so that it cannot finish a pull and start the
        // container after the removal.
        let _ = self.process.kill();
        let _ = self.process.wait();
        let mut remove = Command::new(&self.engine);
        remove.args(["rm", "--force", &self.name]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let _ = remove.status();
    }
}

/// One identity for both ends. The container's user can read it; the folder above keeps this machine's users out.
fn write_certificates(folder: &Path) -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "pkgfn container authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([Ipv4Addr::LOCALHOST.to_string()])?.signed_by(&key, &authority)?;
    fs::create_dir(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    for (name, pem) in [("ca.crt", authority.pem()), ("tls.crt", certificate.pem()), ("tls.key", key.serialize_pem())] {
        fs::write(folder.join(name), pem)?;
        fs::set_permissions(folder.join(name), Permissions::from_mode(0o644))?;
    }
    Ok(())
}
