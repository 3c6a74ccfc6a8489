//! Reads a tool's command line into a typed request. Only the forms that kapp-controller and kctrl use are known.

pub mod deploy;
mod flags;
pub mod folders;
pub mod invocation;
pub mod network;
pub mod pod;
pub mod template;

use deploy::DeployRequest;
use flags::Form;
use invocation::{Invocation, Tool};
use pkgfn_sdk::Result;
use template::TemplateRequest;

/// What a command asks for.
pub enum Request<'a> {
    Version,
    Fetch(FetchRequest<'a>),
    Template(TemplateRequest<'a>),
    Deploy(DeployRequest<'a>),
}

/// `vendir sync -f FILE [--lock-file FILE]`
pub struct FetchRequest<'a> {
    /// Has Secrets, ConfigMaps and one Config.
    pub file: &'a str,
    pub lock_file: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn parse(invocation: &'a Invocation) -> Result<Self> {
        let arguments = invocation.arguments.as_slice();
        if matches!(arguments, [only] if only == "version" || only == "--version") {
            return Ok(Self::Version);
        }
        match invocation.tool {
            Tool::Vendir => vendir(arguments).map(Self::Fetch),
            Tool::Ytt => template::ytt(arguments).map(Self::Template),
            Tool::Kbld => template::kbld(arguments).map(Self::Template),
            Tool::Helm => template::helm(arguments).map(Self::Template),
            Tool::Sops => template::sops(invocation).map(Self::Template),
            Tool::Cue => template::cue(arguments).map(Self::Template),
            Tool::Kapp => deploy::kapp(invocation).map(Self::Deploy),
        }
    }
}

fn vendir(arguments: &[String]) -> Result<FetchRequest<'_>> {
    let flags = Form { valued: &["--file", "--lock-file"], switches: &[] }.read(arguments)?;
    flags.expect_words(&["sync"], "vendir sync -f FILE")?;
    let lock_file = Some(flags.last("--lock-file").unwrap_or("vendir.lock.yml")).filter(|path| *path != "/dev/null");
    Ok(FetchRequest { file: flags.last("--file").unwrap_or("vendir.yml"), lock_file })
}
