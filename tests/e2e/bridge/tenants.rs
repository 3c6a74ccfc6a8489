//! Every step has a tenant, also one that reads only stdin, and the stream has nothing that names it.

use pkgfn_fixture::{Cluster, Namespace};
use pkgfn_sdk::{Function, Info, Render, Rendered, Result, TemplateRequest};
use serde_json::{Value, json};

use super::host::Hosted;
use super::replay::answer;
use crate::support::{Served, assert_has};

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

/// Stands in for kbld, and adds a comment with its App to what it reads.
struct Tell;

impl Render for Tell {
    type Options = Value;

    fn info(&self) -> Info {
        Info::new("kbld", "1")
    }

    async fn render(&self, request: TemplateRequest<Value>) -> Result<Rendered> {
        let (app, yaml) = (request.context.app(), request.yaml.clone().unwrap_or_default());
        Ok(Rendered::yaml(format!("{}# {}/{}\n", String::from_utf8_lossy(&yaml), app.namespace, app.name)))
    }
}

fn start(name: &str) -> Option<(Namespace<'static>, Hosted, Served)> {
    let (namespace, kbld) = (Cluster::shared()?.namespace(name), Served::new(Function::template(Tell)));
    let hosted = Hosted::in_cluster(&namespace, &["--function", &kbld.flag]);
    Some((namespace, hosted, kbld))
}

fn spec(template: Value) -> Value {
    json!({"fetch": [{"inline": {"paths": {"a.yml": MAP}}}], "template": template})
}

fn pipe(hosted: &Hosted, tool: &str, stdin: &str) -> String {
    answer(&mut hosted.replay.tool(tool, &["-f", "-"]), stdin).unwrap()
}

#[test]
fn old_steps_run_as_their_app_from_fetch_to_deploy() {
    let Some((namespace, mut hosted, _kbld)) = start("every-step") else { return };
    let (spec, app) = (spec(json!([{"ytt": {}}, {"ytt": {}}, {"kbld": {}}])), format!("{}/shop", namespace.name()));
    hosted.add_app(&namespace, "shop", &spec);
    let rendered = hosted.replay.render(&spec).unwrap();
    assert_eq!(rendered, format!("{MAP}# {app}\n"));

    // An App with a `cluster` of its own chooses the namespace of its record.
    let elsewhere = Cluster::shared().unwrap().namespace("elsewhere");
    hosted.replay.kapp("deploy", &spec, &elsewhere, &rendered).unwrap();
    let logs = hosted.server_logs() + &hosted.host.log();
    for step in ["fetch step 1 (vendir)", "template step (ytt)", "deploy step 1 (kapp)"] {
        let calls: Vec<_> = logs.lines().filter(|line| line.contains(step)).collect();
        assert!(!calls.is_empty() && calls.iter().all(|line| line.contains(&app)), "{step}:\n{logs}");
    }
}

#[test]
fn apps_that_print_the_same_stay_apart() {
    let Some((namespace, mut hosted, _kbld)) = start("same-output") else { return };
    for (text, names) in [(MAP, ["a", "b", "c"]), ("", ["d", "e", "f"])] {
        let spec = json!({"fetch": [{"inline": {"paths": {"a.yml": text}}}], "template": [{"ytt": {}}]});
        let outputs = names.map(|name| {
            hosted.add_app(&namespace, name, &spec);
            hosted.replay.render(&spec).unwrap()
        });
        for (name, output) in names.iter().zip(&outputs) {
            assert_eq!(output.trim_start_matches('\n'), text);
            assert_eq!(pipe(&hosted, "kbld", output), format!("{text}# {}/{name}\n", namespace.name()));
        }
    }
}

#[test]
fn naming_another_app_does_not_make_a_step_its() {
    let Some((namespace, mut hosted, _kbld)) = start("claims") else { return };
    hosted.add_app(&namespace, "other", &spec(json!([])));
    let (root, _) = hosted.replay.fetch(&spec(json!([]))).unwrap();
    let text = format!("folder: {root}\nuid: {}\n", hosted.replay.metadata["uid"]);
    assert_has(&pipe(&hosted, "kbld", &text), &["# /\n"]);

    let spec = json!({"fetch": [{"inline": {"paths": {"a.yml": text}}}], "template": [{"ytt": {}}]});
    hosted.add_app(&namespace, "shop", &spec);
    let (rendered, before) = (hosted.replay.render(&spec).unwrap(), hosted.server_logs().matches("/other").count());
    let calls = hosted.server_logs().matches("/shop").count();
    answer(&mut hosted.replay.tool("ytt", &["-f", "-", "--file-mark", &format!("{root}/a:type=data")]), &rendered).ok();
    let logs = hosted.server_logs();
    assert_eq!((logs.matches("/other").count(), logs.matches("/shop").count()), (before, calls + 1), "{logs}");
}

#[test]
fn a_repository_is_known_across_the_output_that_kapp_controller_parses() {
    let Some((namespace, mut hosted, _kbld)) = start("repository") else { return };
    let spec = spec(json!([{"ytt": {}}]));
    hosted.add_app(&namespace, "shop", &spec);
    let of_app = hosted.replay.render(&spec).unwrap();

    namespace.apply("apiVersion: packaging.carvel.dev/v1alpha1\nkind: PackageRepository\nmetadata: {name: repo}");
    hosted.replay.metadata["uid"] = namespace.get("packagerepository", "repo")["metadata"]["uid"].clone();
    hosted.replay.cache = "kapp-controller-cache-package-repo1/pkg-repo";
    let first = hosted.replay.render(&spec).unwrap();
    assert_eq!(pipe(&hosted, "ytt", &first), MAP, "Go code parses this, so it has no blank line either");
    let third = pipe(&hosted, "ytt", "rewritten: true");
    assert_eq!(pipe(&hosted, "kbld", &third), format!("rewritten: true\n# {}/repo\n", namespace.name()));
    assert_eq!(pipe(&hosted, "kbld", &of_app), format!("{MAP}# {}/shop\n", namespace.name()));
}
