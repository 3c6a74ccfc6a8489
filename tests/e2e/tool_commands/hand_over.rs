//! Which commands reach the next program of a tool's name, and how.

use std::fs;
use std::os::unix::fs::symlink;

use pkgfn_fixture::{Folder, binary, program, run, run_with_input};

use super::{linked, shell, write_script};
use crate::bridge::replay::answer;
use crate::support::assert_has;

/// Each tool in `real` says what it was given, and exits with 7.
fn with_witnesses() -> Folder {
    let folder = linked(&[("a.yml", "a: 1\n")]);
    for tool in ["vendir", "ytt", "kbld", "helm", "sops", "cue", "kapp"] {
        let body = r#"read -r line; printf '[%s]' "${0##*/}" "$@" "$line" "$MINE" "$PATH"; exit 7"#;
        write_script(&folder, &format!("real/{tool}"), body);
    }
    folder
}

#[test]
fn a_command_that_pkgfn_does_not_answer_goes_whole_to_the_real_tool() {
    let folder = with_witnesses();
    let path = format!("{}:{}", folder.join("bin").display(), folder.join("real").display());
    for command in [
        "kapp deploy -a shop -f -",
        "kapp deploy -a shop -f a.yml --yes",
        "kapp delete -a shop",
        "kapp list",
        "kapp version",
        "helm lint",
        "helm template shop chart --include-crds",
        "cue export --out yaml .",
        "sops --decrypt a.yml",
        "vendir sync",
        "vendir sync --locked",
        "kbld -f a.yml",
        "kbld -f -",
        "kbld inspect -f -",
        "ytt fmt -f -",
        "ytt -f - -o pos",
        "ytt -f - --debug",
        "ytt -f - -f http://127.0.0.1:1/a.yml",
        "ytt -f b.yml=a.yml --file-mark a.yml:exclude=true",
        "ytt --help",
        "ytt version",
    ] {
        let script = format!("MINE=mine KAPP_KUBECONFIG_YAML=x {command}; echo \" $?\"");
        let words: String = command.split(' ').map(|word| format!("[{word}]")).collect();
        let seen = run_with_input(&mut shell(&folder, &["bin", "real"], &script), "input\n");
        assert_eq!(seen, format!("{words}[input][mine][{path}] 7\n"));
    }
}

