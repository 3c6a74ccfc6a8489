//! packages/images/build against a real registry, and the install of what it has pushed. tests/journey runs the images.

use std::process::Command;

use pkgfn_fixture::{Folder, Registry, peer, python, run, search_path, workspace_root};
use pkgfn_sdk::Documents;
use serde_json::{Value, json};

use crate::support::{assert_has, documents, failure, pkgfn};

const SERVERS: &str = "vendir ytt kbld kapp helm sops cue operations flux-source";
const PARTS: &str = "certificates libc git git-lfs helm3 helm4 sops cue credential-helpers";

/// The headers of a program for a CPU, with one segment: 1 is code, and 3 names a dynamic loader.
fn elf(machine: u8, segment: u8) -> Vec<u8> {
    let mut file = [b"\x7fELF\x02\x01\x01".as_slice(), &[0; 113]].concat();
    [file[18], file[32], file[54], file[56], file[64]] = [machine, 64, 56, 1, segment];
    file
}

/// Folders of binaries, and a cache that has every part, so that nothing is downloaded.
fn checkout() -> Folder {
    let folder = Folder::new();
    for (name, machine, segment) in [("amd64", 62, 1), ("arm64", 183, 1), ("dynamic", 62, 3)] {
        for binary in SERVERS.split(' ').map(|server| format!("pkgfn-{server}")).chain(["pkgfn".into()]) {
            folder.write(format!("{name}/{binary}"), elf(machine, segment));
        }
        for part in PARTS.split(' ') {
            folder.write(format!("cache/{name}/{part}/opt/{part}"), name);
        }
    }
    folder
}

fn build(folder: &Folder, prefix: &str, flags: &[&str]) -> Command {
    let mut command = Command::new(python().unwrap());
    command.arg("-B").arg(workspace_root().join("packages/images/build")).arg(prefix).arg("--cache=cache").args(flags);
    command.current_dir(folder.path()).env_clear().env("PATH", search_path());
    command
}

/// The parts in an image, and the mode of its binary.
fn contents(registry: &Registry, folder: &Folder, image: &str, platform: &str) -> String {
    let archive = folder.join("export.tar");
    run(registry.crane(&["export", "--platform", platform, &registry.direct(image)]).arg(&archive));
    let listing = run(Command::new("tar").arg("-tvf").arg(archive));
    let notable = |line: &str| match line.rsplit(' ').next()? {
        name if name.starts_with("usr/local/bin/pkgfn") => Some(line[..10].to_owned()),
        name => name.strip_prefix("opt/").filter(|part| !part.is_empty()).map(String::from),
    };
    let mut found: Vec<_> = listing.lines().filter_map(notable).collect();
    found.sort();
    found.join(" ")
}

