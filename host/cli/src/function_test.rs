//! `pkgfn function test`.

use std::path::{Path, PathBuf};

use clap::Args;
use console::style;
use pkgfn_conformance::{Case, Server};
use pkgfn_connect::Security;
use pkgfn_sdk::{Error, Result};
use pkgfn_wire::TlsDir;

use crate::report::printable;
use crate::{inputs, terminal};

#[derive(Args)]
pub struct TestArguments {
    /// A case, or a folder of them [default: ./cases, if it exists]
    #[arg(long, value_name = "PATH")]
    cases: Option<PathBuf>,
    /// A server that runs already: `unix:PATH` or `HOST:PORT`
    #[arg(long, value_name = "ENDPOINT", conflicts_with = "command")]
    endpoint: Option<String>,
    /// A folder with ca.crt, tls.crt and tls.key, for mutual TLS with --endpoint
    #[arg(long, env = "PKGFN_TLS_DIR", value_name = "DIR")]
    tls_dir: Option<PathBuf>,
    /// Allow plain TCP to --endpoint
    #[arg(long)]
    insecure: bool,
    /// A cluster for a function that needs one; it gets only dry runs
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The server's command, to which `--listen ADDRESS` is added
    #[arg(last = true, required_unless_present = "endpoint")]
    command: Vec<String>,
}

pub async fn test(arguments: &TestArguments) -> Result<()> {
    let folder = arguments.cases.as_deref().or(Some(Path::new("cases")).filter(|folder| folder.is_dir()));
    let files = folder.map(inputs::files_under).transpose()?.unwrap_or_default();
    let cases = files.iter().map(|file| Case::parse(&file.display().to_string(), &inputs::read(file)?));
    let cases = cases.collect::<Result<Vec<_>>>()?;
    if cases.is_empty() {
        terminal::print(b"There are no cases, so the checks run on empty options and compare no result.\n")?;
    }
    let cluster = arguments.kubeconfig.as_deref().map(|path| inputs::kubeconfig(Some(path), None)).transpose()?;
    let security = Security { tls: arguments.tls_dir.clone().map(TlsDir), insecure: arguments.insecure };
    let server = match &arguments.endpoint {
        Some(address) => Server::Running(address, &security),
        None => Server::Command(&arguments.command),
    };

    let (mut passed, mut failed) = (0, 0);
    let mut report = |name: &str, verdict: Result<()>| {
        let line = match verdict {
            Ok(()) => {
                passed += 1;
                format!("{}   {name}\n", style("ok").green())
            }
            Err(error) => {
                failed += 1;
                format!(
                    "{} {name}\n     {}\n",
                    style("FAIL").red(),
                    printable(&error.to_string()).replace('\n', "\n     ")
                )
            }
        };
        // The exit status still tells the verdict.
        let _ = terminal::print(line.as_bytes());
    };
    pkgfn_conformance::run(server, cases, cluster.map(|(access, _)| access), &mut report).await?;
    terminal::print(format!("\n{passed} checks passed, {failed} failed\n").as_bytes())?;
    if failed > 0 { Err(Error::new("the function does not conform")) } else { Ok(()) }
}
