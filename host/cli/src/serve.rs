//! `pkgfn function serve`: the server of a function that is a program.

use clap::Args;
use pkgfn_exec::Program;
use pkgfn_sandbox::{Policy, PrivateFolder, SandboxFlags};
use pkgfn_sdk::Result;
use pkgfn_wire::{Description, Handler, ServerFlags};

use crate::terminal;

#[derive(Args)]
pub struct ServeArguments {
    /// A program, or the folder of its function.yml; `krm:PATH` is a KRM function
    program: String,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    /// Print the function's name, version, capabilities and options schema as JSON, and exit
    #[arg(long)]
    describe: bool,
}

pub async fn serve(arguments: ServeArguments) -> Result<()> {
    let ServeArguments { program, server, sandbox, describe } = arguments;
    let program = Program::load(&program)?;
    if describe {
        let function = Handler::from(program.into_function(Policy::LOCAL, None));
        return terminal::print(format!("{:#}\n", Description::new(function.describe())?.to_json()).as_bytes());
    }
    program.check()?;
    pkgfn_wire::configure_allocator();
    pkgfn_wire::start_logging(server.log, server.log_format);
    // A panic's text can quote a request.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default());
    }));
    PrivateFolder::sweep();
    pkgfn_wire::start_upkeep();
    tokio::spawn(pkgfn_sandbox::program::end_strays());
    let function = program.into_function(Policy::from(sandbox).for_server()?, server.tls_dir.as_deref());
    pkgfn_wire::serve_until(function, &server, pkgfn_wire::stop_signal()?).await
}
