//! `pkgfn function init`, `release` and `docs`, and `pkgfn schema`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use pkgfn_authoring::{Described, InitOptions, ReleaseOptions};
use pkgfn_sdk::{Error, Function, Result};
use pkgfn_wire::Handler;

use crate::terminal::{self, Terminal};
use crate::{builtins, inputs};

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct DocsArguments {
    /// A built-in function
    name: Option<String>,
    /// What any function's server prints for --describe; `-` is stdin
    #[arg(long, value_name = "FILE")]
    description: Option<PathBuf>,
}

#[derive(Args)]
pub struct SchemaArguments {
    /// A file or folder of PackageFunctions, whose options the schema then knows as it does the built-ins'
    #[arg(short, long = "file", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
}

pub fn init(options: &InitOptions) -> Result<()> {
    let folder = pkgfn_authoring::init(options)?;
    Terminal::new().note(&format!("Made {}. Its README.md says how to test and release it.", folder.display()));
    Ok(())
}

/// Prints only the image on stdout, for a script to take.
pub async fn release(options: &ReleaseOptions) -> Result<()> {
    let (released, terminal) = (pkgfn_authoring::release(options).await?, Terminal::new());
    terminal.note(&format!("Pushed the bundle {}", released.bundle));
    released.files.iter().for_each(|file| terminal.note(&format!("Wrote {}", file.display())));
    terminal::print(format!("{}\n", released.image).as_bytes())
}

pub fn docs(arguments: &DocsArguments) -> Result<()> {
    let described = match &arguments.description {
        Some(path) => Described::parse(&inputs::read(path)?).map_err(|error| error.at(inputs::name_of(path), 0))?,
        None => {
            let (name, all) = (arguments.name.as_deref().unwrap_or_default(), builtins::all());
            let unknown =
                || Error::new(format!("`{name}` is not a built-in")).suggest(name, all.iter().map(Function::name));
            Described::of(all.iter().find(|function| function.name() == name).ok_or_else(unknown)?)?
        }
    };
    terminal::print(pkgfn_authoring::options_reference(&described).as_bytes())
}

pub fn schema(arguments: &SchemaArguments) -> Result<()> {
    let built_in = |function: Handler| (function.name().to_owned(), function.schema().as_json().clone());
    let mut functions: BTreeMap<_, _> = builtins::all().into_iter().map(Handler::from).map(built_in).collect();
    for function in inputs::read_manifests(&arguments.files)?.functions {
        let schema = function.manifest.spec.options_schema.and_then(|schema| schema.open_api_v3);
        functions.insert(function.manifest.metadata.name, schema.unwrap_or_else(|| serde_json::json!({})));
    }
    terminal::print(format!("{:#}\n", pkgfn_authoring::editor_schema(&functions)).as_bytes())
}
