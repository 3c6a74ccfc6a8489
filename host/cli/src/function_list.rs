//! `pkgfn function list`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use kube::Api;
use pkgfn_controller::Image;
use pkgfn_controller::resources::{FunctionRuntime, PackageFunction};
use pkgfn_kube::{Pool, Trust};
use pkgfn_sdk::Result;

use crate::report::{printable, table};
use crate::{inputs, terminal};

const FEW_APPS: usize = 5;

#[derive(Args)]
pub struct ListArguments {
    /// Name every App that uses a runtime, not only the first five
    #[arg(long)]
    all_apps: bool,
    /// The kubeconfig, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, in place of the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// Prints a row for each runtime, and for each PackageFunction that has none. Then it says what is wrong.
pub async fn list(arguments: &ListArguments) -> Result<()> {
    let (access, _) = inputs::kubeconfig(arguments.kubeconfig.as_deref(), arguments.context.as_deref())?;
    let client = Pool::new(Trust::Local).connect(&access).await?.client;
    let functions: Vec<PackageFunction> = pkgfn_controller::list(Api::all(client.clone())).await?;
    let runtimes: Vec<FunctionRuntime> = pkgfn_controller::list(Api::all(client)).await?;
    let with_runtime = runtimes.iter().map(|runtime| row(runtime, &functions, arguments.all_apps));
    let without = functions.iter().filter(|function| runtimes.iter().all(|runtime| role(function, runtime).is_none()));
    let without = without.map(|function| {
        let place = function.spec.endpoint.clone().or(function.spec.function.clone()).unwrap_or_default();
        let ready = function.status.as_ref().and_then(|status| status.conditions.first());
        let (state, name) = (ready.map(|ready| ready.reason.clone()), function.metadata.name.clone());
        [
            String::new(),
            state.unwrap_or_default(),
            String::new(),
            place,
            String::new(),
            name.unwrap_or_default(),
            String::new(),
        ]
    });
    let rows = with_runtime.chain(without).map(|row| row.map(|cell| printable(&cell)));
    let mut text = table(["Runtime", "State", "Pods", "Image", "Digest", "Functions", "Apps"], rows);

    let of_runtimes = runtimes.iter().filter_map(|it| Some((&it.metadata, it.status.as_ref()?.conditions.first()?)));
    let of_functions = functions.iter().filter_map(|it| Some((&it.metadata, it.status.as_ref()?.conditions.last()?)));
    for (object, fault) in of_runtimes.chain(of_functions).filter(|(_, condition)| !condition.is_true()) {
        let name = object.name.as_deref().unwrap_or_default();
        text += &printable(&format!("\n{name}: {}: {}\n", fault.reason, fault.message));
    }
    terminal::print(text.as_bytes())
}

fn row(runtime: &FunctionRuntime, functions: &[PackageFunction], all_apps: bool) -> [String; 7] {
    let status = runtime.status.clone().unwrap_or_default();
    let apps: BTreeSet<_> = status.users.values().map(|user| format!("{}/{}", user.namespace, user.name)).collect();
    let mut apps = Vec::from_iter(apps);
    if !all_apps && apps.len() > FEW_APPS {
        let more = apps.drain(FEW_APPS..).count();
        apps.push(format!("and {more} more"));
    }
    let reason = status.conditions.first().map(|ready| ready.reason.clone()).unwrap_or_default();
    [
        runtime.metadata.name.clone().unwrap_or_default(),
        if status.unused_since.is_some() { "Unused".into() } else { reason },
        status.ready_replicas.unwrap_or_default().to_string(),
        runtime.spec.image.split('@').next().unwrap_or_default().into(),
        status.digest.unwrap_or_default(),
        functions.iter().filter_map(|function| role(function, runtime)).collect::<Vec<_>>().join(", "),
        apps.join(", "),
    ]
}

/// The function's name if its steps go to the runtime, or will once that is ready.
fn role(function: &PackageFunction, runtime: &FunctionRuntime) -> Option<String> {
    let name = function.metadata.name.as_deref()?;
    if function.status.as_ref().is_some_and(|status| status.runtime == runtime.metadata.name) {
        return Some(name.into());
    }
    let wanted: Image = function.spec.function.as_deref()?.parse().ok()?;
    (Some(wanted.runtime_name()) == runtime.metadata.name).then(|| format!("{name} (next)"))
}
