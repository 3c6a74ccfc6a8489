use super::*;

fn app(spec: &str) -> Value {
    let spec = pkgfn_yaml::json::parse_all(spec.as_bytes()).unwrap().remove(0);
    json!({"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": "shop"}, "spec": spec})
}

fn compiled(document: &Value) -> Value {
    let secret = json!({"properties": {"token": {"type": "string", "x-pkgfn-input": "secret"}}});
    let schemas = Schemas::from([("notify".to_owned(), Schema::new(secret))]);
    compile(&Origin::of_value("app.yml", document), &schemas).unwrap()
}

/// All that a run takes from the steps.
fn meaning(document: &Value) -> Vec<String> {
    let steps = steps_of_app(document);
    steps.iter().map(|step| format!("{step} {:?} {:?} {}", step.timeout, step.path, step.options)).collect()
}

fn steps_of_app(document: &Value) -> Vec<Step> {
    spec::steps_of(&document["spec"]).unwrap()
}

#[test]
fn built_in_steps_become_kapp_controllers_fields() {
    let source = app("
        fetch: [{function: {ref: vendir, options: {git: {url: u, secretRef: {name: s}}}}, path: a}]
        template: [{function: {ref: sops}}, {function: {ref: cue}}, {function: {ref: helm, options: {path: c}}}]
        deploy: [{function: {ref: kapp, options: {inspect: {}}}}]");
    let plain = app("
        fetch: [{git: {url: u, secretRef: {name: s}}, path: a}]
        template: [{sops: {}}, {cue: {}}, {helmTemplate: {path: c}}]
        deploy: [{kapp: {inspect: {}}}]");
    assert_eq!(compiled(&source), plain);
    assert_eq!(compiled(&plain), plain);
}

#[test]
fn no_addition_is_dropped() {
    for spec in [
        "fetch: [{function: {ref: vendir, options: {git: {url: u, verification: {publicKeys: [k]}}}}, path: a}]",
        "fetch: [{function: {ref: vendir, options: {git: {url: u}, includePaths: [a]}}}]",
        "fetch: [{image: {url: u, verification: {publicKeys: [k]}}}]",
        "template: [{function: {ref: ytt, timeout: 3s}}]",
        "template: [{function: {ref: ytt, name: base}}]",
        "template: [{function: {image: 'example.com/ytt@sha256:aa'}}]",
        "template: [{function: {ref: kbld, options: {platform: linux/arm64}}}]",
        "template: [{ytt: {}}, {cue: {valuesFrom: [{path: '-'}]}}]",
        "{template: [{ytt: {}}], deploy: [{kapp: {serverSideApply: true}}]}",
        "{template: [{ytt: {}}], deploy: [{kapp: {}}, {function: {ref: notify, options: {token: t}}}]}",
    ] {
        let source = app(spec);
        let result = compiled(&source);
        assert!(result.to_string().contains("needs pkgfn"), "{spec}");
        assert_eq!(decompile(&result).unwrap(), source, "{spec}");
        assert_eq!(meaning(&result), meaning(&source), "{spec}");
        assert_eq!(compiled(&result), result, "{spec}");
    }
}

#[test]
fn options_keep_their_exact_values() {
    let mut source = app("template: [{function: {ref: other}}]");
    source["spec"]["template"][0]["function"]["options"] = json!({
        "texts": ["yes", "0644", "1e3", "", " a\n\n b \n", "#@ x\r\n", "null", "\u{85}\u{feff}é", "2001-01-01"],
        "numbers": [u64::MAX, i64::MIN, 0.1, 1e300],
        "y": null, "1": {}, "<<": [],
    });
    assert_eq!(decompile(&compiled(&source)).unwrap(), source);
}

/// Packages in the field hold this text, so it changes only with the marker's version.
#[test]
fn version_1_is_stored_as_documented() {
    let stored = app(r#"
        template:
        - ytt: {}
        - ytt:
            fileMarks: [this step needs pkgfn in kapp-controller]
            inline:
              paths:
                pkgfn/marker.yml: |
                  version: 1
                  stage: deploy
                  steps:
                  - kapp: {}
                  - function:
                      ref: notify
                      options:
                        token: chat
                  secrets:
                  - chat
              pathsFrom: [{secretRef: {name: chat, directoryPath: pkgfn/secrets/chat}}]
            valuesFrom: [{path: .}, {downwardAPI: {items: [{name: metadata, fieldPath: metadata}]}}]
        deploy: [{kapp: {delete: {rawOptions: [--filter-age=needs-pkgfn]}}}]"#);
    let source =
        app("{template: [{ytt: {}}], deploy: [{kapp: {}}, {function: {ref: notify, options: {token: chat}}}]}");
    assert_eq!(compiled(&source), stored);
}

#[test]
fn a_newer_marker_is_refused() {
    let result = compiled(&app("template: [{function: {ref: other}}]")).to_string().replace("version: 1", "version: 2");
    let error = spec::steps_of(&serde_json::from_str::<Value>(&result).unwrap()["spec"]).unwrap_err();
    assert!(error.to_string().contains("upgrade pkgfn"), "{error}");
}

#[test]
fn what_a_package_install_adds_to_a_carrier_is_kept_for_the_real_step() {
    let mut result = compiled(&app("template: [{function: {ref: other}}, {ytt: {}}]"));
    let carrier = &mut result["spec"]["template"][0]["ytt"];
    carrier["valuesFrom"].as_array_mut().unwrap().push(json!({"secretRef": {"name": "values"}}));
    carrier["inline"]["pathsFrom"] = json!([{"secretRef": {"name": "overlay"}}]);
    let read = spec::read(&Origin::of_value("spec", &result["spec"])).unwrap();
    assert_eq!(read.install.values, [crate::Values::Secret("values".into())]);
    assert_eq!(read.install.overlays, ["overlay"]);
}

#[test]
fn other_kinds_pass_and_functions_get_the_served_version() {
    let function = json!({"apiVersion": "data.packaging.carvel.dev/v1alpha1", "kind": "PackageFunction"});
    let other = json!({"apiVersion": "example.com/v1", "kind": "App", "spec": {"fetch": [1]}});
    let result = compiled(&json!({"apiVersion": "v1", "kind": "List", "items": [function, other]}));
    assert_eq!(result["items"][0]["apiVersion"], "data.packaging.carvel.dev/v1alpha2");
    assert_eq!(result["items"][1], other);
}

#[test]
fn folders_that_a_cluster_would_refuse_are_refused() {
    for (fetch, problem) in
        [("{git: {}, path: a}, {git: {}, path: a/b}", "overlaps"), ("{git: {}, path: .}", "the root")]
    {
        let error = compile(&Origin::of_value("app.yml", &app(&format!("fetch: [{fetch}]"))), &Schemas::new());
        assert!(error.unwrap_err().to_string().contains(problem), "{fetch}");
    }
}
