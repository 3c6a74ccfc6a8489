//! Versions side by side, moving between them, and removing what is unused.

use pkgfn_fixture::wait_until;
use pkgfn_planner::{FunctionRef, Step};
use pkgfn_runner::Directory;
use pkgfn_sdk::Stage;
use serde_json::{Value, json};

use super::pod::{Pod, publish};
use super::site::{Site, runtime_of};
use crate::support::assert_has;

const OLD: &str = "r.example/allowed/labels:1";
const NEW: &str = "r.example/allowed/labels:2";
const APPS: &str = "apps.kappctrl.k14s.io";

/// Calls an image that nothing runs yet.
fn start_on_demand(site: &Site, app: &Value, image: &str, name: &str) -> Pod {
    std::thread::scope(|scope| {
        let (directory, tokio) = (site.directory.for_app(app), site.tokio.handle());
        let step = Step::new(Stage::Template, 1, FunctionRef::Image(image.into()), json!({}));
        let waiting = scope.spawn(move || tokio.block_on(directory.find(&step)));
        let pod = Pod::start(site, image, name);
        waiting.join().unwrap().unwrap();
        pod
    })
}

fn succeed(site: &Site, app: &Value) {
    let conditions = json!([{"type": "ReconcileSucceeded", "status": "True"}]);
    let status = json!({"observedGeneration": app["metadata"]["generation"], "conditions": conditions});
    site.set_status(APPS, app["metadata"]["name"].as_str().unwrap(), &status);
}

fn users(runtime: &Value) -> Vec<&str> {
    let users = runtime["status"]["users"].as_object().into_iter().flatten();
    users.map(|(_, user)| user["name"].as_str().unwrap()).collect()
}

#[test]
fn pinned_versions_run_side_by_side_until_their_apps_are_done_with_them() {
    let Some(site) = Site::start(&[]) else { return };
    let (shop, blog) = (site.app("shop", json!({})), site.app("blog", json!({})));
    let _pods = [start_on_demand(&site, &shop, OLD, "old"), start_on_demand(&site, &blog, NEW, "new")];
    assert_eq!(site.call(Some(&shop), OLD).unwrap(), "old");
    assert_eq!(site.call(Some(&blog), NEW).unwrap(), "new");

    // Neither a pause nor a delete in progress shows that an App has stopped using its function.
    succeed(&site, &site.app("shop", json!({"paused": true})));
    site.patch(APPS, "blog", &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    site.run(&["delete", APPS, "blog", "--wait=false"]);
    succeed(&site, &site.get(APPS, "blog"));
    let passer = site.app("passer", json!({}));
    site.call(Some(&passer), OLD).unwrap();
    site.run(&["delete", APPS, "passer"]);
    site.until("functionruntime", &runtime_of(OLD), |runtime| users(runtime) == ["shop"]);
    assert_eq!(users(&site.get("functionruntime", &runtime_of(NEW))), ["blog"]);

    let upgraded = site.app("shop", json!({"version": 2}));
    assert_eq!(site.call(Some(&upgraded), NEW).unwrap(), "new");
    succeed(&site, &upgraded);
    site.until_gone("functionruntime", &runtime_of(OLD));

    site.patch(APPS, "blog", &json!({"metadata": {"finalizers": null}}));
    site.until("functionruntime", &runtime_of(NEW), |runtime| users(runtime) == ["shop"]);
    let uid = site.get("functionruntime", &runtime_of(NEW))["metadata"]["uid"].clone();
    for object in site.list("deployments,services,secrets", "app.kubernetes.io/managed-by=pkgfn") {
        let is_new = object["metadata"]["name"].as_str().unwrap().starts_with(&runtime_of(NEW));
        assert_eq!(object["metadata"]["ownerReferences"][0]["uid"] == uid, is_new);
    }
    site.run(&["delete", APPS, "shop"]);
    site.until_gone("functionruntime", &runtime_of(NEW));
}

#[test]
fn an_app_that_does_not_fit_its_type_stops_no_watch() {
    let Some(mut site) = Site::start(&[]) else { return };
    site.app("listed", json!({"paused": "maybe"}));
    site.controller.terminate();
    site.controller.wait();
    site.controller = site.another_controller();
    wait_until("the list", || site.controller.log().contains("/listed"));
    site.app("watched", json!({"canceled": 1}));
    wait_until("the watch", || site.controller.log().contains("/watched"));

    let app = site.app("shop", json!({}));
    site.function("labels", json!({"function": OLD}));
    let _pod = Pod::start(&site, OLD, "old");
    site.call(Some(&app), "labels").unwrap();
    assert_eq!(users(&site.get("functionruntime", &runtime_of(OLD))), ["shop"]);
    site.run(&["delete", APPS, "shop", "listed", "watched"]);
    site.until("functionruntime", &runtime_of(OLD), |runtime| users(runtime).is_empty());
}

#[test]
fn a_function_moves_only_when_its_new_image_answers() {
    let Some(site) = Site::start(&[]) else { return };
    let app = site.app("shop", json!({}));
    site.function("labels", json!({"function": OLD}));
    let old = Pod::start(&site, OLD, "old");
    site.until_reason("packagefunction", "labels", "RolledOut", "RolledOut");
    assert_eq!(site.call(Some(&app), "labels").unwrap(), "old");

    let schema = json!({"openAPIv3": {"type": "object", "additionalProperties": false}});
    site.function("labels", json!({"function": NEW, "optionsSchema": schema}));
    // A Pod that is ready for Kubernetes, but cannot prove that it is this runtime.
    publish(&site, NEW, old.port, true);
    site.until("functionruntime", &runtime_of(NEW), |it| it["status"].to_string().contains("has not described itself"));
    let function = site.until_reason("packagefunction", "labels", "RolledOut", "Starting");
    assert_eq!(function["status"]["conditions"][0]["status"], "True");
    assert_has(&site.function_list(), &["labels (next)"]);
    assert!(site.handle(Some(&app), "labels", json!({"dropped": 1})).is_ok());
    assert_eq!(site.call(Some(&app), "labels").unwrap(), "old");

    let _new = Pod::start(&site, NEW, "new");
    wait_until("the move", || site.call(None, "labels").unwrap() == "new");
    let refusal = site.handle(None, "labels", json!({"dropped": 1})).err().unwrap();
    assert_has(&refusal.to_string(), &["unknown option `dropped`"]);
    site.until_gone("functionruntime", &runtime_of(OLD));
    assert_eq!(users(&site.get("functionruntime", &runtime_of(NEW))), ["shop"]);

    // An App that is removed together with its function can still finish its delete, and nothing else.
    site.patch(APPS, "shop", &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    site.run(&["delete", "packagefunction", "labels"]);
    wait_until("the function to be unknown", || site.call(Some(&app), "labels").is_err());
    site.run(&["delete", APPS, "shop", "--wait=false"]);
    assert_eq!(site.call(Some(&site.get(APPS, "shop")), "labels").unwrap(), "new");
    site.patch(APPS, "shop", &json!({"metadata": {"finalizers": null}}));
    site.until_gone("functionruntime", &runtime_of(NEW));
}
