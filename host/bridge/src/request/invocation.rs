//! One run of a tool: all that a bridge process is given.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use pkgfn_sandbox::program::NESTED_VARIABLE;
use pkgfn_sdk::{Bytes, Error, Result, ResultExt};
use serde::{Deserialize, Serialize};

use super::network::SidecarNetwork;
use super::{folders, pod};

/// Set in both of kapp-controller's containers, and never by kctrl.
pub(crate) const SIDECAR_SOCKET: &str = "KAPPCTRL_SIDECAREXEC_SOCK";
pub(crate) const CACHE_FOLDER: &str = "VENDIR_CACHE_DIR";
pub(crate) const KUBECONFIG: &str = "KAPP_KUBECONFIG_YAML";
pub(crate) const PGP_FOLDER: &str = "GNUPGHOME";
pub(crate) const AGE_FILE: &str = "SOPS_AGE_KEY_FILE";

/// A program that the bridge stands in for.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is the program's name")]
pub enum Tool {
    Vendir,
    Ytt,
    Kbld,
    Helm,
    Sops,
    Cue,
    Kapp,
}

impl Tool {
    /// All of them.
    pub const ALL: [Self; 7] = [Self::Vendir, Self::Ytt, Self::Kbld, Self::Helm, Self::Sops, Self::Cue, Self::Kapp];

    /// The tool that a program of this path stands for.
    pub fn of_program(path: &OsStr) -> Option<Self> {
        let name = Path::new(path).file_name()?;
        Self::ALL.into_iter().find(|tool| name == tool.name())
    }

    /// The program's name, which is also its function's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vendir => "vendir",
            Self::Ytt => "ytt",
            Self::Kbld => "kbld",
            Self::Helm => "helm",
            Self::Sops => "sops",
            Self::Cue => "cue",
            Self::Kapp => "kapp",
        }
    }

    fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Vendir => &[CACHE_FOLDER],
            Self::Sops => &[PGP_FOLDER, AGE_FILE],
            Self::Kapp => &[KUBECONFIG],
            Self::Ytt | Self::Kbld | Self::Helm | Self::Cue => &[],
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Whether kapp-controller runs this process, so that its input is a tenant's.
pub fn is_under_kapp_controller() -> bool {
    env::var_os(SIDECAR_SOCKET).is_some()
}

/// One run of a tool. It holds credentials, so it cannot be printed.
#[derive(Deserialize, Serialize)]
pub struct Invocation {
    pub(crate) tool: Tool,
    pub(crate) arguments: Vec<String>,
    pub(crate) folder: PathBuf,
    /// Only those that the tool reads.
    pub(crate) variables: BTreeMap<String, String>,
    /// The kubeconfig in `variables` is kapp-controller's own.
    pub(crate) is_privileged: bool,
    pub(crate) network: SidecarNetwork,
    #[serde(skip)]
    pub(crate) stdin: Bytes,
}

impl Invocation {
    /// This process's own.
    pub fn of_process(tool: Tool) -> Result<Self> {
        if env::var_os(NESTED_VARIABLE).is_some() {
            return Err(Error::new(format!("a function ran `{tool}`, and found pkgfn's bridge in its place"))
                .help(format_args!("put the real {tool} on the function's PATH")));
        }
        let arguments = env::args_os().skip(1).map(|argument| argument.into_string());
        let arguments = arguments.collect::<Result<Vec<_>, _>>().map_err(|_| Error::new("an argument is not UTF-8"))?;
        let variables = tool.variables().iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
        let variables = variables.filter(|(_, value)| !value.is_empty()).collect();
        let folder = env::current_dir().context("finding the working folder")?;
        let mut invocation = Self::new(tool, arguments, folder, variables, Bytes::new());
        if is_under_kapp_controller() {
            invocation.network = SidecarNetwork::read();
        }
        if tool == Tool::Kapp {
            invocation.complete_kubeconfig()?;
        }
        if invocation.has_stdin() {
            // Room that stays empty costs nothing, and each page of a buffer that is outgrown costs a fault.
            let mut stdin = Vec::with_capacity(1 << 20);
            io::stdin().read_to_end(&mut stdin).context("reading stdin")?;
            invocation.stdin = stdin.into();
        }
        Ok(invocation)
    }

    /// A run outside kapp-controller, from its parts.
    pub fn new(
        tool: Tool,
        arguments: Vec<String>,
        folder: PathBuf,
        variables: BTreeMap<String, String>,
        stdin: Bytes,
    ) -> Self {
        Self { tool, arguments, folder, variables, is_privileged: false, network: SidecarNetwork::default(), stdin }
    }

    /// The folder that kapp-controller keeps for this App's cached sources, and removes with the App.
    pub fn cache_folder(&self) -> Option<PathBuf> {
        self.variable(CACHE_FOLDER).map(Into::into)
    }

    /// What has been read of stdin, which is all of it or nothing.
    pub fn stdin(&self) -> &Bytes {
        &self.stdin
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Under kapp-controller a step gets the previous one's output even if no argument names it. Elsewhere stdin may
    /// be a terminal, or a pipe that stays open.
    fn has_stdin(&self) -> bool {
        let is_stdin = |argument: &str| argument == "-" || argument.ends_with("=-");
        self.arguments
            .iter()
            .any(|argument| is_stdin(argument) || folders::reconcile_folder(argument.as_ref()).is_some())
    }

    /// Only this container is sure to have the API server's address, and kapp-controller's own token.
    fn complete_kubeconfig(&mut self) -> Result<()> {
        match self.variables.get_mut(KUBECONFIG) {
            Some(text) if text.contains(pod::ADDRESS) => *text = text.replace(pod::ADDRESS, &pod::api_server()?),
            None if is_under_kapp_controller() => {
                self.is_privileged = true;
                let access = pod::access()?;
                self.variables.insert(KUBECONFIG.into(), String::from_utf8_lossy(&access.kubeconfig).into_owned());
            }
            _ => {}
        }
        Ok(())
    }
}
