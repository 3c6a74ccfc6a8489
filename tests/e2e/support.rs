//! Running `pkgfn`, and serving functions to it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::JoinHandle;

use pkgfn_fixture::{Folder, FunctionServer, binary, search_path, wait_until, workspace_root};
use pkgfn_sdk::{Documents, Function};
use pkgfn_wire::{Listen, ServerFlags};
use tokio::sync::oneshot;

/// `pkgfn` in a folder, with a cache of its own and none of the user's credentials.
pub fn pkgfn(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = Command::new(binary("pkgfn"));
    command.args(arguments).current_dir(folder.path()).stdin(Stdio::null());
    command.env_clear().env("PATH", search_path()).env("HOME", folder.join(".home"));
    command.env("PKGFN_ENGINE", "none");
    command
}

/// The same, with a kubeconfig.
pub fn pkgfn_in(kubeconfig: &Path, folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = pkgfn(folder, arguments);
    command.env("KUBECONFIG", kubeconfig);
    command
}

/// pytest on a path below the root of the checkout, with this checkout's SDK.
pub fn pytest(python: &Path, path: &str) -> Command {
    let mut command = Command::new(python);
    command.args(["-m", "pytest", "-q", "-p", "no:cacheprovider", path]).current_dir(workspace_root());
    command.env("PYTHONPATH", workspace_root().join("sdk/python/src"));
    command
}

/// Runs a command that must fail with status 1, and returns its stderr.
pub fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{command:?}\n{stderr}");
    stderr
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

pub fn documents(yaml: &str) -> Documents {
    Documents::parse("stdout", yaml.as_bytes()).unwrap()
}

/// An App named `shop`; `spec` is its YAML, not indented.
pub fn app(spec: &str) -> String {
    let spec = spec.trim_matches('\n').replace('\n', "\n  ");
    format!("apiVersion: kappctrl.k14s.io/v1alpha1\nkind: App\nmetadata: {{name: shop}}\nspec:\n  {spec}\n")
}

/// A function's server binary on a Unix socket, and the value for `--function`.
pub fn spawn_function(name: &str, folder: &Folder) -> (FunctionServer, String) {
    let server =
        FunctionServer::start(Command::new(binary(&format!("pkgfn-{name}"))).env("HOME", folder.join(".home")));
    let flag = format!("{name}={}", server.endpoint);
    (server, flag)
}

/// A function written in a test, served on a Unix socket until this is dropped. Dropping cuts off running calls.
pub struct Served {
    /// The value for `--function`.
    pub flag: String,
    stop: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    _folder: Folder,
}

impl Served {
    pub fn new(function: Function) -> Self {
        let folder = Folder::new();
        let socket = folder.join("function.sock");
        let flag = format!("{}=unix:{}", function.name(), socket.display());
        let flags = ServerFlags::new(Listen::Unix(socket.clone()));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime
                .spawn(async move { pkgfn_wire::serve_until(function, &flags, std::future::pending()).await.unwrap() });
            runtime.block_on(stopped).ok();
        });
        wait_until("the socket", || socket.exists());
        Self { flag, stop: Some((stop, thread)), _folder: folder }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.stop.take() {
            drop(stop);
            thread.join().unwrap();
        }
    }
}
