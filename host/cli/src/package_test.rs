//! `pkgfn test`: runs a package's test cases.
//!
//! Each [`case`] is a file. Cases with the same manifests share them, and one fetch. A [`trial`] renders one case, and
//! holds the result against its [`objects`] and its [`snapshot`], in which [`mask`] has hidden what is secret.

mod case;
mod mask;
mod objects;
mod snapshot;
mod trial;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use case::Case;
use clap::Args;
use console::style;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use pkgfn_runner::is_odd_space;
use pkgfn_sdk::{Error, Result};
use tokio::sync::{OnceCell, Semaphore};
use trial::{Fetched, Passed};
use walkdir::{DirEntry, WalkDir};

use crate::arguments::{PackageArguments, ServerArguments};
use crate::report::printable;
use crate::terminal::{self, Terminal};
use crate::{diagnosis, inputs};

#[derive(Args)]
pub struct PackageTestArguments {
    /// A folder with cases, which are files named NAME.test.yml, or one such file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// The package's manifests [default: the package.yml in a case's folder, or the nearest above it]
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Use this folder in place of the fetch stage
    #[arg(long, value_name = "DIR")]
    from_dir: Option<PathBuf>,
    /// Write each snapshot that is missing or differs
    #[arg(long)]
    update: bool,
    /// Run only the cases that have this in their path
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// How many cases run at once [default: the number of CPUs]
    #[arg(short, long, value_name = "COUNT")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    servers: ServerArguments,
}

pub async fn test(arguments: &PackageTestArguments) -> Result<()> {
    let cases = read_cases(arguments)?;
    let mut sites = Vec::<(&case::Setting, PackageArguments)>::new();
    for Case { setting, .. } in &cases {
        if sites.iter().all(|(known, _)| *known != setting) {
            let (from_dir, servers) = (arguments.from_dir.clone(), arguments.servers.clone());
            sites.push((setting, PackageArguments { from_dir, servers, ..setting.arguments() }));
        }
    }
    let fetched: Vec<OnceCell<Result<Fetched<'_>>>> = sites.iter().map(|_| OnceCell::new()).collect();
    let jobs = arguments.jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let slots = Semaphore::new(jobs.min(cases.len()));
    let runs = cases.iter().map(|case| {
        let site = sites.iter().position(|(setting, _)| **setting == case.setting).unwrap_or_default();
        let (package, fetched, slots) = (&sites[site].1, &fetched[site], &slots);
        async move {
            let _slot = slots.acquire().await?;
            let fetched = fetched.get_or_init(|| Fetched::new(package)).await;
            trial::run(case, fetched.as_ref().map_err(Error::clone)?, arguments.update).await
        }
    });

    let mut results = runs.collect::<FuturesOrdered<_>>().zip(futures::stream::iter(&cases));
    let (mut failed, mut updated) = (0, 0);
    while let Some((result, case)) = results.next().await {
        let (label, detail) = match result {
            Ok(Passed { has_written, notes }) => {
                updated += usize::from(has_written);
                (style("ok  ").green(), notes.join("\n"))
            }
            Err(error) => {
                failed += 1;
                (style("FAIL").red(), reveal(&error.to_string()))
            }
        };
        let detail: String = printable(&detail).lines().map(indented).collect();
        terminal::print(format!("{label} {}\n{detail}", printable(&case.name)).as_bytes())?;
    }
    let updated = if updated > 0 { format!(", {updated} updated") } else { String::new() };
    terminal::print(format!("\n{} passed, {failed} failed{updated}\n", cases.len() - failed).as_bytes())?;
    if failed > 0 { Err(Error::new(format!("{failed} of {} cases failed", cases.len()))) } else { Ok(()) }
}

