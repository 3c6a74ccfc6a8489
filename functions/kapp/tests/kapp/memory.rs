//! A large app is deployed within the server's memory limit, or refused.

use std::process::Command;

use pkgfn_connect::Security;
use pkgfn_fixture::FunctionServer;
use serde_json::json;

use crate::app::*;

/// Has the app deployed by a server that dies if it passes 256 MiB.
fn use_small_server(app: &mut App) -> FunctionServer {
    let arguments = ["-c", "ulimit -d 262144 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_pkgfn-kapp")];
    let server = FunctionServer::start(Command::new("sh").args(arguments));
    let _runtime = RUNTIME.enter();
    app.client = pkgfn_connect::connect(&server.endpoint, &Security::default()).unwrap();
    server
}

/// Each rule takes 8 bytes as text, and hundreds when parsed.
fn routes(name: usize, rules: usize, value: u8) -> String {
    widget(&format!("w{name}"), "", &format!("rules: [{}]", format!("{{a: {value}}},").repeat(rules)))
}

#[test]
fn an_app_that_would_not_fit_when_parsed_is_deployed_changed_and_deleted() {
    let mut app = app!(NO_WAIT);
    let _server = use_small_server(&mut app);
    let all = |last| (1..40).map(|name| routes(name, 4000, 1)).collect::<String>() + &routes(40, 4000, last) + WIDGETS;
    app.deploy(&all(1));
    app.assert_settled(&all(1));
    assert_eq!(app.writes(&all(2)), ["update widgets/w40"]);
    let written = app.namespace.get(&app.expand("widgets.NS.test"), "w40");
    assert_eq!(written["spec"], json!({"rules": vec![json!({"a": 2}); 4000]}));
    app.delete();
}

#[test]
fn a_long_list_fits_and_a_huge_object_is_refused() {
    let mut app = app!(NO_WAIT, "--diff-run=true");
    let _server = use_small_server(&mut app);
    let items: String = (0..100).map(|name| routes(name, 4000, 1).replace("---\n", "- ")).collect();
    let list = format!("apiVersion: v1\nkind: List\nitems:\n{items}{WIDGETS}");
    assert_eq!(changes(&app.deploy(&list)).len(), 101);
    assert_has(&app.refuse(&(routes(0, 600_000, 1) + WIDGETS)), &["server's memory limit"]);
    assert_eq!(changes(&app.deploy(&config_map("small", "", ""))).len(), 1);
}

#[test]
fn items_that_are_not_those_of_a_list_stay_as_they_are() {
    let app = app!(NO_WAIT);
    let items = json!([{"a": [1, {"b": null}], "items": [{}]}, "{}", 2]);
    let own = object("NS.test/v1 Widget", "own", "", &format!("items: {items}"));
    let listed = own.replace("own", "listed").replace("---\n", "---\napiVersion: v1\nkind: List\nitems:\n- ");
    let diffs: Vec<_> = app.preview(&(own + &listed + WIDGETS)).into_iter().map(|change| change.diff).collect();
    let shown = "+ items:\n+ - a:\n+   - 1\n+   - b: null\n+   items:\n+   - {}\n+ - '{}'\n+ - 2\n";
    assert_eq!(diffs.iter().filter(|diff| diff.contains(shown)).count(), 2, "{diffs:#?}");
}
