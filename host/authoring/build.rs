//! Lists the SDKs' sources, which `pkgfn function init` writes into a new project.

use std::path::{Path, PathBuf};
use std::{env, error::Error, fs, io};

const SOURCES: [&str; 14] = [
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE",
    "proto/Cargo.toml",
    "proto/build.rs",
    "proto/pkgfn",
    "proto/src",
    "sdk/memory",
    "sdk/python/README.md",
    "sdk/python/pyproject.toml",
    "sdk/python/src/pkgfn_sdk",
    "sdk/rust/Cargo.toml",
    "sdk/rust/src",
    "sdk/yaml",
];

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let mut files = Vec::new();
    for source in SOURCES {
        collect(&root, source.into(), &mut files)?;
    }
    files.sort();
    let entries: String =
        files.iter().map(|file| format!("({file:?}, include_bytes!({:?})),\n", root.join(file))).collect();
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("sources.rs"), format!("&[\n{entries}]"))?)
}

fn collect(root: &Path, path: String, files: &mut Vec<String>) -> io::Result<()> {
    let place = root.join(&path);
    if !place.is_dir() {
        // Folders are not watched, since Python writes in them. A new module changes the one that names it.
        println!("cargo::rerun-if-changed={}", place.display());
        files.push(path);
        return Ok(());
    }
    for item in fs::read_dir(&place)? {
        let name = item?.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && name != "__pycache__" && name != "tests" {
            collect(root, format!("{path}/{name}"), files)?;
        }
    }
    Ok(())
}
