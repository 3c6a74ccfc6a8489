//! Gives a person's command, whole, to the real tool on `PATH`.

use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use pkgfn_sdk::{Error, Result};

use crate::real_tool;
use crate::request::invocation::Tool;

/// Has a hash for each program and arguments that a link above this process has tried. What looks like the real tool
/// can be a renamed copy of pkgfn, or a version manager's shim, which leads back here.
const TRIED_VARIABLE: &str = "PKGFN_HANDED_OVER";

/// A program of a tool's name that is not pkgfn.
pub struct RealTool {
    tool: Tool,
    path: PathBuf,
    /// The new value of [`TRIED_VARIABLE`].
    tried: String,
}

impl RealTool {
    /// The first on `PATH` that has not had this command yet.
    pub fn find(tool: Tool) -> Option<Self> {
        let (tried, own) =
            (env::var(TRIED_VARIABLE).unwrap_or_default(), env::current_exe().and_then(fs::canonicalize));
        let is_pkgfn = |target: &Path| target.ends_with("pkgfn") || own.as_ref().is_ok_and(|own| own == target);
        env::split_paths(&env::var_os("PATH")?).find_map(|folder| {
            // To a shell, an empty entry is the working folder.
            let path = Path::new(".").join(folder).join(tool.name());
            fs::metadata(&path).ok().filter(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)?;
            fs::canonicalize(&path).ok().filter(|target| !is_pkgfn(target))?;
            let mut hasher = DefaultHasher::new();
            (&path, env::args_os().skip(1).collect::<Vec<_>>()).hash(&mut hasher);
            let mark = format!("{:016x},", hasher.finish());
            (!tried.contains(&mark)).then(|| Self { tool, path, tried: tried.clone() + &mark })
        })
    }

    /// Becomes it, so that it has this process's streams, terminal, signals and exit status.
    pub fn replace_process(self) -> Result<Infallible> {
        Err(Error::from(self.command().exec()).context(format_args!("starting {}", self.path.display())))
    }

    /// Runs it on the `stdin` that this process has read, and exits as it does.
    pub fn run_on(self, stdin: &[u8]) -> Result<Infallible> {
        process::exit(real_tool::finish(self.command(), self.tool, stdin, false)?.status)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(env::args_os().skip(1)).env(TRIED_VARIABLE, &self.tried);
        command
    }
}
