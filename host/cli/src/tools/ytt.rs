//! ytt's command line. It calls the engine directly, with no runtime, planner or function in between.

mod files;
mod flags;
mod output;
mod values;

use files::Reader;
pub use flags::Flags;
use flags::Format;
use pkgfn_runner::{Progress, Source};
use pkgfn_sdk::proto::Problem;
use pkgfn_sdk::{Bytes, Error, Result};
use pkgfn_ytt_engine::{Command, File, Limits, Options, OutputKind};

use super::streams::{print, warn};
use crate::diagnosis;
use crate::terminal::Terminal;

/// `stdin` is there if it has been read already.
pub fn answer(flags: &Flags, stdin: Option<&Bytes>) -> Result<()> {
    let goal = match (flags.data_values_schema_inspect, flags.output.contains(&Format::OpenapiV3)) {
        (true, true) => OutputKind::OpenApi,
        (true, false) => return Err(Error::new("--data-values-schema-inspect needs --output openapi-v3")),
        (false, true) => return Err(Error::new("--output openapi-v3 needs --data-values-schema-inspect")),
        (false, false) if flags.data_values_inspect => OutputKind::Values,
        (false, false) => OutputKind::Documents,
    };
    let mut reader = Reader::new(flags, stdin);
    let files = flags.file.iter().map(|path| reader.files(path)).collect::<Result<Vec<_>>>()?.concat();
    let folder = output::Folder::of(flags);
    let command = Command {
        files: files.clone(),
        values: values::gather(flags, &mut reader)?,
        options: Options {
            ignore_unknown_comments: flags.ignore_unknown_comments,
            implicit_map_key_overrides: flags.implicit_map_key_overrides,
            strict: flags.strict,
            skip_validation: flags.dangerous_data_values_disable_validation,
            file_marks: flags.file_mark.clone(),
            limits: limits(),
        },
        goal,
        as_json: flags.output.iter().find(|format| **format != Format::OpenapiV3) == Some(&Format::Json),
        by_file: folder.is_some(),
    };
    let (result, printed) = command.run();
    warn(&printed);
    let output = result.map_err(|error| explain(error, &files))?;
    if let Some(folder) = folder {
        return folder.write(&output.files);
    }
    print(&output.text)?;
    if !output.files.is_empty() {
        warn("\nWarning: text templates are not printed. To write them, pass --output-files.\n");
    }
    Ok(())
}

/// ytt has no limits, and the person can interrupt it. These only stop a runaway from taking all memory.
fn limits() -> Limits {
    let gib = |count: usize| count.saturating_mul(1 << 30);
    Limits { steps: u64::MAX / 2, memory: gib(4), string_bytes: gib(1), items: 100_000_000, ..Limits::default() }
}

/// Adds the line at fault, as ytt does.
fn explain(error: pkgfn_ytt_engine::Error, files: &[File]) -> Error {
    let problems = error.problems.into_iter().map(|problem| {
        let help = problem.notes();
        let (file, line) = problem.place.unwrap_or_default();
        let mut problem = Problem { message: problem.message, file, line, help };
        // Several `-f` flags can bring files of one name.
        let named: Vec<_> = files.iter().filter(|file| file.path == problem.file).collect();
        let [file] = named[..] else { return problem };
        let source = file.content().ok().and_then(|content| Source::of_manifests(&file.path, &content));
        let Some(source) = source else { return problem };
        source.blame_paste(&mut problem);
        match source.line(problem.line, Terminal::local().audience()) {
            Some(line) => diagnosis::quote(&problem, &line),
            None => problem,
        }
    });
    Error::from_problems(problems.collect())
}