#[test]
fn the_real_tool_takes_the_place_of_the_process() {
    let folder = linked(&[]);
    write_script(&folder, "real/kapp", r#"[ "$$" = "$1" ] && [ "$2" = "$(printf '\377 x')" ] && echo same"#);
    assert_eq!(run(&mut shell(&folder, &["bin", "real"], r"exec kapp $$ $'\377 x'")), "same\n");
}

#[test]
fn helm_lints_through_the_link() {
    let Some(helm) = program("helm") else { return };
    let folder = linked(&[("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")]);
    let path = ["bin", helm.parent().unwrap().to_str().unwrap()];
    assert_has(&run(&mut shell(&folder, &path, "helm lint shop")), &["1 chart(s) linted, 0 chart(s) failed"]);
}

#[test]
fn a_missing_tool_is_named() {
    let folder = linked(&[("a.yml", "a: 1\n")]);
    let alone = |command: &str| answer(&mut shell(&folder, &["bin"], command), "b: 2\n");
    for command in ["kapp deploy -a shop -f -", "kapp version", "helm lint", "vendir sync --locked", "ytt fmt -f a.yml"]
    {
        let tool = command.split(' ').next().unwrap();
        assert_has(&alone(command).unwrap_err(), &[&format!("the real {tool} is not installed")]);
    }
    let error = alone("ytt --data-valu=swordfish").unwrap_err();
    assert!(error.contains("--data-valu") && !error.contains("swordfish"), "{error}");
    let version = alone("ytt version").unwrap();
    assert!(version.starts_with("ytt version 0.") && version.lines().count() == 1, "{version}");
    assert_has(&alone("ytt --help").unwrap(), &["--data-values-env <PREFIX>"]);
    assert_eq!(alone("kbld -f a.yml").unwrap(), "---\na: 1\n");
    assert_eq!(alone("kbld -f -").unwrap(), "---\nb: 2\n");

    let content = "{path: ., inline: {paths: {c.yml: 'c: 3'}}}";
    let head = "apiVersion: vendir.k14s.io/v1alpha1, kind: Config";
    folder.write("vendir.yml", format!("{{{head}, directories: [{{path: upstream, contents: [{content}]}}]}}"));
    assert_has(&alone("vendir sync -f a.yml -f vendir.yml").unwrap_err(), &["not installed"]);
    alone("vendir sync -f vendir.yml").unwrap();
    assert_eq!(fs::read_to_string(folder.join("upstream/c.yml")).unwrap(), "c: 3");
}

#[test]
fn what_the_bridge_can_answer_stays_with_it_beside_the_real_tools() {
    let folder = with_witnesses();
    let run = |command: &str| {
        let script = format!("{command} 2>&1; echo \" $?\"");
        run_with_input(&mut shell(&folder, &["bin", "real"], &script), "a: 1\n")
    };
    for command in ["kapp deploy --app shop -f - --yes", "kapp delete --app shop --yes", "kapp inspect --app shop"] {
        assert_has(&run(&format!("KAPP_KUBECONFIG_YAML=x {command}")), &["kapp: Error: KAPP_KUBECONFIG_YAML", " 1\n"]);
        assert_has(&run(command), &["[--app][shop]", " 7\n"]);
    }
    let config = |content: &str| {
        let head = "apiVersion: vendir.k14s.io/v1alpha1, kind: Config";
        folder.write("vendir.yml", format!("{{{head}, directories: [{{path: upstream, contents: [{content}]}}]}}"));
    };
    config("{path: ., inline: {paths: {c.yml: 'c: 3'}}}");
    assert_has(&run("vendir sync -f vendir.yml"), &["kind: LockConfig", " 0\n"]);
    assert_eq!(fs::read_to_string(folder.join("upstream/c.yml")).unwrap(), "c: 3");
    config("{path: ., manual: {}}");
    assert_has(&run("vendir sync -f vendir.yml"), &["[sync][-f][vendir.yml]", " 7\n"]);
}

#[test]
fn links_and_shims_do_not_loop() {
    let folder = with_witnesses();
    // A renamed copy cannot be told from a real tool.
    fs::create_dir(folder.join("other")).unwrap();
    fs::copy(binary("pkgfn"), folder.join("other/pkgfn-next")).unwrap();
    symlink("pkgfn-next", folder.join("other/kapp")).unwrap();
    write_script(&folder, "shims/kapp", r#"kapp "$@""#);
    let list = |path: &[&str]| run_with_input(&mut shell(&folder, path, "kapp list 2>&1; true"), "");
    assert_has(&list(&["bin", "other", "shims", "bin", "other"]), &["the real kapp is not installed"]);
    assert_has(&list(&["other", "bin", "shims", "real"]), &["[kapp][list]"]);

    // A plugin that runs its tool again finds the same one.
    write_script(&folder, "real/helm", r#"if [ "$1" = plugin ]; then helm version; else echo "$1"; fi"#);
    assert_eq!(run(&mut shell(&folder, &["bin", "real"], "helm plugin")), "version\n");
}

#[test]
fn under_kapp_controller_nothing_is_handed_over() {
    let folder = with_witnesses();
    for (command, reason) in [
        ("ytt -f a.yml -v a=2", "does not take the flag `-v`"),
        ("ytt -f a.yml --output-files out", "does not take the flag `--output-files`"),
        ("ytt --help", "does not take the flag `--help`"),
        ("cue export --out yaml . --outfile=x", "does not take the flag `--outfile`"),
        ("helm lint", "pkgfn's bridge"),
        ("vendir sync --locked", "does not take the flag `--locked`"),
        ("KAPP_KUBECONFIG_YAML=x kapp list", "pkgfn's bridge"),
    ] {
        let mut strict = shell(&folder, &["bin", "real"], command);
        strict.env("KAPPCTRL_SIDECAREXEC_SOCK", folder.join("sidecar.sock"));
        assert_has(&answer(&mut strict, "").unwrap_err(), &[reason]);
    }
    assert!(!folder.join("out").exists());
}

#[test]
fn kctrls_steps_stay_with_the_bridge_beside_the_real_tools() {
    let folder = with_witnesses();
    let step = |command: &str, stdin| answer(&mut shell(&folder, &["bin", "real"], command), stdin);
    let fetched = folder.write("kapp-controller-fetch-template-deploy1/0/a.yml", "a: 1\n");
    assert_eq!(step(&format!("kbld -f {} --build=false", fetched.display()), "").unwrap(), "---\na: 1\n");
    assert_eq!(step("kbld -f - --build=false", "a: 1\n").unwrap(), "---\na: 1\n");

    folder.write("config/real/schema.yml", "#@data/values-schema\n---\nsize: 1\n");
    symlink("real/schema.yml", folder.join("config/linked.yml")).unwrap();
    let schema = step("ytt --data-values-schema-inspect --output=openapi-v3 -f config", "").unwrap();
    assert_has(&schema, &["size:", "type: integer"]);

    // Only what the step before has printed tells these from a person's.
    let relay = "@pkgfn {\"root\":null,\"values\":[],\"overlays\":{\"o.yml\":\"YjogMg==\"},\"deploy\":null}\na: 1\n";
    assert_eq!(step("kbld -f - | ytt -f -", relay).unwrap(), "a: 1\n---\nb: 2\n");
    for command in ["ytt -f -", "kbld -f -"] {
        assert_has(&step(command, "#pkgfn-note {\"a\":1}\na: 1\n").unwrap(), &["#pkgfn-note {\"a\":1}\n"]);
    }
    let delete = "KAPP_KUBECONFIG_YAML=x kapp delete --prev-app a-ctrl --app a.app --kubeconfig=/dev/null --yes";
    assert_has(&step(delete, "").unwrap_err(), &["kapp: Error: ", "kubeconfig"]);
}
