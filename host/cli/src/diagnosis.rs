//! Puts the line at fault, with a caret, into an error on the user's own machine.

use std::path::PathBuf;

use console::measure_text_width;
use pkgfn_runner::{Progress, Source, is_odd_space};
use pkgfn_sdk::Error;
use pkgfn_sdk::proto::Problem;

use crate::inputs;
use crate::report::printable;
use crate::terminal::Terminal;

/// How many characters of a long line stand on each side of the caret's start.
const REACH: usize = 100;
/// Makes a no-break space visible.
const ODD_SPACE: char = '␣';

/// An error, with a bad paste named as its cause.
pub struct Diagnosis {
    /// For programs: files and lines are still fields.
    pub plain: Error,
    /// For people.
    pub quoted: Error,
}

/// `manifests` are the command's own files. No other is opened, whatever name a package's error gives.
pub fn of(error: &Error, terminal: &Terminal, manifests: &[PathBuf]) -> Diagnosis {
    let files: Vec<_> = manifests.iter().filter_map(|path| inputs::files_under(path).ok()).flatten().collect();
    let diagnose = |problem: &Problem| {
        let mut problem = problem.clone();
        let line = terminal.line_of(&problem).unwrap_or_else(|| {
            let file = files.iter().find(|file| inputs::name_of(file) == problem.file)?;
            let source = Source::of_manifests(&problem.file, &inputs::read(file).ok()?)?;
            source.blame_paste(&mut problem);
            source.line(problem.line, terminal.audience())
        });
        let quoted = line.map_or_else(|| problem.clone(), |line| quote(&problem, &line));
        (problem, quoted)
    };
    let (plain, quoted) = error.problems().iter().map(diagnose).unzip();
    Diagnosis { plain: Error::from_problems(plain), quoted: Error::from_problems(quoted) }
}

/// The problem, with its line and a caret in its message.
pub fn quote(problem: &Problem, line: &str) -> Problem {
    let blames_space = problem.message.contains("space (U+");
    let visible = |letter| match letter {
        '\t' => ' ',
        _ if blames_space && is_odd_space(letter) => ODD_SPACE,
        _ => letter,
    };
    let line: String = printable(line).trim_end_matches([' ', '\t']).chars().map(visible).collect();
    let (start, end) = match line.find(ODD_SPACE).filter(|_| blames_space) {
        Some(at) => (at, line.len() - line[at..].trim_start_matches(ODD_SPACE).len()),
        None => culprit(&problem.message, &line),
    };
    let (before, after) = line.split_at(start);
    let before = before.char_indices().nth_back(REACH).map_or(before.into(), |(at, _)| format!("…{}", &before[at..]));
    let after = after.char_indices().nth(REACH).map_or(after.into(), |(at, _)| format!("{}…", &after[..at]));
    let caret = "^".repeat(measure_text_width(&line[start..end]).min(measure_text_width(&after)).max(1));
    let (indent, number) = (" ".repeat(measure_text_width(&before)), format!("{:>3}", problem.line));
    let (Problem { message, file, line, help }, margin) = (problem, " ".repeat(number.len()));
    let message = format!("{message}\n  --> {file}:{line}\n{number} | {before}{after}\n{margin} | {indent}{caret}");
    Problem { message, help: help.clone(), ..Problem::default() }
}

/// A problem has no column. So this is what its message quotes, or else the line's code, or else all of the line.
fn culprit(message: &str, line: &str) -> (usize, usize) {
    let code = line.find("#@ ").map(|at| at + 3);
    // helm quotes between angle brackets, and Starlark names a field by its dot.
    let fields = message.split_whitespace().filter_map(|word| word.strip_prefix('.'));
    let of_helm = message.split(" at <").skip(1).filter_map(|rest| Some(rest.split_once('>')?.0));
    let quoted = message.split('`').skip(1).step_by(2).chain(of_helm).chain(fields);
    let names = quoted.flat_map(|name| [name, name.rsplit('.').next().unwrap_or(name)]).filter(|name| !name.is_empty());
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut places = names.filter_map(|name| {
        let all = line.match_indices(name).map(|(at, _)| (at, at + name.len()));
        let mut words =
            all.filter(|(start, end)| !line[..*start].ends_with(is_letter) && !line[*end..].starts_with(is_letter));
        words.clone().find(|(start, _)| Some(*start) >= code).or(words.next())
    });
    places.next().unwrap_or((code.unwrap_or(line.len() - line.trim_start().len()), line.len()))
}
