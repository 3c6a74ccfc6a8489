//! No command, however wrong, panics the bridge or reaches outside the work folder.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use pkgfn_kube::Trust;
use pkgfn_runner::manifest::legacy::carrier;
use pkgfn_runner::{Directory, LocalDirectory};
use pkgfn_sdk::{Function, Info, Render, Rendered, Result, TemplateRequest, capability};
use serde_json::Value;

use super::*;

const OUTSIDE: &str = "text from outside the work folder";

/// Prints all that it is sent.
struct Echo(Tool);

impl Render for Echo {
    type Options = Value;

    fn info(&self) -> Info {
        Info::new(self.0.name(), "1").capability(capability::VALUES)
    }

    async fn render(&self, request: TemplateRequest<Value>) -> Result<Rendered> {
        let files = request.tree.iter().filter_map(|(path, _)| request.tree.read(path).ok());
        Ok(Rendered::yaml(
            files.chain(request.values.iter().map(|file| file.data.clone())).collect::<Vec<_>>().concat(),
        ))
    }
}

/// Lays out a work folder as kapp-controller would, and returns paths in and around it.
fn paths(top: &Path) -> Vec<String> {
    let files = [
        ("outside/a.yml", OUTSIDE),
        ("work/kapp-controller-fetch-template-deploy1/0/config/a.yml", "a: 1"),
        ("work/kapp-controller-fetch-template-deploy2/0/a.yml", "a: 2"),
        ("work/kapp-controller-template-values1/downwardapi_0.yaml", "metadata: {name: 1}"),
        (
            "work/kapp-controller-template-ytt-inline1/pkgfn/marker.yml",
            "{version: 1, stage: template, steps: [{kbld: {}}]}",
        ),
        ("work/kapp-controller-template-ytt-inline2/pkgfn/marker.yml", "{version: 1, stage: deploy, steps: [{}]}"),
    ];
    for (path, text) in files {
        fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
        fs::write(top.join(path), text).unwrap();
    }
    let link = "work/kapp-controller-fetch-template-deploy2/0/link";
    std::os::unix::fs::symlink(top.join("outside"), top.join(link)).unwrap();
    let all = files.iter().map(|(path, _)| *path).chain([link]).flat_map(|path| Path::new(path).ancestors());
    let odd = [format!("{link}/a.yml"), "work/../outside/a.yml".into(), "work/missing".into()];
    all.map(|path| top.join(path))
        .chain(odd.map(|path| top.join(path)))
        .map(|path| path.display().to_string())
        .collect()
}

fn arguments(random: &mut Rng, tool: Tool, paths: &[String]) -> Vec<String> {
    let form = match tool {
        Tool::Vendir => "sync -f - --lock-file P",
        Tool::Ytt if random.bool() => "-f - -f P --file-mark GUARD --data-values-file P --data-values-file P",
        Tool::Ytt => "--ignore-unknown-comments -f P --data-values-file P",
        Tool::Kbld => "-f P --build=false --imgpkg-lock-output P",
        Tool::Helm => "template a P --namespace b --include-crds --values P",
        Tool::Sops => "--config P --decrypt P",
        Tool::Cue => "export --out yaml . --path a: P",
        Tool::Kapp => "deploy -f - --app-metadata-file-output P --app a.app --wait=false --yes",
    };
    let mut words: Vec<_> = form.split(' ').collect();
    for _ in 0..random.usize(..3) {
        let noise =
            ["", "-", "--", "-f", "=", "-f=", "--é=ü", "\0", "..", "P", "delete", "inspect", "--yes=2", "-\u{301}"];
        let (place, other) = (random.usize(..words.len()), random.usize(..words.len()));
        match random.u8(..3) {
            0 => drop(words.remove(place)),
            1 => words.swap(place, other),
            _ => words.insert(place, random.choice(noise).unwrap()),
        }
    }
    let word = |word| match word {
        "P" => random.choice(paths).unwrap().clone(),
        "GUARD" => carrier::TEMPLATE_GUARD.into(),
        other => other.into(),
    };
    words.into_iter().map(word).collect()
}

#[tokio::test]
async fn no_argument_list_panics_or_leaves_the_work_folder() {
    let top = tempfile::tempdir().unwrap();
    let paths = paths(top.path());
    let functions = Tool::ALL.map(|tool| Function::template(Echo(tool)));
    let embedded: Arc<dyn Directory> = Arc::new(LocalDirectory::new(functions, Default::default()));
    let directory = embedded.clone();
    let bridge = Bridge::new(Box::new(move |_| directory.clone()), embedded, Trust::Shared);
    let bridge = bridge.within(&top.path().join("work")).unwrap();
    let inputs = [
        String::new(),
        "@pkgfn ".into(),
        "@pkgfn {}\n".into(),
        format!("@pkgfn {{\"root\": {:?}, \"values\": [], \"overlays\": {{}}}}\n", top.path().join("outside")),
        "[1]".into(),
        "{kind: Config, directories: [{path: ../a, contents: [{}]}]}".into(),
        "{kind: Config, directories: [{path: a, contents: [{path: 1, inline: 2}]}]}\n---\n3".into(),
    ];
    let mut successes = 0;
    for seed in 0..5000 {
        let mut random = Rng::with_seed(seed);
        let tool = random.choice(Tool::ALL).unwrap();
        let invocation = Invocation {
            tool,
            arguments: arguments(&mut random, tool, &paths),
            folder: random.choice(&paths).unwrap().into(),
            variables: [(invocation::AGE_FILE.into(), random.choice(&paths).unwrap().clone())].into(),
            is_privileged: false,
            network: Default::default(),
            stdin: random.choice(&inputs).unwrap().clone().into(),
        };
        let printed = Arc::new(Mutex::new(Vec::new()));
        let sink = printed.clone();
        let output = Output::new(move |_, bytes| std::io::Write::write_all(&mut *sink.lock().unwrap(), &bytes));
        successes += usize::from(bridge.run(&invocation, &output).await.is_ok());
        assert!(!String::from_utf8_lossy(&printed.lock().unwrap()).contains(OUTSIDE), "seed {seed}");
    }
    assert_eq!(fs::read_dir(top.path().join("outside")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(top.path().join("outside/a.yml")).unwrap(), OUTSIDE);
    assert!(successes > 100, "only {successes} commands got as far as a function");
}
