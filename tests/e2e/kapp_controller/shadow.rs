//! In `shadow` the real tools do the work, and pkgfn says where it would differ.

use std::process::Command;

use pkgfn_fixture::{Folder, Namespace, Web, WebResponse, archive, program, run, wait_until};
use serde_json::{Value, json};

use super::modes::{CONFIG_MAP, events, real_tools, reconcile, remove, shop, standing, tenant_in};
use super::pod::Pod;
use crate::check::corrections::TENANTS;
use crate::support::assert_has;

/// A loaded machine can make the host drop a step, which the next reconcile offers again.
#[track_caller]
fn until_differs(pod: &Pod, namespace: &Namespace<'_>, differs: bool) {
    let mut polls = 0;
    wait_until(&format!("`differs` to be {differs}"), || {
        polls += 1;
        if polls % 15 == 0 {
            reconcile(pod, namespace);
        }
        let found = standing(namespace)["differs"].as_bool();
        assert!(differs || found != Some(true) || polls < 60, "{}", events(namespace, "ShadowDiffers"));
        found == Some(differs)
    });
}

#[test]
fn an_app_that_renders_differently_is_reported_before_anything_has_changed() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = tenant_in(&pod, "shadow");
    let gauge = format!("pkgfn_shadow_differs{{kind=\"App\",namespace=\"{}\",app=\"shop\"}}", namespace.name());
    // ytt gives all the items one default, so an overlay on one edits all.
    let files = |but: &str| Value::from_iter(TENANTS.into_iter().filter(|(name, _)| *name != but));
    namespace.apply(&shop(files(""), json!({})));
    pod.assert_succeeds(&namespace, "app", "shop");
    let deployed = namespace.get("configmap", "sizes");
    assert_eq!(deployed["data"]["blue"], "large", "the real ytt has done the work");

    until_differs(&pod, &namespace, true);
    wait_until("the Event", || !events(&namespace, "ShadowDiffers").is_empty());
    let message = events(&namespace, "ShadowDiffers");
    assert_has(
        &message,
        &["differs from ytt", "ConfigMap", "data.blue", "c-values.yml:7", "docs/compatibility.md#ytt-schema-default"],
    );
    assert_eq!(pod.metric(&gauge), 1.0);
    assert_eq!(namespace.get("configmap", "sizes"), deployed);

    namespace.apply(&shop(files("c-values.yml"), json!({})));
    pod.assert_succeeds(&namespace, "app", "shop");
    until_differs(&pod, &namespace, false);
    assert_eq!(pod.metric(&gauge), 0.0);

    let count = |result: &str| {
        let series = |stage| format!("pkgfn_shadow_steps_total{{stage=\"{stage}\",result=\"{result}\"}}");
        ["fetch", "template", "deploy"].map(|stage| pod.metric(&series(stage))).iter().sum::<f64>()
    };
    let (same, passed_over) = (count("same"), count("unchanged") + count("dropped"));
    reconcile(&pod, &namespace);
    wait_until("the four steps", || count("unchanged") + count("dropped") >= passed_over + 4.0);
    assert_eq!(count("same"), same, "inputs that are not new are not compared");
    remove(&namespace);
}

#[test]
fn a_value_from_a_secret_stays_out_of_the_event_of_a_later_step() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = tenant_in(&pod, "shadow");
    namespace.run(&["create", "secret", "generic", "values", "--from-literal=values.yml=name: xK9f3Qq7Zt2m8W4vB6r1"]);
    let named =
        "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: #@ data.values.name\n";
    // The second step throws the first one's object away, and pkgfn's error names it. Only a plain name is public.
    let first = json!({"ytt": {"paths": ["a.yml"], "valuesFrom": [{"secretRef": {"name": "values"}}]}});
    let spec = json!({"template": [first, {"ytt": {"paths": ["b.yml"]}}]});
    namespace.apply(&shop(json!({"a.yml": named, "b.yml": CONFIG_MAP}), spec));
    pod.assert_succeeds(&namespace, "app", "shop");

    until_differs(&pod, &namespace, true);
    wait_until("the Event", || !events(&namespace, "ShadowDiffers").is_empty());
    let message = events(&namespace, "ShadowDiffers");
    assert!(message.contains("<redacted>") && !message.contains("xK9f3"), "{message}");
    remove(&namespace);
}

#[test]
fn a_plan_that_would_write_is_reported_and_writes_nothing() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = tenant_in(&pod, "shadow");
    // kapp adds the app's label to the selector, and so cuts the Service off from Pods that are not the app's.
    namespace.run(&[
        "run",
        "other",
        "--image=r.example/other",
        "--labels=app=other",
        r#"--overrides={"spec":{"serviceAccountName":"installer"}}"#,
    ]);
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {selector: {app: other}, ports: [port: 80]}}";
    namespace.apply(&shop(json!({"a.yml": service}), json!({})));
    pod.assert_succeeds(&namespace, "app", "shop");
    let objects = || namespace.list("services,configmaps,secrets", "");
    let deployed = objects();
    until_differs(&pod, &namespace, true);
    wait_until("the Event", || !events(&namespace, "ShadowDiffers").is_empty());
    assert_has(
        &events(&namespace, "ShadowDiffers"),
        &["differs from kapp", "Service", "selector", "docs/compatibility.md#"],
    );
    assert_eq!(objects(), deployed);
    remove(&namespace);
}