/// The objects by kind and name, without kapp's Config.
fn objects(documents: Documents) -> Vec<Value> {
    let mut objects = documents.into_values();
    objects.retain(|object| object["kind"] != "Config");
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

#[test]
fn each_image_has_its_programs_and_two_builds_agree() {
    let (Some(_), Some(registry)) = (python(), Registry::start()) else { return };
    let (folder, prefix) = (checkout(), registry.reference("team"));
    let bundle = run(&mut build(&folder, &prefix, &["--binaries=amd64", "--binaries=arm64", "--credential-helpers"]));
    let flags = ["--binaries=arm64", "--binaries=amd64", "--credential-helpers"];
    assert_eq!(run(&mut build(&checkout(), &prefix, &flags)), bundle);

    let tagged = |name: &str| format!("team/{name}:{}", env!("CARGO_PKG_VERSION"));
    assert_eq!(bundle.trim(), registry.pinned(&tagged("pkgfn-bundle")));
    run(&mut registry.crane(&["validate", "--remote", &registry.direct(&tagged("pkgfn-vendir"))]));
    let vendir = contents(&registry, &folder, &tagged("pkgfn-vendir"), "linux/arm64");
    assert_eq!(vendir, "-rwxr-xr-x certificates credential-helpers git git-lfs");
    assert_eq!(contents(&registry, &folder, &tagged("pkgfn-ytt"), "linux/amd64"), "-rwxr-xr-x certificates");
    let config = run(&mut registry.crane(&["config", &registry.direct(&tagged("pkgfn"))]));
    let config = &serde_json::from_str::<Value>(&config).unwrap()["config"];
    assert_eq!((&config["User"], &config["Entrypoint"]), (&json!("1000"), &json!(["/usr/local/bin/pkgfn"])));

    assert_eq!(run(&mut build(&folder, &prefix, &["old", "--binaries=dynamic", "--no-bundle"])), "");
    assert_eq!(contents(&registry, &folder, "team/pkgfn-kbld:old", "linux/amd64"), "-rwxr-xr-x certificates libc");
}

#[test]
fn the_install_and_the_package_pin_the_same_images_and_follow_a_copy() {
    let (Some(_), Some(registry)) = (python(), Registry::start()) else { return };
    let folder = checkout();
    run(&mut build(&folder, &registry.reference("team"), &["7", "--binaries=amd64"]));
    let install = |bundle: &str| {
        let bundle = registry.reference(bundle);
        let printed = run(&mut pkgfn(&folder, &["install", "--bundle", &bundle]));
        let package = run(&mut pkgfn(&folder, &["install", "--bundle", &bundle, "--package"]));
        assert_has(&package, &["@sha256:", "helmVersion:"]);
        folder.write("package.yml", package);
        let rendered = run(&mut pkgfn(&folder, &["render", "-f", "package.yml"]));
        assert_eq!(objects(documents(&rendered)), objects(documents(&printed)));
        printed
    };
    let printed = install("team/pkgfn-bundle:7");
    assert_has(&printed, &[&registry.pinned("team/pkgfn:7"), &registry.pinned("team/pkgfn-operations:7")]);
    assert!(!printed.contains(":7\n") && !printed.contains("unused/"), "{printed}");

    let Some(imgpkg) = peer("imgpkg") else { return };
    let copy = ["copy", "-b", &registry.direct("team/pkgfn-bundle:7"), "--to-repo", &registry.reference("inside")];
    run(Command::new(imgpkg).args(copy).current_dir(folder.path()).env_clear());
    let copied = install("inside:7");
    assert_has(&copied, &[&registry.pinned("team/pkgfn-ytt:7").replace("/team/pkgfn-ytt@", "/inside@")]);
    assert!(!copied.contains("/team/"), "{copied}");
}

#[test]
fn a_mistake_pushes_nothing() {
    let (Some(_), Some(registry)) = (python(), Registry::start()) else { return };
    let (folder, prefix) = (checkout(), registry.reference("team"));
    folder.write("arm64/pkgfn-cue", elf(62, 1));
    folder.write("cut/pkgfn", &elf(62, 1)[..60]);
    for (flags, message) in [
        (["--binaries=missing"].as_slice(), "missing/pkgfn: No such file"),
        (&["--binaries=cut"], "not a Linux program"),
        (&["--binaries=amd64", "--binaries=dynamic"], "for one architecture"),
        (&["--binaries=arm64"], "pkgfn-cue is for amd64"),
    ] {
        assert_has(&failure(&mut build(&folder, &prefix, flags)), &[message]);
    }
    for (prefix, tag) in [(registry.url(), "1"), (format!("{prefix}:1"), "1"), (prefix, "1+2")] {
        assert_eq!(build(&folder, &prefix, &[tag, "--binaries=amd64"]).output().unwrap().status.code(), Some(2));
    }
    assert_has(&run(&mut build(&folder, "--help", &[])), &["--binaries"]);
    assert!(registry.take_requests().is_empty());
}

#[test]
fn only_this_versions_bundle_is_installed() {
    let Some(registry) = Registry::start() else { return };
    let lock = "{apiVersion: imgpkg.carvel.dev/v1alpha1, kind: ImagesLock, images: []}";
    let folder = Folder::with_files(&[("bundle/.imgpkg/images.yml", lock)]);
    let refusal = |flags: &[&str]| {
        let bundle = registry.push_bundle("bundle:1", &folder.join("bundle"));
        failure(pkgfn(&folder, &["install", "--bundle", &bundle]).args(flags))
    };
    assert_has(&refusal(&[]), &["is not pkgfn's bundle"]);
    folder.write("bundle/version", "0.0.1");
    assert_has(&refusal(&[]), &["is for pkgfn 0.0.1"]);
    folder.write("bundle/version", env!("CARGO_PKG_VERSION"));
    assert_has(&refusal(&[]), &["has no image `pkgfn`"]);
    assert_has(&refusal(&["--repository=r.example"]), &["both a bundle and a repository"]);
}

/// The runs that decide the order must still reach their code, since a release that cannot be ordered only warns.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_bridges_functions_are_ordered_first_and_then_those_of_renders() {
    use pkgfn_fixture::{binary, program};

    const SCRIPT: &str = "
import sys
from function_order import Path, first_needed, functions
pkgfn = Path(sys.argv[1])
own = {at: name for at, name in functions(pkgfn).items() if name.lstrip('_ZN0123456789').startswith('pkgfn_')}
print(*first_needed(own, pkgfn, pkgfn.parent))";
    let (Some(python), Some(_)) = (python(), program("nm")) else { return };
    let mut command = Command::new(python);
    command.args(["-Bc", SCRIPT]).arg(binary("pkgfn"));
    let order = run(command.current_dir(workspace_root().join("packages/images")));
    let parts = ["Reconciles5claim", "place6Record2of", "pkgfn_ytt_engine", "pkgfn_helm6output8describe"];
    let places = parts.map(|part| order.find(part).unwrap_or_else(|| panic!("no run calls {part}")));
    assert!(places.is_sorted(), "{places:?}");
    assert!(!order.contains("pkgfn_controller"));
}
