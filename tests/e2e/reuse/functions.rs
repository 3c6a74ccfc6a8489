//! Which results a function calls reusable, and whether it keeps its word.

use std::sync::atomic::{AtomicUsize, Ordering};

use pkgfn_fixture::{Folder, program, run};
use pkgfn_sdk::{Document, Documents, Function, Result, Template, TemplateRequest};
use serde_json::{Value, json};

use super::{render, shows_and_reuses};
use crate::bridge::host::Hosted;
use crate::support::{Served, assert_has, pkgfn, spawn_function};

pub fn chart(template: &str) -> Value {
    let files = json!({
        "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
        "templates/a.yaml": format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  a: {template}\n"),
    });
    json!({"fetch": [{"inline": {"paths": files}}], "template": [{"helmTemplate": {}}]})
}

#[test]
fn a_random_chart_is_not_reused() {
    let (Some(_), folder) = (program("helm"), Folder::new()) else { return };
    let (_helm, flag) = spawn_function("helm", &folder);
    let mut hosted = Hosted::start(&["--function", &flag]);
    let mut with_tpl = chart("{{ tpl .Values.a . }}");
    with_tpl["template"][0]["helmTemplate"]["valuesFrom"] = json!([{"secretRef": {"name": "values"}}]);
    hosted.replay.secrets = json!({"values": {"values.yml": "a: '{{ .Release.Name | upper }}'"}});
    shows_and_reuses(&hosted, &with_tpl, "a: SHOP", 1);

    hosted.replay.secrets["values"]["values.yml"] = "a: '{{ randAlpha 20 }}'".into();
    for spec in [chart("{{ randAlpha 20 }}"), with_tpl] {
        let (first, second) = (render(&hosted, &spec), render(&hosted, &spec));
        assert!(first.0 != second.0 && (first.1, second.1) == (0, 0), "{first:?} {second:?}");
    }
}

/// Says that its results are reusable, which is true where it counts in steps of zero.
struct Counter(AtomicUsize, usize);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoOptions {}

impl Template for Counter {
    type Options = NoOptions;

    fn is_reusable(&self) -> bool {
        true
    }

    async fn template(&self, _: TemplateRequest<NoOptions>) -> Result<Documents> {
        Ok(Documents(vec![Document(json!({"count": self.0.fetch_add(self.1, Ordering::Relaxed)}))]))
    }
}

#[test]
fn function_test_catches_a_false_promise() {
    let folder = Folder::new();
    let test = |served: &Served| {
        let endpoint = served.flag.split_once('=').unwrap().1;
        pkgfn(&folder, &["function", "test", "--only", "reusable", "--endpoint", endpoint])
    };
    let [steady, counting] = [0, 1].map(|step| Served::new(Function::template(Counter(AtomicUsize::new(0), step))));
    let report = run(&mut test(&steady));
    assert!(report.contains("1 checks passed") && !report.contains("instance"), "{report}");
    let output = test(&counting).output().unwrap();
    assert!(!output.status.success());
    assert_has(&String::from_utf8_lossy(&output.stdout), &["FAIL repeats a result", "one request in two ways"]);
}
