//! An App for each named correction, and one check of them all.

use std::process::Command;

use pkgfn_compare::Correction;
use pkgfn_fixture::{Folder, Kubectl, PASSWORD, Registry, Repositories, USERNAME, Web, WebResponse};
use pkgfn_fixture::{archive, peer, program, run, run_with_input};
use serde_json::{Value, json};

use super::tenant::{Report, Tenant, chart, config_map, inline, manifest};
use crate::support::{documents, pkgfn};

/// The tests beside this one trigger these, and look at their places too.
const ELSEWHERE: &str = "ssh-host-key source-links ytt-schema-default ytt-document-index ytt-byte-order-mark \
    wide-integers kbld-own-items helm-lookup helm-hooks confinement lost-objects secret-copies service-selectors";

/// A correction's name, which is also its App's; that App's result; and its spec.
type Case = (&'static str, &'static str, Value);

fn file(text: &str) -> Value {
    inline(&[("a.yml", text)])
}

fn fetch(source: &str, options: Value) -> Value {
    json!({"fetch": [{source: options}]})
}

fn through(mut spec: Value, step: Value) -> Value {
    spec["template"] = json!([step]);
    spec
}

/// The servers must outlive the check.
fn sources(tenant: &Tenant, repositories: &Repositories, registry: &Registry) -> (Vec<Case>, [Web; 4]) {
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 1\n", "0".repeat(64));
    let excluded = (".lfsconfig", "[lfs]\nfetchexclude = *.sql\n");
    repositories.commit("large", &[(".gitattributes", "*.sql filter=lfs\n"), excluded, ("a.sql", &pointer)]);
    repositories.commit("twice", &[("a.yml", "")]);
    repositories.git("twice", &["tag", "main"]);
    repositories.commit("twice", &[]);
    let git = repositories.over_http(None);
    registry.push_image("shop:1.0.0-rc.1", Folder::with_files(&[("a.yml", &config_map("early", "a"))]).path());
    let selection = json!({"semver": {"constraints": ">0.1.0", "prereleases": {}}});
    let packed = archive::tgz(&[("a.yml", &config_map("cut", "a"))]);
    let damaged = Web::start(move |_| WebResponse::ok(&packed[..packed.len() / 2]));
    let gateway = Web::start(|_| WebResponse::ok("<html>").header("Content-Type", "text/html"));

    // It answers in place of the registries under `.localhost`, so no request leaves the machine.
    let proxy = Web::start(|_| WebResponse::log_in());
    let secret =
        |name, data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    let network = json!({"httpProxy": proxy.url(""), "httpsProxy": proxy.url(""), "noProxy": "127.0.0.1"});
    tenant.apply(&secret("kapp-controller-config", network).to_string());
    tenant.apply(&secret("login", json!({"username": USERNAME, "password": PASSWORD})).to_string());

    let behind_gateway = file(&format!("{}image: {}/app:1", config_map("gate", "a"), gateway.host()));
    let cases = vec![
        ("git-lfs", "fails", fetch("git", json!({"url": git.url("/large"), "ref": "origin/main"}))),
        ("ambiguous-ref", "fails", fetch("git", json!({"url": git.url("/twice"), "ref": "main"}))),
        (
            "plain-http-password",
            "fails",
            fetch("image", json!({"url": "plain.localhost:1/a", "secretRef": {"name": "login"}})),
        ),
        ("cloud-identity", "fails", fetch("image", json!({"url": "1.dkr.ecr.localhost:1/a"}))),
        ("damaged-source", "fails", fetch("http", json!({"url": damaged.url("/a.tgz")}))),
        (
            "prerelease-order",
            "differs",
            fetch("image", json!({"url": registry.reference("shop"), "tagSelection": selection})),
        ),
        ("kbld-no-manifest", "fails", through(behind_gateway, json!({"kbld": {}}))),
    ];
    (cases, [git, damaged, gateway, proxy])
}

fn templates(tenant: &Tenant) -> Vec<Case> {
    // Without its timeout the step would become kapp-controller's own, which passes no `strict` on.
    let strict = through(
        file(&config_map("strict", "yes")),
        json!({"function": {"ref": "ytt", "timeout": "1m", "options": {"strict": true}}}),
    );
    let app =
        json!({"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": "a"}, "spec": strict});
    let compiled = run_with_input(&mut pkgfn(&tenant.folder, &["compile", "-f", "-"]), app.to_string());
    let lines = [
        ("a.lib.txt", "(@ def text(): -@)\r\na\r\n(@- end @)"),
        ("a.yml", &format!("#@ load('a.lib.txt', 'text')\n{}", config_map("lines", "#@ text()"))),
    ];
    let numbered = config_map("numbered", "a").replace("metadata:", "metadata:\n  annotations: {port: 80}");
    let numbered = file(&format!("{numbered}image: app.localhost/app@sha256:{}", "5".repeat(64)));
    let sealed =
        format!("a: ENC[AES256_GCM,data:YQ==,iv:{}=,tag:{}==,type:str]\nsops: {{}}", "A".repeat(43), "A".repeat(22));
    let mut sealed = inline(&[("a.yml", &config_map("sealed", "a")), ("values.yml", &sealed)]);
    let ytt = json!({"paths": ["a.yml"], "valuesFrom": [{"path": "values.yml"}]});
    sealed["template"] = json!([{"sops": {"age": {"privateKeysSecretRef": {"name": "keys"}}}}, {"ytt": ytt}]);
    let upgrade = |value| chart(&config_map("release", &format!("{value}-{{{{ .Release.IsUpgrade }}}}")));
    tenant.deploy("helm-release", upgrade("first"));
    vec![
        ("ytt-list-key", "fails", file(&format!("{}  [a, b]: c\n", config_map("key", "a")))),
        ("ytt-text-line-ends", "differs", inline(&lines)),
        ("ytt-strict", "fails", documents(&compiled)[0]["spec"].clone()),
        ("ytt-limits", "fails", file(&config_map("long", "#@ 'a' * 2000000000"))),
        ("kbld-annotations", "differs", through(numbered, json!({"kbld": {}}))),
        ("ciphertext", "fails", sealed),
        ("helm-release", "differs", upgrade("second")),
    ]
}

