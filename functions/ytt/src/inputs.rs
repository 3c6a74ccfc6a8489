//! Gathers a step's files in the order, and under the names, that ytt gives them under kapp-controller.

use pkgfn_inputs::{all_values, files_under, is_within};
use pkgfn_sdk::tree::{Content, Entry, clean_path};
use pkgfn_sdk::{Error, Result, ResultExt, TemplateRequest, Tree};
use pkgfn_wire::TreeExt;
use pkgfn_ytt_engine::{File, Job, Limits, OutputKind};

use crate::options::{Inspect, Options};

const STDIN: &str = "-";

pub fn job(request: TemplateRequest<Options>, limits: Limits) -> Result<Job> {
    let options = &request.options;
    let mut inputs = Inputs { files: Vec::new(), room: limits.memory as u64 };
    let default = [if request.yaml.is_some() { STDIN } else { "." }.to_owned()];
    let paths = if options.paths.is_empty() { &default[..] } else { &options.paths };
    let folders: Vec<_> = paths.iter().filter_map(|path| request.tree.resolve(&clean_path(path).ok()?).ok()).collect();
    let reach = OutputScope { folders: &folders, marks: &options.file_marks };
    for path in paths {
        match path.as_str() {
            STDIN => inputs.add("stdin.yml", &pkgfn_inputs::stdin(&request)?.clone().into()),
            _ => inputs.add_path(&request.tree, path, &reach),
        }
        .context("option `paths`")?;
    }
    if let Some(inline) = &options.inline {
        inputs.add_path(&inline.tree(&request.context).context("option `inline`")?, ".", &reach)?;
    }

    let values = all_values(&request, &options.values_from)?;
    Ok(Job {
        files: inputs.files,
        values: values.into_iter().map(|file| File::new(file.name, file.data)).collect(),
        options: pkgfn_ytt_engine::Options {
            ignore_unknown_comments: options.ignore_unknown_comments,
            implicit_map_key_overrides: options.implicit_map_key_overrides,
            strict: options.strict,
            skip_validation: options.dangerous_data_values_disable_validation,
            file_marks: options.file_marks.clone(),
            limits,
        },
        goal: match options.inspect {
            None => OutputKind::Documents,
            Some(Inspect::Values) => OutputKind::Values,
            Some(Inspect::Schema) => OutputKind::OpenApi,
        },
        cancel: Some(request.context.cancellation.flag()),
    })
}

/// Which of the fetched files a step outputs without any link.
struct OutputScope<'a> {
    folders: &'a [String],
    marks: &'a [String],
}

impl OutputScope<'_> {
    /// Whether a folder is output under its real name, so that a link to it would repeat its documents.
    fn outputs(&self, target: &str) -> bool {
        let mut names = self.folders.iter().filter(|it| is_within(target, it)).map(|it| name_in(target, it));
        names.any(|name| !is_library(name) && !self.excludes(name))
    }

    /// Whether a mark such as `docs/**/*:exclude=true` leaves out all that is at a name.
    fn excludes(&self, name: &str) -> bool {
        let mut globs = self.marks.iter().filter_map(|mark| mark.strip_suffix(":exclude=true"));
        globs.any(|glob| match glob.strip_suffix("/**/*").or(glob.strip_suffix("/*")) {
            Some(folder) => is_within(name, folder),
            None => glob == name,
        })
    }
}

fn name_in<'a>(path: &'a str, folder: &str) -> &'a str {
    path[folder.len()..].trim_start_matches('/')
}

fn is_library(name: &str) -> bool {
    name.split('/').any(|part| part == "_ytt_lib")
}

struct Inputs {
    files: Vec<File>,
    /// How many more bytes the list may take.
    room: u64,
}

impl Inputs {
    /// Adds a file under its own name, or a folder's files by their paths within it.
    fn add_path(&mut self, tree: &Tree, path: &str, reach: &OutputScope<'_>) -> Result<()> {
        let (folder, entry) = tree.find(path)?;
        if let Entry::File { content, .. } = entry {
            return self.add(clean_path(path)?.rsplit('/').next().unwrap_or_default(), content);
        }
        let passes_over = |link: &str, target: &str| match (name_in(link, &folder), tree.get(target)) {
            (name, None) => reach.excludes(name),
            (name, Some(_)) => (!is_library(name) || is_within(link, target)) && reach.outputs(target),
        };
        let files = files_under(tree, &folder, passes_over)?;
        files.into_iter().try_for_each(|(path, content)| self.add(name_in(&path, &folder), content))
    }

    fn add(&mut self, name: &str, content: &Content) -> Result<()> {
        // A file that is never read takes memory too, and a path can be given any number of times.
        let cost = 4 * (name.len() + size_of::<File>() + size_of::<Content>()) as u64;
        self.room = self.room.checked_sub(cost).ok_or_else(|| {
            Error::new(format!("with `{name}`, the input files exceed the memory limit"))
                .help("list only the folders with templates in `paths`, or raise the limit")
        })?;
        let (size, content) = (usize::try_from(content.len()).unwrap_or(usize::MAX), content.clone());
        self.files.push(File::deferred(name, size, move || content.bytes().map(Vec::from)));
        Ok(())
    }
}