#[test]
fn the_real_helm_sops_and_cue_run_and_random_output_and_a_nonce_are_no_difference() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let (Some(sops), Some(keygen)) = (program("sops"), program("age-keygen")) else { return };
    let key = run(&mut Command::new(keygen));
    let recipient = key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
    let folder = Folder::with_files(&[(
        "secret.yml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: shop}\nstringData: {a: b}\n",
    )]);
    let encrypted = run(Command::new(sops).args(["--encrypt", "--age", recipient]).arg(folder.join("secret.yml")));
    let random = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: shop\n  annotations: {kapp.k14s.io/nonce: ''}\ndata:\n  token: {{ randAlpha 20 }}\n";
    let cases = [
        (
            json!({"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/a.yaml": random}),
            json!([{"helmTemplate": {}}, {"kbld": {}}]),
            "vendir helm kbld kapp",
        ),
        (
            json!({"a.cue": "package shop\napiVersion: \"v1\"\nkind: \"ConfigMap\"\nmetadata: name: \"shop\"\n"}),
            json!([{"cue": {}}]),
            "vendir cue kapp",
        ),
        (
            json!({"a.yml": CONFIG_MAP, "secret.sops.yml": encrypted}),
            json!([{"sops": {"age": {"privateKeysSecretRef": {"name": "key"}}}}, {"ytt": {}}]),
            "vendir sops ytt kapp",
        ),
    ];
    for (files, template, tools) in cases {
        let namespace = tenant_in(&pod, "shadow");
        namespace.run(&["create", "secret", "generic", "key", &format!("--from-literal=key.txt={key}")]);
        pod.take_real_runs();
        namespace.apply(&shop(files, json!({"template": template})));
        pod.assert_succeeds(&namespace, "app", "shop");
        assert!(real_tools(&pod).starts_with(tools));
        until_differs(&pod, &namespace, false);
        assert_eq!(events(&namespace, "ShadowDiffers"), "");
        remove(&namespace);
    }
}

#[test]
fn a_repository_with_function_steps_is_no_difference() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = tenant_in(&pod, "shadow");
    let mut round = 0;
    wait_until("the comparison", || {
        round += 1;
        let fetch = json!({"inline": {"paths": {"packages/shop.yml": super::PACKAGE}}});
        let (kind, spec) = ("PackageRepository", json!({"syncPeriod": format!("24h{}s", round / 10), "fetch": fetch}));
        let metadata = json!({"name": "shop"});
        namespace.apply(
            &json!({"apiVersion": "packaging.carvel.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
                .to_string(),
        );
        standing(&namespace)["differs"].is_boolean()
    });
    assert_eq!(standing(&namespace)["differs"], false, "{}", events(&namespace, "ShadowDiffers"));
    remove(&namespace);
}

#[test]
fn a_fetch_that_is_slow_to_read_is_compared_while_its_reconcile_goes_on() {
    let Some(pod) = Pod::with_real_tools() else { return };
    // kapp waits for this Pod, so the fetched files stay.
    let never_ready = "{apiVersion: v1, kind: Pod, metadata: {name: wait},
        spec: {containers: [{name: a, image: r.example/wait}], serviceAccountName: installer}}";
    let names: Vec<_> = (0..10_000).map(|index| format!("rest/{}/{index}", index / 100)).collect();
    let content = "-".repeat(3000);
    let files: Vec<_> = names.iter().map(|name| (&name[..], &content[..])).chain([("a.yml", never_ready)]).collect();
    let packed = archive::tar(&files);
    let web = Web::start(move |_| WebResponse::ok(packed.clone()));
    let count = |result| pod.metric(&format!("pkgfn_shadow_steps_total{{stage=\"fetch\",result=\"{result}\"}}"));
    let spec = json!({"fetch": [{"http": {"url": web.url("/a.tar")}}], "template": [{"ytt": {"paths": ["a.yml"]}}]});
    let is_compared = |_| {
        let (namespace, same, dropped) = (tenant_in(&pod, "shadow"), count("same"), count("dropped"));
        namespace.apply(&shop(json!({}), spec.clone()));
        wait_until("the comparison", || count("same") + count("dropped") > same + dropped);
        namespace.patch("app", "shop", &json!({"spec": {"canceled": true}}));
        remove(&namespace);
        count("same") > same
    };
    // A loaded machine can make the host drop any step.
    assert!((0..3).any(is_compared));
}
