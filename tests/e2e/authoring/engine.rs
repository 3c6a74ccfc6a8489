//! A function's image on a laptop. No real engine runs here: a stand-in records its arguments, and starts the real
//! server with the port, the folder and the variables that they name.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use pkgfn_fixture::{Folder, binary, run};

use crate::support::{app, assert_has, failure, pkgfn};

const IMAGE: &str = "registry.example/ytt:1";
const STAND_IN: &str = r#"#!/bin/sh
echo "${0##*/} $*" >> calls
[ "$1" = run ] || exit 0
[ -z "$FAULT" ] || { echo "$FAULT" >&2; exit 125; }
for word; do
  case $flag in
    --publish) address=${word%:9443} ;;
    --volume) folder=${word%%:*} ;;
    --env) export "$word" ;;
  esac
  flag=$word
done
PKGFN_LISTEN=$address PKGFN_TLS_DIR=$folder exec "$SERVER"
"#;

/// `render` of an App that uses the image twice, with only these engines on PATH.
fn render(engines: &[&str]) -> (Folder, Command) {
    let steps = format!(
        "fetch:\n- inline: {{paths: {{a.yml: 'sum: #@ 1 + 2'}}}}\n\
         template:\n- function: {{image: '{IMAGE}'}}\n- function: {{ref: mine}}\ndeploy:\n- kapp: {{}}"
    );
    let function = format!(
        "apiVersion: data.packaging.carvel.dev/v1alpha2\nkind: PackageFunction\nmetadata: {{name: mine}}\n\
         spec: {{function: '{IMAGE}'}}"
    );
    let folder = Folder::with_files(&[("app.yml", &app(&steps)), ("function.yml", &function)]);
    for engine in engines {
        fs::set_permissions(folder.write(format!("bin/{engine}"), STAND_IN), Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = pkgfn(&folder, &["render", "-f", "app.yml", "function.yml"]);
    command.env_remove("PKGFN_ENGINE").env("PATH", folder.join("bin")).env("SERVER", binary("pkgfn-ytt"));
    (folder, command)
}

#[test]
fn one_confined_container_serves_an_image_and_is_removed() {
    for engines in [["podman", "docker"].as_slice(), &["docker"]] {
        let (folder, mut command) = render(engines);
        assert_eq!(run(&mut command), "sum: 3\n");
        let calls = fs::read_to_string(folder.join("calls")).unwrap();
        let after = |flag| calls.split([' ', '\n']).skip_while(|word| *word != flag).nth(1).unwrap();
        let (engine, name, port) = (engines[0], after("--name"), after("--publish").split(':').nth(1).unwrap());
        let tls = after("--volume").split(':').next().unwrap();
        let expected = format!(
            "{engine} run --rm --name {name} --user 65532:65532 --read-only --tmpfs /tmp:mode=1777 --cap-drop ALL \
             --security-opt no-new-privileges --publish 127.0.0.1:{port}:9443 \
             --volume {tls}:/var/run/secrets/pkgfn:ro,Z --env PKGFN_LISTEN=0.0.0.0:9443 \
             --env PKGFN_TLS_DIR=/var/run/secrets/pkgfn --env PKGFN_GRACE_SECONDS=0 --env HOME=/tmp -- {IMAGE}\n\
             {engine} rm --force {name}\n"
        );
        assert_eq!(calls, expected);
        assert!(!Path::new(tls).exists());
    }
}

#[test]
fn the_error_offers_both_ways() {
    let flag = format!("--function {IMAGE}=ADDRESS");
    let (_folder, mut command) = render(&[]);
    assert_has(&failure(&mut command), &["podman or docker", &flag, "--function mine=ADDRESS"]);
    let (folder, mut command) = render(&["podman"]);
    assert_has(&failure(command.env("PKGFN_ENGINE", "none")), &["podman or docker", &flag]);
    assert!(!folder.join("calls").exists());
    assert_has(
        &failure(command.env("PKGFN_ENGINE", "podman").env("FAULT", "no such image")),
        &["no such image", &flag],
    );
}
