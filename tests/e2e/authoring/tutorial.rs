//! Follows docs/tutorial.md as far as it needs no cluster, with the page's own commands.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use pkgfn_fixture::{Folder, Registry, binary, run, search_path, workspace_root};

use crate::support::assert_has;

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn from_an_empty_folder_to_a_rendered_package() {
    let Some(registry) = Registry::start() else { return };
    let page = fs::read_to_string(workspace_root().join("docs/tutorial.md")).unwrap();
    let (page, _) = page.split_once("\n## Run it in a cluster\n").unwrap();
    let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{}", blocks(page, "sh").collect::<String>());

    let (folder, programs) = (Folder::new(), binary("pkgfn").with_file_name(""));
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).current_dir(folder.path());
    shell.env("PATH", env::join_paths([programs].into_iter().chain(env::split_paths(&search_path()))).unwrap());
    shell.env("REGISTRY", registry.host()).env("DOCKER_CONFIG", folder.join(".docker"));
    // Only to save time: the dependencies are downloaded already, and many are built.
    shell.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    shell.env("CARGO_NET_OFFLINE", "true").env("CARGO_PROFILE_DEV_DEBUG", "false").env_remove("CARGO_TARGET_DIR");
    let output = run(&mut shell);

    let shown = blocks(page, "yaml").next().unwrap();
    assert_has(&output, &["test result: ok. 1 passed", &registry.pinned("add-labels:0.1.0"), shown]);
    let package = folder.join("add-labels/repository/packages/add-labels.functions.pkgfn.carvel.dev/0.1.0.yml");
    assert_has(&fs::read_to_string(package).unwrap(), &[&registry.pinned("add-labels-bundle:0.1.0")]);
}
