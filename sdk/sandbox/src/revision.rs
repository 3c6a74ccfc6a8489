//! Tells when a program or a file has been replaced, for [`Render::revision`](pkgfn_sdk::Render::revision).

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::program;

/// Links can make a folder endless.
const MOST_FILES: usize = 10_000;

/// Text that changes when one of these programs on `PATH` does.
pub fn of_programs(names: &[&str]) -> String {
    of_files(names.iter().filter_map(|name| program::find(name).ok()).collect())
}

/// Text that changes when one of these files does, or anything in one of these folders.
pub fn of_files(mut paths: Vec<PathBuf>) -> String {
    let mut stamps = Vec::new();
    while let Some(path) = paths.pop() {
        if stamps.len() == MOST_FILES {
            // What was not looked at may have changed.
            return format!("{:?}", std::time::Instant::now());
        }
        let Ok(file) = fs::metadata(&path) else { continue };
        stamps.push((file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
        if file.is_dir() {
            paths.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    format!("{stamps:?}")
}
