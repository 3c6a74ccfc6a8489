//! The helm template function: renders a chart with the real `helm template`, as `helm install` would see it.
//!
//! A request's files and values are written into a [`Sandbox`], with the chart's local `dependencies` in place, and its
//! options become helm's flags. The `chart`'s files tell what it may ask of the cluster. Only then is the app's
//! `release` read, or is helm given a stand-in API to `lookup` objects in. What helm prints is the step's documents,
//! and a note ahead of them tells the applier what `output` has found there: hooks, CRDs and objects to keep. The
//! result may be reused where the chart's text shows its `purity`.

mod chart;
mod dependencies;
mod inputs;
mod integers;
mod lookup;
mod output;
mod program;
mod purity;
mod release;

use pkgfn_chart::Note;
use pkgfn_explain::{Applied, Correction, Explainer};
use pkgfn_inputs::{KubernetesApis, ValuesSource, Version, all_values};
use pkgfn_sandbox::{Policy, Sandbox, revision};
use pkgfn_sdk::tree::clean_path;
use pkgfn_sdk::{Error, Function, Info, Render, Rendered, Result, ResultExt, TemplateRequest, capability};
use pkgfn_wire::{TreeExt, notes};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::chart::Chart;
use crate::inputs::Inputs;
use crate::lookup::Lookups;
use crate::program::{Defaults, Program};
use crate::release::Standing;

/// The function for one user's own machine.
pub fn function() -> Function {
    with_policy(Policy::LOCAL)
}

/// The function for a server, whose flags make the policy.
pub fn with_policy(policy: Policy) -> Function {
    with_version(policy, None)
}

/// The same, with the major version of helm for steps that name none.
pub fn with_version(policy: Policy, version: Option<u8>) -> Function {
    Function::template(Helm { policy, version, defaults: Defaults::default() })
}

/// Renders a Helm chart, with its CRDs.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Options {
    /// The release's name. The default is the App's.
    name: Option<String>,
    /// The release's namespace. The default is the App's.
    namespace: Option<String>,
    /// The chart's folder or archive among the fetched files. The default is their root.
    path: Option<String>,
    /// Sources of values. Later ones override earlier ones.
    #[serde(default)]
    values_from: Vec<ValuesSource>,
    /// The chart's `.Capabilities.KubeVersion`. The default is the one that helm was built for.
    kubernetes_version: Option<Version>,
    /// What to add to the chart's `.Capabilities.APIVersions`, with the kinds that the cluster serves there.
    #[serde(rename = "kubernetesAPIs")]
    kubernetes_apis: Option<KubernetesApis>,
    /// The major version of helm: 3 or 4. The default is the install's, and elsewhere the `helm` on PATH.
    #[schemars(range(min = 3, max = 4))]
    helm_version: Option<u8>,
    /// Leaves out the chart's hooks, so that none runs.
    no_hooks: Option<bool>,
}

struct Helm {
    policy: Policy,
    version: Option<u8>,
    defaults: Defaults,
}

impl Render for Helm {
    type Options = Options;

    fn info(&self) -> Info {
        let info = Info::new("helm", env!("CARGO_PKG_VERSION")).capability(capability::VALUES);
        info.capability(capability::OBSERVE).capability(capability::LOOKUP)
    }

    fn check(&self, options: &Options) -> Result<()> {
        clean_path(or(&options.path, ".")).map(drop).context("option `path`")
    }

    fn revision(&self) -> String {
        revision::of_programs(&["helm", "helm3", "helm4"])
    }

    async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
        let TemplateRequest { options, context, tree, .. } = &request;
        let (path, _) = tree.find(or(&options.path, ".")).context("option `path`")?;
        let values = all_values(&request, &options.values_from)?;
        let (name, namespace) =
            (or(&options.name, &context.app().name), or(&options.namespace, &context.app().namespace));
        let version = options.kubernetes_version.as_ref().map(|version| version.kubernetes(context));
        let version = version.transpose().context("option `kubernetesVersion`")?;
        let apis = options.kubernetes_apis.as_ref().map(|apis| apis.resolve(context));
        let mut apis = apis.transpose().context("option `kubernetesAPIs`")?.unwrap_or_default();

