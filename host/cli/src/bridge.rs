//! `pkgfn` under a tool's name, and `pkgfn link`, which gives it those names.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs};

use clap::Args;
use pkgfn_bridge::{Bridge, Invocation, Output, Tool};
use pkgfn_kube::Trust;
use pkgfn_runner::{Directory, LocalDirectory};
use pkgfn_sdk::{Error, Result, ResultExt};

use crate::arguments::{ServerArguments, pair};
use crate::builtins;
use crate::runtime::{boxed, run_until_interrupted};

const SERVERS_VARIABLE: &str = "PKGFN_FUNCTIONS";

#[derive(Args)]
pub struct LinkArguments {
    /// The folder, to go first on PATH; it is made if it is not there
    folder: PathBuf,
    /// Copy this program into the folder too, for a container that mounts only that
    #[arg(long)]
    copy: bool,
}

/// Answers as the tool would, by way of the host if there is one.
pub fn stand_in(tool: Tool) -> ExitCode {
    let output = Output::standard();
    let invocation = pkgfn_bridge::replace_if_bound(tool).and_then(|()| crate::tools::for_bridge(tool));
    let Some(invocation) = invocation.transpose() else { return ExitCode::SUCCESS };
    let result = invocation.and_then(|invocation| match pkgfn_bridge::host_socket()? {
        Some(socket) => match pkgfn_bridge::answer(&socket, invocation, builtins::compiler(), &output)? {
            0 => Ok(()),
            // The real tool has said why.
            status => std::process::exit(status),
        },
        None => {
            pkgfn_wire::use_huge_pages();
            run_until_interrupted(boxed(async || embedded(tool, &invocation)?.run(&invocation, &output).await))
        }
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    let text = error.to_string();
    let prefix = match tool {
        Tool::Kapp if text.starts_with(pkgfn_bridge::IN_PROGRESS) => String::new(),
        Tool::Cue | Tool::Sops => String::new(),
        Tool::Helm => "Error: ".into(),
        Tool::Vendir | Tool::Ytt | Tool::Kbld | Tool::Kapp => format!("{tool}: Error: "),
    };
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "{prefix}{}", crate::report::printable(&text));
    ExitCode::FAILURE
}

fn embedded(tool: Tool, invocation: &Invocation) -> Result<Bridge> {
    let (functions, trust) = match pkgfn_bridge::is_under_kapp_controller() {
        true => (builtins::shared(tool, invocation.cache_folder()), Trust::Shared),
        false => (builtins::all(), Trust::Local),
    };
    let servers = servers()?;
    let embedded = Arc::new(LocalDirectory::new(functions.clone(), servers.security()));
    let mut directory = LocalDirectory::new(functions, servers.security());
    servers.add_to(&mut directory);
    directory.name_servers_in(SERVERS_VARIABLE);
    if !pkgfn_bridge::is_under_kapp_controller() {
        directory.allow_containers();
    }
    let directory: Arc<dyn Directory> = Arc::new(directory);
    Ok(Bridge::new(Box::new(move |_| directory.clone()), embedded, trust).with_compiler(builtins::compiler()))
}

/// The arguments are the tool's, so servers are named in variables.
fn servers() -> Result<ServerArguments> {
    let list = env::var(SERVERS_VARIABLE).unwrap_or_default();
    let functions = list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(pair);
    Ok(ServerArguments {
        functions: functions.collect::<Result<_, _>>().map_err(|fault| Error::new(fault).context(SERVERS_VARIABLE))?,
        tls_dir: env::var_os("PKGFN_TLS_DIR").map(Into::into),
        insecure: env::var("PKGFN_INSECURE").is_ok_and(|value| value == "true"),
    })
}

pub fn link(LinkArguments { folder, copy }: &LinkArguments) -> Result<()> {
    let links = Tool::ALL.map(|tool| folder.join(tool.name()));
    let own = env::current_exe().context("finding this program")?;
    let is_ours = |link: &Path| fs::read_link(link).is_ok_and(|target| target == own || target.ends_with("pkgfn"));
    if let Some(other) = links.iter().find(|link| link.symlink_metadata().is_ok() && !is_ours(link)) {
        return Err(Error::new(format!("{} is there already", other.display())).help("use a folder of its own"));
    }
    fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    if *copy {
        // A program that is running cannot be written to, but it can be replaced.
        let draft = folder.join(".pkgfn.new");
        let copied = fs::copy(&own, &draft).and_then(|_| fs::rename(&draft, folder.join("pkgfn")));
        copied.with_context(|| format!("copying this program to {}", folder.display()))?;
    }
    let target = if *copy { Path::new("pkgfn") } else { &own };
    for link in &links {
        let removed = if link.is_symlink() { fs::remove_file(link) } else { Ok(()) };
        let made = removed.and_then(|()| std::os::unix::fs::symlink(target, link));
        made.with_context(|| format!("making {}", link.display()))?;
    }
    Ok(())
}
