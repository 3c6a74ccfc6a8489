//! Calls while Pods come and go.

use std::sync::atomic::Ordering;

use pkgfn_fixture::wait_until;
use pkgfn_sdk::{Function, Result, testing::Trial};
use serde_json::json;

use super::pod::{Pod, Witness, publish};
use super::site::Site;
use crate::support::assert_has;

const IMAGE: &str = "r.example/allowed/labels:1";

#[test]
fn calls_spread_over_ready_pods_and_pass_over_a_dead_one() {
    let Some(site) = Site::start(&[]) else { return };
    site.function("labels", json!({"function": IMAGE}));
    let first = Pod::start(&site, IMAGE, "first");
    site.until_reason("packagefunction", "labels", "Ready", "Serving");
    let from_first = || (0..10).filter(|_| site.call(None, "labels").unwrap() == "first").count();
    assert_eq!(from_first(), 10);

    let second = Pod::start(&site, IMAGE, "second");
    wait_until("an even spread", || from_first() == 5);
    publish(&site, IMAGE, second.port, false);
    wait_until("the unready Pod to get no calls", || from_first() == 10);
    publish(&site, IMAGE, second.port, true);
    wait_until("an even spread", || from_first() == 5);
    drop(first);
    assert_eq!(from_first(), 0);
}

/// Kills the only Pod in the middle of a call, when a second has become ready. Returns the call's result, and how many
/// calls the second Pod got.
fn lose_a_call(
    site: &Site,
    name: &str,
    function: fn(Witness) -> Function,
    call: impl FnOnce(Trial) -> tokio::task::JoinHandle<Result<()>>,
) -> (Result<()>, usize) {
    let (image, doomed, spare) = (format!("r.example/allowed/{name}"), Witness::new("doomed"), Witness::new("spare"));
    doomed.hangs.store(true, Ordering::SeqCst);
    site.function(name, json!({"function": image}));
    let pod = Pod::with(site, &image, function(doomed.clone()));
    site.until_reason("packagefunction", name, "Ready", "Serving");
    let running = call(site.trial(&site.handle(None, name, json!({})).unwrap()));
    wait_until("the call to start", || doomed.calls.load(Ordering::SeqCst) == 1);
    let _spare = Pod::with(site, &image, function(spare.clone()));
    drop(pod);
    (site.tokio.block_on(running).unwrap(), spare.calls.load(Ordering::SeqCst))
}

#[test]
fn a_lost_call_is_repeated_only_where_that_is_safe() {
    let Some(site) = Site::start(&[]) else { return };
    let tokio = &site.tokio;
    let render = |trial: Trial| tokio.spawn(async move { trial.render().await.map(drop) });
    assert_eq!(lose_a_call(&site, "render", Function::template, render), (Ok(()), 1));

    let deploy = |trial: Trial| tokio.spawn(async move { trial.yaml("").deploy().await.map(drop) });
    let (result, repeats) = lose_a_call(&site, "deploy", Function::deploy, deploy);
    assert_has(&result.unwrap_err().to_string(), &["the function at deploy-"]);
    assert_eq!(repeats, 0);

    // Its first resource has reached the host, which would list it twice.
    let inspect = |trial: Trial| tokio.spawn(async move { trial.inspect().await.map(drop) });
    let (result, repeats) = lose_a_call(&site, "inspect", Function::deploy, inspect);
    assert!(result.is_err() && repeats == 0);
}

#[test]
fn a_deploy_that_reached_no_pod_goes_to_another() {
    let Some(site) = Site::start(&[]) else { return };
    let witness = Witness::new("alive");
    site.function("apply", json!({"function": IMAGE}));
    let _pod = Pod::with(&site, IMAGE, Function::deploy(witness.clone()));
    site.until_reason("packagefunction", "apply", "Ready", "Serving");
    drop(Pod::with(&site, IMAGE, Function::deploy(Witness::new("dead"))));
    let trial = site.trial(&site.handle(None, "apply", json!({})).unwrap()).yaml("");
    for _ in 0..6 {
        site.tokio.block_on(trial.deploy()).unwrap();
    }
    assert_eq!(witness.calls.load(Ordering::SeqCst), 6);
}
