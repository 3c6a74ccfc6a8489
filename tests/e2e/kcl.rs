//! The Python SDK and the KCL function.

use std::process::Command;

use pkgfn_fixture::{
    Auth, Authority, Folder, FunctionServer, PASSWORD, Process, Registry, RegistryOptions, Repositories,
};
use pkgfn_fixture::{USERNAME, free_port, python, run, workspace_root};
use serde_json::{Value, json};

use crate::support::{app, assert_has, documents, failure, pkgfn};

const PROGRAM: &str = r#"items = [{apiVersion = "v1", kind = "ConfigMap", metadata.name = "from-source"}]"#;

fn server_command() -> Option<Command> {
    Some(Command::new(python()?.with_file_name("pkgfn-kcl")))
}

#[test]
fn the_python_tests_pass() {
    let Some(python) = python() else { return };
    let arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "sdk/python", "functions/contrib/kcl"];
    let output = Command::new(python).args(arguments).current_dir(workspace_root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn one_pipeline_runs_ytt_then_kcl_then_kbld_over_mutual_tls() {
    let Some(mut command) = server_command() else { return };
    let (authority, port) = (Authority::new(), free_port());
    let (identity, address) = (authority.server(), format!("127.0.0.1:{port}"));
    let mut server = Process::spawn(command.args(["--listen", &address, "--tls-dir"]).arg(&identity.folder));
    server.wait_for_port(port);
    let folder = Folder::new();
    let render = |certificates: &std::path::Path| {
        let mut command =
            pkgfn(&folder, &["render", "-f", "package.yml", "--from-dir", "bundle", "--observed", "observed.yml"]);
        command.args(["--function", &format!("kcl={address}"), "--tls-dir"]).arg(certificates);
        command.current_dir(workspace_root().join("examples/kcl-secret"));
        command
    };

    let rendered = documents(&run(&mut render(&authority.client("host").folder)));

    assert_eq!(rendered[1]["spec"]["template"]["spec"]["containers"][0]["image"], "registry.example.com/orders:1.0.0");
    let connection = json!({
        "PGHOST": "database.default.svc", "PGPORT": "5432", "PGDATABASE": "orders",
        "PGUSER": "orders", "PGPASSWORD": "example-only",
    });
    assert_eq!(rendered[2]["stringData"], connection);

    let other = Authority::new();
    let stranger = other.client("host");
    std::fs::copy(authority.certificate(), stranger.folder.join("ca.crt")).unwrap();
    assert_has(&failure(&mut render(&stranger.folder)), &["template step 2 (kcl)"]);
}

fn render(server: &FunctionServer, folder: &Folder, options: &Value, password: &str) -> Command {
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
        "stringData": {"username": USERNAME, "password": password},
    });
    let app = app(&format!("template: [function: {{ref: kcl, options: {options}}}]"));
    folder.write("app.yml", format!("{app}---\n{secret}"));
    pkgfn(folder, &["render", "-f", "app.yml", "--from-dir", ".", "--function", &format!("kcl={}", server.endpoint)])
}

#[test]
fn a_program_comes_from_a_registry() {
    let Some(mut command) = server_command() else { return };
    let Some(registry) = Registry::with(RegistryOptions { tls: false, auth: Auth::Token }) else { return };
    registry.push_image("module:1", Folder::with_files(&[("main.k", PROGRAM)]).path());
    let (server, folder) = (FunctionServer::start(&mut command), Folder::new());
    let options = json!({"oci": {"image": registry.reference("module:1"), "secretRef": {"name": "login"}}});
    assert_eq!(documents(&run(&mut render(&server, &folder, &options, PASSWORD)))[0].name(), "from-source");
    let error = failure(&mut render(&server, &folder, &options, "hunter2"));
    assert!(error.contains("401") && !error.contains("hunter2"), "{error}");
    assert!(!server.has_temporary_files());
}

#[test]
fn a_program_comes_from_git() {
    let (Some(mut command), Some(repositories)) = (server_command(), Repositories::new()) else { return };
    let first = repositories.commit("module", &[("kcl/main.k", PROGRAM)]);
    repositories.commit("module", &[("kcl/main.k", "items = []")]);
    let web = repositories.over_http(None);
    let (server, folder) = (FunctionServer::start(&mut command), Folder::new());
    let at = |reference: &str| {
        render(&server, &folder, &json!({"git": {"url": web.url("/module"), "ref": reference}, "path": "kcl"}), "")
    };
    assert_eq!(documents(&run(&mut at(&first)))[0].name(), "from-source");
    assert!(documents(&run(&mut at("main"))).is_empty());
    assert_has(&failure(&mut at("--upload-pack=false")), &["template step 1 (kcl): git: "]);
}