        let (mut tree, folder, files, release) =
            (tree.clone(), path.clone(), values.clone(), format!("{namespace}/{name}"));
        let gather = move || {
            dependencies::add(&mut tree, &folder)?;
            Ok((chart::reach(tree, &folder)?, folder))
        };
        let (tree, folder) = context.blocking(gather).await?;
        let whole = tree.clone();
        let read = move || {
            let chart = Chart::read(&whole, &folder, &files)?;
            Ok((Inputs::new(&chart, &release, &files)?, chart.purity.is_pure(), chart))
        };
        let (read, sandbox) = tokio::join!(context.blocking(read), Sandbox::new(self.policy, context, &tree));
        let ((inputs, is_pure, chart), mut sandbox) = (read?, sandbox?);

        // Most charts ask nothing of the cluster, and cost no request.
        let has_cluster = context.require(capability::LOOKUP).is_ok();
        let asks_for_kinds = chart.asks_for_apis && !apis.is_empty();
        let standing = match has_cluster && (chart.asks_for_upgrade || asks_for_kinds) {
            true => Standing::observe(context, &inputs)?,
            false => Standing::New,
        };
        let has_kinds = has_cluster && asks_for_kinds && standing != Standing::Adopted;
        if has_kinds {
            apis.extend(lookup::kinds_in(context, &apis)?);
        }

        let mut arguments = vec!["--include-crds".to_owned(), format!("--namespace={namespace}")];
        arguments.extend((standing == Standing::Upgraded).then(|| "--is-upgrade".into()));
        arguments.extend((options.no_hooks == Some(true)).then(|| "--no-hooks".into()));
        for file in &values {
            arguments.push(format!("--values={}", sandbox.add_values(file, "yaml")?));
        }
        arguments.extend(integers::flags(&values));
        // After `--` nothing is a flag, and with `./` the chart is not taken for a repository or a URL.
        arguments.extend(["--".into(), name.into(), format!("./{path}")]);
        let name = program::find(&sandbox, options.helm_version.or(self.version)).await?;
        let mut helm = Program { sandbox, name, version, apis, arguments, defaults: &self.defaults };
        let (yaml, lookups) = match has_cluster && chart.looks_up {
            true => lookup::render(&mut helm, context).await?,
            false => (helm.render().await, Lookups::default()),
        };
        if let Some(refusal) = &lookups.refusal {
            if Standing::observe(context, &inputs)? != Standing::Adopted {
                return Err(Error::new(format!("the chart's `lookup` is forbidden: {refusal}")).help(
                    "let the App's service account read that, or turn off the part of the chart that looks for it",
                ));
            }
            context.report.warn(format_args!(
                "the chart's `lookup` is forbidden, which is an error once the chart or its values change: {refusal}"
            ));
        }
        let yaml = yaml?;
        let reads_previous = options.values_from.iter().any(|source| source.path.as_deref() == Some("-"));
        if !reads_previous && request.yaml.as_ref().is_some_and(|yaml| !yaml.is_empty()) {
            context.report.warn("the chart's documents replace those of the previous step");
        }
        let is_reusable = is_pure && !lookups.is_used;
        if context.require(capability::NOTES).is_err() {
            return Ok(Rendered::yaml(yaml).reusable(is_reusable));
        }

        let is_upgrade = standing == Standing::Upgraded;
        let reads_release = has_kinds || (is_upgrade && chart.asks_for_upgrade);
        let reads_cluster = lookups.is_used || reads_release;
        if let Some(explainer) = Explainer::of(context) {
            let lookup = lookups.is_used.then_some((Correction::HelmLookup, &chart.lookup_place));
            let release = reads_release.then_some((Correction::HelmRelease, &chart.release_place));
            for (correction, place) in lookup.into_iter().chain(release) {
                let (file, line) = place.clone().unwrap_or_default();
                explainer.corrected(Applied::in_file(correction, &file, line));
            }
        }
        let note = Note { is_upgrade, reads_cluster, found: lookups.found.into_iter().collect(), ..Note::default() };
        let with_note = move || {
            let note = output::describe(note, &yaml, &chart, &inputs);
            // An applier that passed over the note would prune what the chart left out because it exists.
            let line = notes::line(&json!({"required": !note.found.is_empty(), pkgfn_chart::NOTE: note}));
            Ok(Rendered::yaml(notes::join(line.as_bytes(), yaml)).reusable(is_reusable))
        };
        // The sandbox is removed meanwhile.
        tokio::join!(context.blocking(with_note), async { drop(helm) }).0
    }
}

/// An option, where empty is the same as unset.
fn or<'a>(option: &'a Option<String>, default: &'a str) -> &'a str {
    option.as_deref().filter(|text| !text.is_empty()).unwrap_or(default)
}
