//! The `main` of a function's server.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser};
use pkgfn_wire::{Description, Handler, ServerFlags, serve_until, stop_signal};

use crate::{Deploy, Fetch, Function, Render, Result, ResultExt};

/// Templating allocates many small nodes. The system's allocator is slow at that, and cannot be told to give them back.
#[cfg(feature = "global-allocator")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about = "A pkgfn function server", long_about = None)]
struct Command<A: Args> {
    #[command(flatten)]
    server: ServerFlags,
    /// Print the function's name, version, capabilities and options schema as JSON, and exit
    #[arg(long)]
    describe: bool,
    #[command(flatten)]
    own: A,
}

#[derive(Args)]
struct NoFlags {}

/// The whole `main` of a fetch function, like [`serve_template`].
pub fn serve_fetch(function: impl Fetch) -> ExitCode {
    serve(Function::fetch(function))
}

/// The whole `main` of a template function.
///
/// ```
/// # use {pkgfn_sdk::*, schemars::JsonSchema, serde::Deserialize, std::process::ExitCode};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// # struct AddLabels;
/// # impl Template for AddLabels {
/// #     type Options = Options;
/// #     async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> { request.documents() }
/// # }
/// let status = pkgfn_sdk::serve_template(AddLabels);
/// // This program got neither `--tls-dir DIR` nor `--listen unix:PATH`, so it refuses to serve.
/// assert_eq!(status, ExitCode::FAILURE);
/// ```
pub fn serve_template(function: impl Render) -> ExitCode {
    serve(Function::template(function))
}

/// The whole `main` of a deploy function, like [`serve_template`].
pub fn serve_deploy(function: impl Deploy) -> ExitCode {
    serve(Function::deploy(function))
}

/// Reads the command line, and serves until SIGTERM or SIGINT.
pub fn serve(function: Function) -> ExitCode {
    serve_with(|NoFlags {}| Ok(function))
}

/// Like [`serve`], for a function with flags of its own. `build` runs inside the Tokio runtime.
///
/// ```
/// # use {pkgfn_sdk::*, schemars::JsonSchema, serde::Deserialize, std::process::ExitCode};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// # struct AddLabels;
/// # impl Template for AddLabels {
/// #     type Options = Options;
/// #     async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> { request.documents() }
/// # }
/// #[derive(clap::Args)]
/// struct Flags {
///     /// The most labels that a step may add
///     #[arg(long, default_value_t = 10)]
///     max_labels: usize,
/// }
///
/// let status = pkgfn_sdk::serve_with(|flags: Flags| {
///     assert_eq!(flags.max_labels, 10);
///     Ok(Function::template(AddLabels))
/// });
/// # assert_eq!(status, ExitCode::FAILURE);
/// ```
pub fn serve_with<A: Args>(build: impl FnOnce(A) -> Result<Function>) -> ExitCode {
    pkgfn_wire::configure_allocator();
    let matches = Command::<A>::command().about("A pkgfn function server").long_about(None).get_matches();
    let command = Command::<A>::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    pkgfn_wire::start_logging(command.server.log, command.server.log_format);
    // A panic's text can quote a request.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default());
    }));
    let run = async {
        let function = Handler::from(build(command.own)?);
        if command.describe {
            println!("{:#}", Description::new(function.describe())?.to_json());
            return Ok(());
        }
        pkgfn_wire::start_upkeep();
        serve_until(function, &command.server, stop_signal()?).await
    };
    let result = tokio::runtime::Runtime::new().context("starting the runtime").and_then(|runtime| {
        let result = runtime.block_on(run);
        // Dropping the runtime would wait for a thread that ignores its cancellation.
        runtime.shutdown_timeout(Duration::from_secs(2));
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