fn deploys(tenant: &Tenant) -> Vec<Case> {
    let object = |kind: &str, name: &str, annotations: &str| {
        format!("---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}, annotations: {{{annotations}}}}}}}\n")
    };
    let stays = config_map("stays", "a");
    tenant.deploy(
        "helm-keep",
        chart(&[stays.clone(), object("ConfigMap", "kept", "helm.sh/resource-policy: keep")].concat()),
    );
    tenant.deploy("empty-render", file(&config_map("all", "a")));
    tenant.apply(&object("Secret", "earlier", ""));

    let ingress = "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web},
        spec: {tls: [secretName: tls], defaultBackend: {service: {name: web, port: {number: 80}}}}}";
    tenant.deploy("versioned-references", file(&(object("Secret", "tls", "") + ingress)));

    // kapp would have left the version before the last.
    let versioned =
        file(&object("ServiceAccount", "job", "kapp.k14s.io/versioned: '', kapp.k14s.io/num-versions: '1'"));
    tenant.deploy("old-versions", versioned.clone());
    let mut older = tenant.get("serviceaccount", "job-ver-1");
    (older["metadata"]["uid"], older["metadata"]["resourceVersion"]) = (Value::Null, Value::Null);
    run_with_input(
        &mut Kubectl::command(tenant, &["create", "-f", "-"]),
        older.to_string().replace("-ver-1", "-ver-0"),
    );
    vec![
        ("helm-keep", "differs", chart(&stays)),
        ("empty-render", "fails", file("#! nothing")),
        ("adoption", "differs", file(&object("Secret", "earlier", ""))),
        ("versioned-references", "differs", file(&(object("Secret", "tls", "kapp.k14s.io/versioned: ''") + ingress))),
        ("old-versions", "differs", versioned),
    ]
}

/// Only kapp itself leaves such an object.
fn exclusion(tenant: &Tenant) -> Option<Case> {
    let rule = "---\n{apiVersion: kapp.k14s.io/v1alpha1, kind: Config, diffAgainstExistingFieldExclusionRules: [
        {path: [data, key], resourceMatchers: [apiVersionKindMatcher: {apiVersion: v1, kind: Secret}]}]}";
    let (manifests, mut kapp) = (config_map("excluded", "a") + "  other: b\n" + rule, Command::new(peer("kapp")?));
    kapp.args(["deploy", "--yes", "--wait=false", "-a", "exclusion-rules.app", "-n", tenant.name(), "-f", "-"]);
    run_with_input(kapp.env("KUBECONFIG", tenant.kubeconfig()), &manifests);
    Some(("exclusion-rules", "differs", file(&manifests)))
}

#[test]
fn each_named_correction_is_reported_for_an_app_that_meets_it() {
    let (Some(tenant), Some(repositories), Some(registry)) = (Tenant::new(), Repositories::new(), Registry::start())
    else {
        return;
    };
    let (Some(_), Some(_), Some(keygen)) = (program("helm"), program("sops"), program("age-keygen")) else { return };
    tenant.run(&[
        "create",
        "secret",
        "generic",
        "keys",
        &format!("--from-literal=key.txt={}", run(&mut Command::new(keygen))),
    ]);
    let (mut cases, _servers) = sources(&tenant, &repositories, &registry);
    cases.extend(templates(&tenant).into_iter().chain(deploys(&tenant)));
    let tested: Vec<_> = cases.iter().map(|case| case.0).chain(ELSEWHERE.split(' ')).collect();
    let untested: Vec<_> = Correction::ALL.iter().filter(|it| !tested.contains(&it.name())).collect();
    assert_eq!(untested, [&Correction::ExclusionRules]);
    cases.extend(exclusion(&tenant));
    let apps: Vec<_> = cases.iter().map(|(name, _, spec)| manifest(name, spec.clone())).collect();
    tenant.apply(&apps.join("\n"));

    let report = Report::json(&mut tenant.command(&["--unconfined"])).exits_with(3);
    let missed = cases.iter().map(|(name, result, _)| (name, result, report.app(name)));
    let missed = missed.filter(|(name, result, it)| it["corrections"][0]["name"] != **name || it["result"] != **result);
    let missed: Vec<_> = missed.map(|(.., verdict)| verdict.to_string()).collect();
    assert!(missed.is_empty(), "{}", missed.join("\n\n"));
}
