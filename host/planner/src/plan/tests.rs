use pkgfn_sdk::proto::{ClusterFacts, DescribeResponse, Reference, reference::Kind};
use pkgfn_sdk::{Result, Stage, capability};
use pkgfn_wire::Description;
use serde_json::{Value, json};

use crate::{App, Descriptions, FunctionRef, Manifests, Plan, Selected, Stages, Values, plan};

const PINNED_YTT: &str = "{function: {image: 'example.com/ytt@sha256:aa'}}";
const PINNED_HELM: &str = "{function: {image: 'example.com/helm@sha256:aa'}}";

/// An image is the function of its repository's name.
fn describe(function: &FunctionRef) -> Description {
    let name = function.to_string().replace("example.com/", "").replace("@sha256:aa", "");
    let takes_values = ["ytt", "helm", "cue", "kcl"].contains(&name.as_str());
    let capabilities = takes_values.then(|| capability::VALUES.into()).into_iter().collect();
    let stages = vec![Stage::Fetch.into(), Stage::Template.into()];
    Description::new(DescribeResponse { name, stages, capabilities, ..DescribeResponse::default() }).unwrap()
}

fn package(version: &str, more: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: data.packaging.carvel.dev/v1alpha1, kind: Package, metadata: {{name: shop.{version}}}, \
         spec: {{refName: shop.a.test, version: {version}, template: {{spec: {spec}}}, {more}}}}}\n"
    )
}

fn install(annotations: &str, selection: &str, more: &str) -> String {
    format!(
        "---\n{{apiVersion: packaging.carvel.dev/v1alpha1, kind: PackageInstall, \
         metadata: {{name: shop, annotations: {{{annotations}}}}}, \
         spec: {{packageRef: {{refName: shop.a.test, versionSelection: {selection}}}, {more}}}}}\n"
    )
}

fn resolve(files: &str, kubernetes: &str) -> Result<(App, Selected)> {
    let mut manifests = Manifests::default();
    manifests.add_file("all.yml", files.as_bytes())?;
    let cluster = ClusterFacts {
        kubernetes_version: kubernetes.into(),
        kapp_controller_version: "0.53.0".into(),
        ..ClusterFacts::default()
    };
    let (app, selected) = manifests.declared(None, "default")?[0].resolve(&cluster)?;
    Ok((app, selected.unwrap()))
}

/// `annotations` lack their prefix.
fn planned(fetch: &str, template: &str, annotations: &[&str], more: &str) -> Result<Plan> {
    let annotations: Vec<_> = annotations.iter().map(|it| format!("ext.packaging.carvel.dev/{it}")).collect();
    let spec = format!("{{fetch: [{fetch}], template: [{template}]}}");
    let (app, _) = resolve(&(package("1.0.0", "", &spec) + &install(&annotations.join(", "), "{}", more)), "")?;
    let described: Vec<_> = app.steps.iter().map(|step| (&step.function, describe(&step.function))).collect();
    let functions: Descriptions = described.iter().map(|(name, function)| (*name, Ok(function))).collect();
    plan(&app, &Stages::run(&[Stage::Fetch, Stage::Template]), &functions)
}

/// The Secrets that each template step gets: as values, and in its options.
fn handed_out(template: &str, annotations: &[&str]) -> Result<Value> {
    let plan = planned("{inline: {}}", template, annotations, "values: [{secretRef: {name: v}}]")?;
    let names = |list: &Value| -> Value {
        list.as_array().into_iter().flatten().map(|source| source["secretRef"]["name"].clone()).collect()
    };
    let name = |values: &Values| if let Values::Secret(name) = values { json!(name) } else { Value::Null };
    let secrets = |values: &[Values]| values.iter().map(name).collect::<Value>();
    let steps = plan.steps[1..].iter();
    Ok(steps
        .map(|it| {
            json!([secrets(&it.values), names(&it.options["inline"]["pathsFrom"]), names(&it.options["valuesFrom"])])
        })
        .collect())
}

#[test]
fn values_and_overlays_reach_a_built_in_under_any_name() {
    let overlays = ["ytt-paths-from-secret-name.1: b", "ytt-paths-from-secret-name.0: a"];
    for ytt in ["{ytt: {}}", "{function: {ref: ytt, name: base}}", PINNED_YTT] {
        let steps = handed_out(&format!("{{function: {{ref: kcl}}}}, {ytt}, {{ytt: {{}}}}"), &overlays).unwrap();
        assert_eq!(steps, json!([[["v"], [], []], [[], ["a", "b"], []], [[], [], []]]), "{ytt}");
    }
    for helm in ["{helmTemplate: {}}", PINNED_HELM] {
        let steps = handed_out(&format!("{{cue: {{}}}}, {helm}"), &["helm-template-values-from-secret-name: h"]);
        assert_eq!(steps.unwrap(), json!([[[], [], []], [["v"], [], ["h"]]]), "{helm}");
    }
}

#[test]
fn values_become_overlays_unless_kapp_controller_sees_helm_first() {
    let of = |template: &str| handed_out(template, &["ytt-data-values-overlays: ''"]).unwrap();
    assert_eq!(of(PINNED_YTT), json!([[[], ["v"], []]]));
    assert_eq!(of("{helmTemplate: {}}, {ytt: {}}"), json!([[["v"], [], []], [[], [], []]]));
    assert_eq!(of(&format!("{PINNED_HELM}, {{ytt: {{}}}}")), json!([[[], [], []], [[], ["v"], []]]));
}

