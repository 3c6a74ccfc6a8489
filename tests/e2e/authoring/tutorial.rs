//! Follows docs/tutorial.md as far as it needs no cluster, with the page's own commands.

use std::process::Command;
use std::{env, fs};

use pkgfn_fixture::{Folder, GO_LIBRARIES, Registry, binary, go, program, run, search_path, workspace_root};

use crate::support::assert_has;

/// The page installs kustomize's example, which needs a module proxy. This adds the same ServiceAccount.
const KRM_FUNCTION: &str = r#"
package main

import (
	"io"
	"os"

	"gopkg.in/yaml.v2"
)

type object = map[string]interface{}

func main() {
	var list struct {
		Kind           string
		Items          []interface{}
		FunctionConfig object `yaml:"functionConfig"`
	}
	text, err := io.ReadAll(os.Stdin)
	if err != nil || yaml.Unmarshal(text, &list) != nil {
		os.Exit(1)
	}
	value := list.FunctionConfig["value"]
	metadata := object{"name": value, "annotations": object{"value": value}}
	list.Items = append(list.Items, object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
	text, _ = yaml.Marshal(list)
	os.Stdout.Write(text)
}
"#;

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn from_an_empty_folder_to_a_rendered_package() {
    let (Some(_), Some(_), Some(registry)) = (go(), program("jq"), Registry::start()) else { return };
    if !pkgfn_sandbox::is_supported() {
        return pkgfn_fixture::skip("the kernel has no Landlock");
    }
    let page = fs::read_to_string(workspace_root().join("docs/tutorial.md")).unwrap();
    let (page, _) = page.split_once("\n## Run them in a cluster\n").unwrap();
    let (folder, source) = (Folder::new(), Folder::with_files(&[("main.go", KRM_FUNCTION)]));
    let install = "go install sigs.k8s.io/kustomize/kyaml/fn/framework/example@v0.13.10";
    let build = format!("go build -o example '{}'", source.join("main.go").display());
    let script = format!("exec 2>&1\n{}", blocks(page, "sh").collect::<String>().replace(install, &build));

    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).current_dir(folder.path());
    let programs = [binary("pkgfn").with_file_name("")];
    shell.env("PATH", env::join_paths(programs.into_iter().chain(env::split_paths(&search_path()))).unwrap());
    shell.env("REGISTRY", registry.host()).env("DOCKER_CONFIG", folder.join(".docker"));
    shell.env("GOPATH", format!("{}:{GO_LIBRARIES}", folder.join("go-labels/third_party").display()));
    let output = run(shell.envs([("GO111MODULE", "off"), ("GOFLAGS", ""), ("CGO_ENABLED", "0")]));

    assert_has(&output, &blocks(page, "yaml").chain(["kind: ServiceAccount"]).collect::<Vec<_>>());
    let shown = blocks(page, "").flat_map(|block| block.split(['…', '\n']));
    assert_has(&output, &shown.collect::<Vec<_>>());
    let function = fs::read_to_string(folder.join("add-labels/function.sh")).unwrap();
    assert!(function.lines().count() <= 15 && blocks(page, "text").all(|shown| function.contains(shown)));
    for name in ["add-labels", "go-labels", "annotate"] {
        let package = folder.join(format!("repository/packages/{name}.functions.pkgfn.carvel.dev/0.1.0.yml"));
        let bundle = registry.pinned(&format!("tutorial/{name}-bundle:0.1.0"));
        assert_has(&fs::read_to_string(package).unwrap(), &[&bundle]);
    }
}
