//! Gathers a step's files in the order, and under the names, that ytt gives them under kapp-controller.

use pkgfn_sdk::tree::{Content, Entry, clean_path};
use pkgfn_sdk::{Error, Result, ResultExt, TemplateRequest, Tree};
use pkgfn_ytt_engine::{File, Goal, Job, Limits};

use crate::options::{Inspect, Options};

const STDIN: &str = "-";

pub fn job(request: &TemplateRequest<Options>, limits: Limits) -> Result<Job> {
    let options = &request.options;
    let mut inputs = Inputs { files: Vec::new(), room: limits.memory as u64 };
    let default = [if request.yaml.is_some() { STDIN } else { "." }.to_owned()];
    for path in if options.paths.is_empty() { &default[..] } else { &options.paths } {
        match path.as_str() {
            STDIN => inputs.add("stdin.yml", &request.stdin()?.clone().into(), true),
            _ => inputs.add_path(&request.tree, path, |_| false),
        }
        .context("option `paths`")?;
    }
    if let Some(inline) = &options.inline {
        let tree = inline.tree(&request.context).context("option `inline`")?;
        let has_secrets = inline.paths_from.iter().any(|source| source.secret_ref.is_some());
        // A Secret's key can replace a file of `paths`.
        let is_as_written = |path: &str| {
            inline.paths.get(path).is_some_and(|text| tree.read(path).is_ok_and(|content| content == text.as_bytes()))
        };
        inputs.add_path(&tree, ".", |path| has_secrets && !is_as_written(path))?;
    }

    let values = request.all_values(&options.values_from)?;
    for file in &mut inputs.files {
        file.confidential |= values.iter().any(|values| values.data == file.content);
    }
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
            None => Goal::Documents,
            Some(Inspect::Values) => Goal::Values,
            Some(Inspect::Schema) => Goal::OpenApi,
        },
        cancel: Some(request.context.cancellation.flag()),
    })
}

struct Inputs {
    files: Vec<File>,
    /// How many more bytes may be read.
    room: u64,
}

impl Inputs {
    /// Adds a file under its own name, or a folder's files by their paths within it.
    fn add_path(&mut self, tree: &Tree, path: &str, confidential: impl Fn(&str) -> bool) -> Result<()> {
        let (resolved, entry) = tree.find(path)?;
        if let Entry::File { content, .. } = entry {
            return self.add(clean_path(path)?.rsplit('/').next().unwrap_or_default(), content, confidential(path));
        }
        for (full, entry) in tree.below(&resolved) {
            let entry = if matches!(entry, Entry::Link(_)) { tree.get(&tree.resolve(full)?) } else { Some(entry) };
            if let Some(Entry::File { content, .. }) = entry {
                self.add(full[resolved.len()..].trim_start_matches('/'), content, confidential(full))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, content: &Content, confidential: bool) -> Result<()> {
        // An empty file takes memory too, and a path can be given any number of times.
        let cost = content.len() + 4 * (name.len() + size_of::<File>()) as u64;
        self.room = self.room.checked_sub(cost).ok_or_else(|| {
            Error::new(format!("with `{name}`, the input files exceed the memory limit"))
                .help("list only the folders with templates in `paths`, or raise the limit")
        })?;
        self.files.push(File { confidential, ..File::new(name, content.bytes()?) });
        Ok(())
    }
}
