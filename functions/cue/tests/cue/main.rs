//! The cue function with the real cue, served as in a cluster.

use std::process::Command;

use pkgfn_connect::Security;
use pkgfn_fixture::{Folder, FunctionServer, Registry, program, run};
use pkgfn_sdk::testing::Trial;
use serde_json::{Value, json};

const MODULE: &str = "module: \"acme.test/shop\"\nlanguage: version: \"v0.9.0\"\n";

struct Cue(FunctionServer);

impl Cue {
    /// Confined wherever the kernel allows.
    fn start(flags: &[&str]) -> Option<Self> {
        program("cue")?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_pkgfn-cue"));
        command.args(flags).args((!pkgfn_sandbox::is_supported()).then_some("--unconfined"));
        // cue fails on an unknown experiment, so every test shows that it does not get the server's environment.
        Some(Self(FunctionServer::start(command.env("CUE_EXPERIMENT", "unknown"))))
    }

    fn trial(&self, options: Value) -> Trial {
        Trial::new(pkgfn_connect::connect(&self.0.endpoint, &Security::default()).unwrap(), options)
    }
}

async fn output(trial: Trial) -> String {
    String::from_utf8(trial.render().await.unwrap().yaml.unwrap().into()).unwrap()
}

async fn error(trial: Trial) -> String {
    trial.render().await.unwrap_err().to_string()
}

#[tokio::test]
async fn paths_take_cues_forms() {
    let Some(server) = Cue::start(&[]) else { return };
    for (paths, expected) in [
        (json!([]), "root: 1\n"),
        (json!(["/web"]), "web: 1\n"),
        (json!(["./two:b"]), "b: 1\n"),
        (json!(["./web/..."]), "web: 1\n"),
        (json!(["root.cue", "yaml:", "data.txt"]), "data: 1\nroot: 1\n"),
        (json!(["-odd.cue"]), "odd: 1\n"),
    ] {
        let trial = server
            .trial(json!({"paths": paths}))
            .file("cue.mod/module.cue", MODULE)
            .file("root.cue", "package shop\nimport \"acme.test/shop/web\"\nroot: web.web")
            .file("web/web.cue", "package web\nweb: 1")
            .file("two/a.cue", "package a\na: 1")
            .file("two/b.cue", "package b\nb: 1")
            .file("data.txt", "data: 1")
            .file("-odd.cue", "odd: 1");
        assert_eq!(output(trial).await, expected, "{paths}");
    }
    assert!(!server.0.has_temporary_files());
}

#[tokio::test]
async fn values_are_unified_at_the_input_expression() {
    let Some(server) = Cue::start(&[]) else { return };
    let options = json!({
        "inputExpression": "config:",
        "outputExpression": "out",
        "valuesFrom": [{"secretRef": {"name": "private"}}, {"path": "more.toml"}, {"path": "-"}],
    });
    let trial = server
        .trial(options)
        .file(
            "a.cue",
            "package a\nC=config: {a: int, b: int, c: int, d: int, e: *5 | int}\nout: [C.a, C.b, C.c, C.d, C.e]",
        )
        .file("more.toml", "b = 2")
        .secret("private", &[("no-extension", "a: 1")])
        .yaml("c: 3")
        .values("values.json", "\u{feff}{\"d\": 4}\r\n");
    assert_eq!(output(trial).await, "- 1\n- 2\n- 3\n- 4\n- 5\n");
}

#[tokio::test]
async fn errors_name_the_files() {
    let Some(server) = Cue::start(&[]) else { return };
    let trial =
        server.trial(json!({"valuesFrom": [{"secretRef": {"name": "db"}}]})).file("a.cue", "package a\nport: int");
    let message = error(trial.secret("db", &[("values.yml", "\nport: hunter2")])).await;
    assert!(message.contains("a.cue:2") && message.contains("secret/db/values.yml:2"), "{message}");
}

#[tokio::test]
async fn options_never_become_flags_or_leave_the_tree() {
    // Without the kernel's help, as on a laptop.
    let Some(server) = Cue::start(&["--unconfined"]) else { return };
    let outside = Folder::new();
    let private = outside.write("private.json", r#"{"private": 1}"#).display().to_string();
    for options in [
        json!({"paths": [private]}),
        json!({"paths": [format!("../../../../../../..{private}")]}),
        json!({"paths": [format!("json:{private}")]}),
        json!({"paths": ["--help"]}),
        json!({"outputExpression": "--help"}),
    ] {
        let rendered = server.trial(options.clone()).file("a.cue", "package a\na: 1").render().await;
        assert!(rendered.is_err(), "{options}");
    }
}

#[tokio::test]
async fn earlier_documents_are_not_dropped() {
    let Some(server) = Cue::start(&[]) else { return };
    assert!(error(server.trial(json!({})).yaml("kind: Service")).await.contains("would be lost"));
}

#[tokio::test]
async fn modules_are_fetched_only_when_allowed() {
    let (Some(cue), Some(registry)) = (program("cue"), Registry::start()) else { return };
    let module = format!("{}source: kind: \"self\"\n", MODULE.replace("shop", "base@v0"));
    let base = Folder::with_files(&[("m/cue.mod/module.cue", &module), ("m/base.cue", "package base\nport: 80")]);
    let mut publish = Command::new(cue);
    publish.current_dir(base.join("m")).env_clear().env("HOME", base.path()).env("CUE_REGISTRY", registry.host());
    run(publish.args(["mod", "publish", "v0.1.0"]));
    registry.take_requests();

    let offline = Cue::start(&[]).unwrap();
    let online = Cue::start(&["--allow-network", "--registry", &registry.host()]).unwrap();
    let importing = |server: &Cue| {
        let module = format!("{MODULE}deps: \"acme.test/base@v0\": v: \"v0.1.0\"");
        let source = "package shop\nimport \"acme.test/base\"\nport: base.port";
        server.trial(json!({})).file("cue.mod/module.cue", module).file("a.cue", source)
    };
    let message = error(importing(&offline)).await;
    assert!(message.contains("--allow-network"), "{message}");
    assert!(registry.take_requests().is_empty());
    assert_eq!(output(importing(&online)).await, "port: 80\n");
    assert!(!online.0.has_temporary_files());
}
