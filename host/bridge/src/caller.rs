//! Who has run a tool's name: kapp-controller, kctrl, or a person at a shell.
//!
//! Only the environment says that it is kapp-controller, and a tenant sets none of that. kctrl sets no variable, but
//! most of its commands name one of its temporary folders, and the others have fixed words.

use std::path::Path;
use std::{env, fs};

use pkgfn_planner::images::LOCK_FILE;
use pkgfn_sandbox::program::NESTED_VARIABLE;
use pkgfn_sdk::Bytes;
use pkgfn_yaml::json::items;
use serde_json::Value;

use crate::real_tool::PARENT_VARIABLE;
use crate::request::Request;
use crate::request::folders::{self, INLINE, VALUES};
use crate::request::invocation::{Invocation, KUBECONFIG, Tool, is_under_kapp_controller};
use crate::request::template::TemplateRequest;
use crate::resolve::relay;

/// Whose command this process has been given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// kapp-controller's, kctrl's or a function's, or one that is just like theirs. The bridge answers it or refuses it.
    Pipeline,
    /// A person's, or a step of kctrl's that reads only stdin. [`is_from_a_step`] tells which needs the bridge.
    Piped,
    /// A person's, or kctrl's outside its steps. The bridge can answer it where the real tool is missing.
    Either,
    /// A person's.
    Person,
}

impl Caller {
    /// Reads the environment, the arguments and vendir's Config, and never stdin.
    pub fn of_process(tool: Tool) -> Self {
        let is_set = |name| env::var_os(name).is_some();
        let has_host = || env::var_os("PKGFN_HOST").is_some_and(|address| !address.is_empty());
        if is_under_kapp_controller() || has_host() || is_set(NESTED_VARIABLE) || is_set(PARENT_VARIABLE) {
            return Self::Pipeline;
        }
        let arguments: Vec<_> = env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
        let works_in_reconcile = matches!(tool, Tool::Vendir | Tool::Cue)
            && env::current_dir().is_ok_and(|folder| folders::reconcile_folder(&folder).is_some());
        let words: Vec<_> = arguments.iter().map(String::as_str).collect();
        if works_in_reconcile || words.iter().any(|word| is_temporary(word)) || has_kctrls_words(tool, &words) {
            return Self::Pipeline;
        }
        let variables = env::var(KUBECONFIG).ok().filter(|text| !text.is_empty()).map(|text| (KUBECONFIG.into(), text));
        let invocation =
            Invocation::new(tool, arguments, Default::default(), variables.into_iter().collect(), Bytes::new());
        match Request::parse(&invocation) {
            // It has `--yes`, and its kubeconfig in a variable, so it is a program's.
            Ok(Request::Deploy(_)) => Self::Pipeline,
            Ok(Request::Template(TemplateRequest::Ytt { files, .. }))
                if files.paths == ["-"] && files.values.iter().all(|path| *path == "-") =>
            {
                Self::Piped
            }
            Ok(Request::Template(TemplateRequest::Kbld { paths, .. })) if paths == ["-"] => Self::Piped,
            // kbld also takes URLs.
            Ok(Request::Template(TemplateRequest::Kbld { paths, .. }))
                if !paths.iter().any(|it| it.contains("://")) =>
            {
                Self::Either
            }
            // vendir reads each of several files, and the bridge only the last.
            Ok(Request::Fetch(request)) if invocation.arguments.iter().filter(|it| is_file_flag(it)).count() < 2 => {
                if request.file == "-" || is_like_a_steps(request.file) {
                    Self::Pipeline
                } else {
                    Self::Either
                }
            }
            _ => Self::Person,
        }
    }
}

/// Whether stdin starts with what only a step of the bridge prints, and a real tool would refuse or lose.
pub fn is_from_a_step(stdin: &Bytes) -> bool {
    stdin.starts_with(relay::START) || !pkgfn_wire::notes::split(stdin).0.is_empty()
}

/// Whether a vendir Config has only what an App's fetch step could have. vendir has more, such as `manual` and `lazy`.
fn is_like_a_steps(file: &str) -> bool {
    const CONTENT: &str = "path git http image imgpkgBundle helmChart githubRelease inline \
                           includePaths excludePaths legalPaths newRootPath";
    let has_only = |map: &Value, keys: &str| {
        map.as_object().is_some_and(|map| map.keys().all(|key| keys.split(' ').any(|known| known == key)))
    };
    let fits = |directory: &Value| {
        has_only(directory, "path contents") && items(&directory["contents"]).all(|content| has_only(content, CONTENT))
    };
    // A pipe can be read only once.
    let text = Path::new(file).is_file().then(|| fs::read(file).ok()).flatten();
    let documents = text.and_then(|text| pkgfn_yaml::json::parse_all(&text).ok());
    documents.is_some_and(|all| all.iter().flat_map(|config| items(&config["directories"])).all(fits))
}

fn is_file_flag(argument: &str) -> bool {
    matches!(argument.split('=').next(), Some("-f" | "--file"))
}

fn is_temporary(argument: &str) -> bool {
    let path = Path::new(argument);
    let is_made_for_step = |folder: &Path| folders::is_named(folder, INLINE) || folders::is_named(folder, VALUES);
    path.is_absolute() && (folders::reconcile_folder(path).is_some() || path.ancestors().any(is_made_for_step))
}

fn has_kctrls_words(tool: Tool, words: &[&str]) -> bool {
    let is_lock = |word: &str| word.strip_prefix("--imgpkg-lock-output=") == Some(LOCK_FILE);
    match (tool, words) {
        (Tool::Ytt, ["--data-values-schema-inspect", "--output=openapi-v3", files @ ..]) => {
            files.chunks(2).all(|pair| matches!(pair, ["-f", path] if !path.contains('=') && !path.contains("://")))
        }
        (Tool::Kbld, ["-f", "-", "--build=false"]) => true,
        (Tool::Kbld, ["-f", "-", lock] | ["-f", "-", "--build=false", lock]) => is_lock(lock),
        (Tool::Kbld, ["-f", "packages", "--imgpkg-lock-output", lock]) => *lock == LOCK_FILE,
        (Tool::Kapp, [verb, first, .., "--kubeconfig=/dev/null", "--yes"]) => {
            let starts = [("deploy", "--app-metadata-file-output"), ("delete", "--prev-app"), ("inspect", "--filter")];
            starts.contains(&(*verb, *first)) && env::var_os(KUBECONFIG).is_some()
        }
        _ => false,
    }
}
