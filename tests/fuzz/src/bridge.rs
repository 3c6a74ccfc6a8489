//! No command, however wrong, panics the bridge or reaches outside the work folder.
//!
//! An input has three parts with a form feed between them: a command, its stdin, and the text of a marker. The command
//! is a tool, its folder, an age key's file, and the arguments. `$` and a letter stand for one of the [`PATHS`].

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use pkgfn_bridge::{Bridge, Invocation, Output, Tool};
use pkgfn_kube::Trust;
use pkgfn_planner::kapp_controller::carrier;
use pkgfn_runner::{Directory, LocalDirectory};
use pkgfn_sdk::{Function, Info, Render, Rendered, Result, TemplateRequest, capability};
use serde_json::Value;

const OUTSIDE: &str = "text from outside the work folder";

/// Places in and around a work folder that is laid out as kapp-controller does it.
pub const PATHS: [(&str, &str); 12] = [
    ("$T", ""),
    ("$O", "outside"),
    ("$o", "outside/a.yml"),
    ("$U", "work/../outside/a.yml"),
    ("$W", "work"),
    ("$F", "work/kapp-controller-fetch-template-deploy1/0"),
    ("$f", "work/kapp-controller-fetch-template-deploy1/0/config/a.yml"),
    ("$G", "work/kapp-controller-fetch-template-deploy2/0"),
    ("$L", "work/kapp-controller-fetch-template-deploy2/0/link"),
    ("$l", "work/kapp-controller-fetch-template-deploy2/0/link/a.yml"),
    ("$v", "work/kapp-controller-template-values1/downwardapi_0.yaml"),
    ("$M", "work/kapp-controller-template-ytt-inline1"),
];

/// Each command that kapp-controller runs.
pub fn seeds() -> Vec<Vec<u8>> {
    let marked = format!("ytt $F $f -f - -f $M --file-mark {} --data-values-file $v", carrier::TEMPLATE_GUARD);
    let config = "{kind: Config, directories: [{path: a, contents: [{path: ., inline: {paths: {a: b}}}]}]}\n---\n{}";
    let seeds = [
        format!("vendir $F $f sync -f - --lock-file $F/lock\x0c{config}"),
        format!("{marked}\x0ca: 1\x0c{{version: 1, stage: template, steps: [{{kbld: {{}}}}]}}"),
        format!("{marked}\x0ca: 1\x0c{{version: 1, stage: deploy, steps: [{{function: {{ref: kapp}}}}]}}"),
        "ytt $F $f --ignore-unknown-comments -f $F --data-values-file $v".into(),
        "kbld $F $f -f - -f $f --build=false --imgpkg-lock-output $F/lock\x0ca: 1".into(),
        "helm $F $f template a $F --namespace b --include-crds --values $v".into(),
        "sops $F $f --config $v --decrypt $f".into(),
        "cue $F $f export --out yaml . --path a: $v".into(),
        "kapp $F $f deploy -f - --app-metadata-file-output $F/app --app a.app --wait=false --yes\x0c\
         @pkgfn {\"root\": \"$F\", \"values\": [], \"overlays\": {}}\na: 1"
            .into(),
    ];
    seeds.map(String::into_bytes).into()
}

/// Has a bridge answer the input's command.
pub fn check(input: &[u8]) -> bool {
    let top = tempfile::tempdir().expect("a folder");
    let expand = |text: &str| {
        let fill =
            |text: String, (name, path): &(&str, &str)| text.replace(name, &top.path().join(path).to_string_lossy());
        PATHS.iter().fold(text.to_owned(), fill)
    };
    let text = expand(&String::from_utf8_lossy(input));
    let mut parts = text.splitn(3, '\x0c');
    let [command, stdin, marker] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let words: Vec<_> = command.split(' ').map(str::to_owned).collect();
    let [tool, folder, key, arguments @ ..] = words.as_slice() else { return false };
    let Some(tool) = Tool::of_program(tool.as_ref()) else { return false };

    let marker_file = "$M/pkgfn/marker.yml";
    for (path, text) in
        [("$o", OUTSIDE), ("$f", "a: 1"), ("$G/a.yml", ""), ("$v", "metadata: {}"), (marker_file, marker)]
    {
        write(expand(path).as_ref(), text).expect("laying out the folder");
    }
    std::os::unix::fs::symlink(expand("$O"), expand("$L")).expect("making a link");

    let variables = [("SOPS_AGE_KEY_FILE".into(), key.clone())].into();
    let invocation = Invocation::new(tool, arguments.to_vec(), folder.into(), variables, stdin.to_owned().into());
    let (result, printed) = answer(&invocation, expand("$W").as_ref());
    let said = format!("{printed}{}", result.as_ref().err().map(ToString::to_string).unwrap_or_default());
    assert!(!said.contains(OUTSIDE) || text.contains(OUTSIDE), "{said}");
    let count = |path| fs::read_dir(expand(path)).expect("listing a folder").count();
    assert_eq!((count("$T"), count("$O")), (2, 1));
    assert_eq!(fs::read_to_string(expand("$o")).expect("the file outside"), OUTSIDE);
    result.is_ok()
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, text)
}

fn answer(invocation: &Invocation, work: &Path) -> (Result<()>, String) {
    let functions = Tool::ALL.map(|tool| Function::template(Echo(tool)));
    let embedded: Arc<dyn Directory> = Arc::new(LocalDirectory::new(functions, Default::default()));
    let directory = embedded.clone();
    let bridge = Bridge::new(Box::new(move |_| directory.clone()), embedded, Trust::Shared);
    let bridge = bridge.within(work).expect("the work folder");
    let printed = Arc::new(Mutex::new(Vec::new()));
    let sink = printed.clone();
    let output = Output::new(move |_, bytes| sink.lock().expect("no panic").write_all(&bytes));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let result = runtime.block_on(bridge.run(invocation, &output));
    let printed = String::from_utf8_lossy(&printed.lock().expect("no panic")).into_owned();
    (result, printed)
}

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