/// Reads every case before any runs, and reports all that is wrong with them.
fn read_cases(arguments: &PackageTestArguments) -> Result<Vec<Case>> {
    let (path, only) = (&arguments.path, arguments.only.as_deref().unwrap_or_default());
    if !path.exists() {
        return Err(Error::new(format!("there is no folder {}", path.display())));
    }
    let (files, others): (Vec<_>, Vec<_>) =
        inputs::files_under(path)?.into_iter().chain(with_other_ending(path)).partition(|it| case::stem(it).is_some());
    // Elsewhere, `expect` may belong to something else, such as a function's cases.
    let is_near_cases = |other: &&PathBuf| {
        let has_test_in_path = other.strip_prefix(path).is_ok_and(|rest| rest.to_string_lossy().contains("test"));
        files.is_empty() || has_test_in_path || files.iter().any(|case| case.parent() == other.parent())
    };
    let mut errors: Vec<_> = others.iter().filter(is_near_cases).filter_map(|file| misnamed(file)).collect();
    for (at, file) in files.iter().enumerate() {
        if let Some(twin) = files[..at].iter().find(|twin| case::stem(twin) == case::stem(file)) {
            let error = Error::new(format!("this case and {} would share a snapshot", twin.display()));
            errors.push(error.at(file.display(), 0).help("rename one of them"));
        }
    }
    let mut cases = Vec::new();
    for file in files.iter().filter(|file| file.to_string_lossy().contains(only)) {
        Case::read(file, &arguments.files).map_or_else(|error| errors.push(error), |case| cases.push(case));
    }
    let terminal = Terminal::local();
    Error::check(errors).map_err(|error| diagnosis::of(&error, &terminal, &files).quoted)?;
    if cases.is_empty() {
        let which = if files.is_empty() {
            "there are no test cases".into()
        } else {
            format!("no case has `{only}` in its path")
        };
        return Err(Error::new(format!("{which} in {}", path.display())).help("a case is a file named NAME.test.yml"));
    }
    let is_snapshot = |file: &&PathBuf| only.is_empty() && file.to_string_lossy().ends_with(case::SNAPSHOT);
    for unused in
        others.iter().filter(is_snapshot).filter(|file| cases.iter().all(|case| case.snapshot.as_ref() != Some(file)))
    {
        terminal.note(&format!("warning: no case has `snapshot: true` for {}", unused.display()));
    }
    Ok(cases)
}

/// Files such as `a.test`, `a.test.YML` and Notepad's `a.test.yml.txt`. A backup's ending is taken as meant.
fn with_other_ending(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_shown = |item: &DirEntry| item.depth() == 0 || !item.file_name().as_encoded_bytes().starts_with(b".");
    let is_like_a_case = |file: &PathBuf| {
        let name = file.to_string_lossy().to_lowercase();
        let name = name.trim_end_matches(".txt");
        let is_listed = file.extension().is_some_and(|end| end == "yml" || end == "yaml" || end == "json");
        !is_listed && file.is_file() && (name.ends_with(".test") || case::stem(Path::new(name)).is_some())
    };
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    walk.filter_entry(is_shown).flatten().map(DirEntry::into_path).filter(is_like_a_case)
}

/// A case under another name would never run.
fn misnamed(file: &Path) -> Option<Error> {
    let content = inputs::read(file).ok()?;
    let is_case = pkgfn_yaml::json::parse_all(&content).ok()?.iter().any(|it| it.get("expect").is_some());
    let error = Error::new("this file has `expect`, and is not named as a case").at(file.display(), 0);
    is_case.then(|| error.help("name it NAME.test.yml, or move it out of this folder"))
}

/// Spells out the letters that make two texts differ though they look the same.
fn reveal(text: &str) -> String {
    let is_combining =
        |letter| matches!(letter, '\u{300}'..='\u{36F}' | '\u{1160}'..='\u{11FF}' | '\u{3099}' | '\u{309A}');
    let spell = |letter: char| match is_combining(letter) || is_odd_space(letter) {
        true => format!("<U+{:04X}>", u32::from(letter)),
        false => letter.into(),
    };
    let note = "\nnote: a combining mark, shown as <U+…>, looks like a composed letter, but a cluster gets other bytes";
    text.chars().map(spell).chain(text.contains(is_combining).then(|| note.into())).collect()
}

fn indented(line: &str) -> String {
    let text = match line.chars().next() {
        Some('+') => style(line).green(),
        Some('-') => style(line).red(),
        _ => style(line),
    };
    format!("     {text}\n")
}
