//! Puts a chart's `file://` dependencies in its `charts/` folder, as `helm dependency build` would.

use pkgfn_inputs::{files_under, is_within};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Error, Result, ResultExt, Tree};
use pkgfn_wire::TreeExt;
use pkgfn_yaml::json::{items, parse_all};
use serde_json::Value;

use crate::chart;

/// Charts that share a dependency each get a copy, and copies of copies multiply.
const MOST_COPIED_BYTES: u64 = 256 << 20;
/// What a file costs beside its content.
const ENTRY_BYTES: u64 = 4096;

/// Adds those that the chart in `folder` has no copy of.
pub fn add(tree: &mut Tree, folder: &str) -> Result<()> {
    Copier { fetched: tree.clone(), tree, bytes: 0 }.complete(&[folder], folder)
}

struct Copier<'a> {
    fetched: Tree,
    tree: &'a mut Tree,
    bytes: u64,
}

impl Copier<'_> {
    /// `way` has the fetched folders of the charts that led here, and last that of the one which is now at `place`.
    fn complete(&mut self, way: &[&str], place: &str) -> Result<()> {
        let folder = way[way.len() - 1];
        let lists = ["Chart.yaml", "requirements.yaml"].map(|file| self.manifest(&format!("{folder}/{file}")));
        let mut done = Vec::new();
        for dependency in lists.iter().flat_map(|list| items(&list["dependencies"])) {
            let path = dependency["repository"].as_str().and_then(|url| url.strip_prefix("file://"));
            let (Some(name), Some(path)) = (dependency["name"].as_str(), path) else { continue };
            // One chart can be listed under several aliases.
            if !done.contains(&(name, path)) && !self.has_copy(folder, name)? {
                let copy = self.tree.resolve(&format!("{place}/charts"))? + &format!("/local-{}", done.len());
                self.copy(way, name, path, &copy).with_context(|| format!("the dependency `{name}`"))?;
                done.push((name, path));
            }
        }
        Ok(())
    }

    fn copy(&mut self, way: &[&str], name: &str, path: &str, place: &str) -> Result<()> {
        if path.starts_with('/') {
            return Err(Error::new(format!("`{path}` is not among the fetched files")).help("use a relative path"));
        }
        let help = "fetch the folder that holds both charts, and name this one in the step's `path`";
        let found = self.fetched.find(&format!("{}/{path}", way[way.len() - 1]));
        let (source, _) = found.map_err(|error| error.help(help))?;
        if way.iter().any(|folder| *folder == source) {
            return Err(Error::new("it depends on itself"));
        }
        if self.manifest(&format!("{source}/Chart.yaml"))["name"] != name {
            return Err(Error::new(format!("`{source}` has no Chart.yaml with that name")));
        }
        // helm sees only the copy, so it could not report a link that is missing from it.
        files_under(&self.fetched, &source, |name, target| {
            is_within(name, target) && self.fetched.get(target).is_some()
        })?;
        for (file, content) in chart::files(&self.fetched, &source)? {
            // An example or a test chart can be inside the chart that it depends on.
            let whole = format!("{source}/{file}");
            if is_within(way[0], &source) && is_within(whole.trim_start_matches('/'), way[0]) {
                continue;
            }
            self.bytes += content.len() + ENTRY_BYTES;
            if self.bytes > MOST_COPIED_BYTES {
                return Err(Error::new("the copies of the chart's dependencies are over 256 MiB"));
            }
            self.tree.insert(&format!("{place}/{file}"), Entry::File { content: content.clone(), mode: 0o644 })?;
        }
        self.complete(&[way, &[source.as_str()]].concat(), place)
    }

    /// Whether `charts/` has the chart, as a folder of any name or as the archive that helm makes of it.
    fn has_copy(&self, folder: &str, name: &str) -> Result<bool> {
        let charts = self.fetched.resolve(&format!("{folder}/charts"))?;
        let mut entries = self.fetched.below(&charts).map(|(path, _)| path[charts.len()..].trim_start_matches('/'));
        Ok(entries.any(|entry| match entry.strip_suffix(".tgz") {
            _ if entry.contains('/') => false,
            Some(stem) => stem.strip_prefix(name).is_some_and(|rest| {
                let version = rest.strip_prefix('-').map(|version| version.trim_start_matches('v'));
                rest.is_empty() || version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
            }),
            None => self.manifest(&format!("{charts}/{entry}/Chart.yaml"))["name"] == name,
        }))
    }

    /// Null where it is missing or damaged, which helm reports.
    fn manifest(&self, path: &str) -> Value {
        // The error for a missing file would search all paths for a misspelling.
        let resolved = clean_path(path).and_then(|path| self.fetched.resolve(&path)).ok();
        let text =
            resolved.filter(|path| self.fetched.get(path).is_some()).and_then(|path| self.fetched.read(&path).ok());
        let documents = text.and_then(|text| parse_all(&text).ok());
        documents.into_iter().flatten().next().unwrap_or_default()
    }
}
