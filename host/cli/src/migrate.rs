//! `pkgfn migrate`.

use std::path::{Path, PathBuf};

use clap::Args;
use pkgfn_authoring::Migration;
use pkgfn_sdk::{Error, Result};

use crate::inputs;
use crate::terminal::{self, Terminal};

#[derive(Args)]
pub struct MigrateArguments {
    /// A file or folder of Apps and Packages; `-` is stdin
    #[arg(short, long = "file", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Change the files, and print nothing on stdout
    #[arg(short, long)]
    write: bool,
}

/// Writes and prints nothing unless every file can be migrated.
pub fn migrate(arguments: &MigrateArguments) -> Result<()> {
    if arguments.write && arguments.files.iter().any(|path| path == "-") {
        return Err(Error::new("--write cannot change stdin").help("name a file, or leave out --write"));
    }
    let terminal = Terminal::new();
    let (mut migrations, mut errors) = (Vec::new(), Vec::new());
    for path in &arguments.files {
        for file in inputs::files_under(path)? {
            match migrate_file(&file, file == *path, &terminal) {
                Ok(found) => migrations.extend(found.map(|migration| (file, migration))),
                Err(error) => errors.push(error),
            }
        }
    }
    Error::check(errors)?;

    let mut output = String::new();
    for (file, Migration { text, steps, notes, .. }) in migrations {
        let name = inputs::name_of(&file);
        if !arguments.write {
            append(&mut output, &text);
        } else if steps > 0 {
            pkgfn_authoring::replace_file(&file, text.as_bytes())?;
            terminal.note(&format!("{name}: migrated {steps} {}", if steps == 1 { "step" } else { "steps" }));
        }
        notes.iter().for_each(|note| terminal.note(&format!("{name}: {note}")));
    }
    terminal::print(output.as_bytes())
}

/// A folder may hold anything, such as a Helm chart, so there only the files with Apps or Packages count.
fn migrate_file(file: &Path, is_named: bool, terminal: &Terminal) -> Result<Option<Migration>> {
    let (name, content) = (inputs::name_of(file), inputs::read(file)?);
    if !is_named && let Err(error) = pkgfn_yaml::json::parse_all(&content) {
        let text = String::from_utf8_lossy(&content);
        if text.contains("kappctrl.k14s.io/") || text.contains("data.packaging.carvel.dev/") {
            terminal.note(&format!("{name}: left alone: it is not YAML: {}", error.message));
        }
        return Ok(None);
    }
    let migration = pkgfn_authoring::migrate(Path::new(&name), &content)?;
    Ok((is_named || migration.has_specs).then_some(migration))
}

fn append(output: &mut String, file: &str) {
    if output.is_empty() {
        return output.push_str(file);
    }
    let file = &*encoding_rs::UTF_8.decode(file.as_bytes()).0;
    let newline = if output.ends_with('\n') { "" } else { "\n" };
    output.extend([newline, if file.starts_with("---") { "" } else { "---\n" }, file]);
}
