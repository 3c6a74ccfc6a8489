//! The tools' own command lines, typed at a shell that has pkgfn's links on PATH.

mod hand_over;
mod ytt;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use pkgfn_fixture::{Folder, run};

use crate::support::pkgfn;

/// A folder with these files, and the links in `bin`.
fn linked(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with_files(files);
    run(&mut pkgfn(&folder, &["link", "bin"]));
    folder
}

/// A shell in the folder, with nothing on PATH but these folders of it.
fn shell(folder: &Folder, path: &[&str], script: &str) -> Command {
    let path: Vec<_> = path.iter().map(|name| folder.join(name).display().to_string()).collect();
    let mut command = Command::new("/bin/bash");
    command.args(["--norc", "-c", script]).current_dir(folder.path()).env_clear().env("PATH", path.join(":"));
    command
}

fn write_script(folder: &Folder, path: &str, body: &str) {
    let path = folder.write(path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
