//! Templates that run many times.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pkgfn_ytt_engine::{File, Rule};
use serde_json::json;

const KEEP_ADDRESS: &str = "\
#@ load('@ytt:data', 'data')
#@ load('@ytt:overlay', 'overlay')
#@overlay/match by=overlay.all
---
spec:
  #@overlay/match missing_ok=True
  address: #@ data.values.existing.address
";

#[test]
fn each_run_has_its_own_documents_and_values() {
    let rule = Rule::new(vec![File::new("overlay.yml", KEEP_ADDRESS)], Arc::default()).unwrap();
    std::thread::scope(|threads| {
        for number in 0..4 {
            let rule = rule.clone();
            threads.spawn(move || {
                let spec = json!({"port": number, "wide": u64::MAX});
                let output = rule.run(vec![json!({"spec": spec})], json!({"existing": {"address": [number, 0.5]}}));
                let want = json!({"spec": {"port": number, "wide": u64::MAX, "address": [number, 0.5]}});
                assert_eq!(output.unwrap(), [want]);
            });
        }
    });
}

#[test]
fn a_failed_run_does_not_spoil_the_next() {
    let rule = Rule::new(vec![File::new("overlay.yml", KEEP_ADDRESS)], Arc::default()).unwrap();
    let error = rule.run(vec![json!({"spec": {}})], json!({})).unwrap_err();
    assert!(error.to_string().contains("overlay.yml:7"), "{error}");
    let output = rule.run(vec![json!({"spec": {}})], json!({"existing": {"address": "a"}}));
    assert_eq!(output.unwrap(), [json!({"spec": {"address": "a"}})]);
}

#[test]
fn a_cancelled_rule_stops() {
    let rule = Rule::new(vec![File::new("t.yml", "#@ while True:\n#@ end")], Arc::new(AtomicBool::new(true))).unwrap();
    let error = rule.run(Vec::new(), json!({})).unwrap_err();
    assert!(error.to_string().contains("cancelled"), "{error}");
}
