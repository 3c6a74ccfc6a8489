//! The cue template function: exports CUE as YAML with the real `cue export`.
//!
//! A request's files and values are written into a [`Sandbox`], with linked folders copied since cue does not follow
//! them (`links`). Its options become cue's arguments, and what cue prints is the step's documents.

mod links;

use pkgfn_inputs::{ValuesSource, all_values};
use pkgfn_sandbox::{Policy, Sandbox, revision};
use pkgfn_sdk::tree::clean_path;
use pkgfn_sdk::{Error, Function, Info, Render, Rendered, Result, ResultExt, TemplateRequest, capability};
use schemars::JsonSchema;
use serde::Deserialize;

/// The extensions that choose how a values file is read. A file with any other is YAML.
const VALUES_FORMATS: [&str; 3] = ["cue", "json", "toml"];

/// The function for one user's own machine, with that user's `CUE_*` settings, logins and module cache.
pub fn function() -> Function {
    with_policy(Policy::LOCAL, None)
}

/// The function for a server, whose flags make the policy and may name a registry of modules.
pub fn with_policy(policy: Policy, registry: Option<String>) -> Function {
    Function::template(Cue { policy, registry })
}

/// Exports a CUE package as YAML.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Options {
    /// The files and packages to export, as `cue export` names them. The default is the package at the root.
    #[serde(default)]
    paths: Vec<String>,
    /// Sources of values, which are unified with the package.
    #[serde(default)]
    values_from: Vec<ValuesSource>,
    /// Where in the package the values go, such as `config:`. The default is its root.
    #[serde(default)]
    input_expression: String,
    /// What to export, such as `deployment`. The default is every visible field.
    #[serde(default)]
    output_expression: String,
}

struct Cue {
    policy: Policy,
    registry: Option<String>,
}

impl Render for Cue {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("cue", env!("CARGO_PKG_VERSION")).capability(capability::VALUES)
    }

    fn check(&self, options: &Options) -> Result<()> {
        Error::check(options.paths.iter().filter_map(|path| input(path).err()))
    }

    fn revision(&self) -> String {
        revision::of_programs(&["cue"])
    }

    async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
        let TemplateRequest { options, context, tree, .. } = &request;
        if request.yaml.is_some() && !options.values_from.iter().any(|source| source.path.as_deref() == Some("-")) {
            return Err(Error::new("the previous step's documents would be lost")
                .help(r#"make cue the first step, or take them as values with `valuesFrom: [{path: "-"}]`"#));
        }
        let mut inputs = options.paths.iter().map(|path| input(path)).collect::<Result<Vec<_>>>()?;
        if inputs.is_empty() {
            inputs.push(".".into());
        }
        let values = all_values(&request, &options.values_from)?;

        let tree = links::copy_linked_folders(tree, &inputs).context("option `paths`")?;
        let mut sandbox = Sandbox::new(self.policy, context, &tree).await?;
        for file in &values {
            let extension = file.name.rsplit_once('.').map(|(_, extension)| extension);
            inputs
                .push(sandbox.add_values(file, extension.filter(|it| VALUES_FORMATS.contains(it)).unwrap_or("yaml"))?);
        }
        let mut cue = sandbox.command("cue")?;
        if !self.policy.is_shared() {
            let is_setting = |name: &str| name == "HOME" || name.starts_with("CUE_") || name.starts_with("XDG_");
            cue.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting)));
        }
        let registry = if self.policy.allows_network() { self.registry.as_deref() } else { Some("none") };
        cue.envs(registry.map(|registry| ("CUE_REGISTRY", registry)));
        cue.args(["export", "--out=yaml"]);
        let expressions = [("--path", &options.input_expression), ("--expression", &options.output_expression)];
        cue.args(expressions.iter().filter(|(_, text)| !text.is_empty()).map(|(flag, text)| format!("{flag}={text}")));
        cue.arg("--").args(inputs);
        // CUE itself is hermetic. Only a module can come from elsewhere.
        let rendered = |yaml| Rendered::yaml(yaml).reusable(!self.policy.allows_network());
        sandbox.run(&mut cue, b"").await.map(rendered).map_err(|error| {
            let needs_network = !self.policy.allows_network() && error.to_string().contains("cannot fetch");
            if needs_network { error.help("this server fetches modules only with --allow-network") } else { error }
        })
    }
}

/// One of `paths` as cue's argument. cue's own forms, such as `./...`, `.:name` and `yaml:`, pass unchanged.
fn input(path: &str) -> Result<String> {
    let (place, qualifier) = path.split_once(':').unwrap_or((path, ""));
    clean_path(place)?;
    if qualifier.contains('/') {
        return Err(Error::new(format!("the path `{path}` has a `/` after its `:`")));
    }
    Ok(match path.chars().next() {
        None | Some('/') => format!(".{path}"),
        Some('-') => format!("./{path}"),
        _ => path.to_owned(),
    })
}