#[test]
fn what_reaches_no_step_is_refused() {
    for (template, annotation, expected) in [
        ("{cue: {}}", "other: x", "no template step takes the PackageInstall's values"),
        ("{helmTemplate: {}}", "ytt-paths-from-secret-name: a", "no ytt step"),
        ("{ytt: {}}", "helm-template-values-from-secret-name.2: a", "there is no helm step"),
        ("{ytt: {}}", "helm-template-name: a", "there is no helm step"),
        ("{ytt: {}}", "fetch-0-secret-name: a", "takes a `secretRef`"),
        ("{ytt: {}}", "fetch-1-secret-name: a", "takes a `secretRef`"),
    ] {
        let error = handed_out(template, &[annotation]).unwrap_err().to_string();
        assert!(error.contains(expected), "{annotation}: {error}");
    }
}

#[test]
fn a_fetch_secret_reaches_a_pinned_vendir() {
    let fetch = "{inline: {}}, {function: {image: 'example.com/vendir@sha256:aa', options: {git: {url: u}}}}";
    let plan = planned(fetch, "{ytt: {}}", &["fetch-1-secret-name: login"], "").unwrap();
    assert_eq!(plan.steps[1].options["git"]["secretRef"]["name"], "login");
    assert_eq!([&plan.steps[0].folder, &plan.steps[1].folder], ["0", "1"]);
}

#[test]
fn a_key_is_refused_unless_it_is_the_whole_secret() {
    let check = |values: &str, keys: &[&str]| {
        let plan = planned("{inline: {}}", "{ytt: {}}", &[], &format!("values: [{values}]")).unwrap();
        let data = keys.iter().map(|key| (key.to_string(), "a: 1".into())).collect();
        plan.app.install.check_keys(&Reference { kind: Kind::Secret.into(), name: "v".into(), data, ..<_>::default() })
    };
    let [whole, a, b] = ["", ", key: a", ", key: b"].map(|key| format!("{{secretRef: {{name: v{key}}}}}"));
    assert!(check(&whole, &["a", "b"]).is_ok() && check(&a, &["a"]).is_ok());
    assert!(check(&format!("{a}, {b}"), &["a", "b"]).is_ok() && check(&format!("{a}, {a}"), &["a"]).is_ok());
    assert!(check(&a, &["a", "b"]).unwrap_err().to_string().contains("in this order: `a`, `b`"));
    assert!(check(&a, &["b"]).is_err() && check(&format!("{b}, {a}"), &["a", "b"]).is_err());
}

fn shop(annotations: &str, selection: &str, kubernetes: &str) -> Result<Selected> {
    let packages = [
        package("1.0.0", "kubernetesVersionSelection: {constraints: '>=1.20.0'}", "{}"),
        package("2.0.0", "kubernetesVersionSelection: {constraints: '>=1.34.0'}", "{}"),
        package("3.0.0", "kappControllerVersionSelection: {constraints: '>=0.60.0'}", "{}"),
        package("4.0.0-rc.1", "", "{}"),
    ];
    Ok(resolve(&(packages.concat() + &install(annotations, selection, "")), kubernetes)?.1)
}

#[test]
fn the_highest_version_that_works_in_the_cluster_is_chosen() {
    let waiver = |program: &str| format!("packaging.carvel.dev/ignore-{program}-version-selection: ''");
    for (annotations, selection, kubernetes, expected) in [
        ("", "{}", "1.33.9", "1.0.0"),
        ("", "{}", "v1.34.0-eks+7", "2.0.0"),
        ("", "{}", "1.34", "2.0.0"),
        (waiver("kubernetes").as_str(), "{}", "1.19.0", "2.0.0"),
        (waiver("kapp-controller").as_str(), "{}", "1.19.0", "3.0.0"),
        ("", "{constraints: 4.0.0-rc.1}", "1.19.0", "4.0.0-rc.1"),
    ] {
        let selected = shop(annotations, selection, kubernetes).unwrap();
        assert_eq!((selected.version.as_str(), selected.unchecked.len()), (expected, 0), "{annotations} {kubernetes}");
    }
    assert!(shop("", "{}", "").unwrap().unchecked[0].contains("2.0.0 needs Kubernetes >=1.34.0"));
}

#[test]
fn no_version_is_chosen_that_kapp_controller_would_not_choose() {
    for (selection, expected) in [
        ("{constraints: '<3.0.0'}", "2.0.0 needs Kubernetes >=1.34.0, and the cluster has 1.19.0"),
        ("{constraints: '>=4.0.0-rc.1'}", "prereleases"),
        ("null", "`versionSelection` is missing"),
    ] {
        let error = shop("", selection, "1.19.0").unwrap_err().to_string();
        assert!(error.contains(expected), "{selection}: {error}");
    }
    let bare = package("1.0.0", "kubernetesVersionSelection: {constraints: '>=1.20.0'}", "{}");
    assert!(resolve(&bare, "1.19.0").is_err() && resolve(&bare, "1.20.0").is_ok());
}

#[test]
fn a_downgrade_needs_the_annotation() {
    let selected = shop("", "{}", "1.34.0").unwrap();
    assert!(["2.0.0", "2.0.0-rc.1", "1.10.0"].iter().all(|last| selected.check_after(last).is_ok()));
    assert!(["2.0.1", "v10.0.0", "2.0.0+build.1"].iter().all(|last| selected.check_after(last).is_err()));
    assert!(shop("packaging.carvel.dev/downgradable: ''", "{}", "1.34.0").unwrap().check_after("3.0.0").is_ok());
}
