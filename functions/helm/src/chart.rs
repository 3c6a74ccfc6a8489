//! What a chart's files tell before it is rendered.

use std::io::Read;

use memchr::memmem;
use pkgfn_archive::{Member, read_tar};
use pkgfn_inputs::{files_under, is_within};
use pkgfn_sdk::tree::{Content, Entry, clean_path};
use pkgfn_sdk::{Bytes, Error, Result, ResultExt, Tree, ValuesFile};
use pkgfn_wire::TreeExt;
use sha2::{Digest, Sha256};

use crate::purity::Purity;

/// helm 4 unpacks no more of one chart.
const MOST_UNPACKED_BYTES: u64 = 100 << 20;
const MOST_NESTED_ARCHIVES: usize = 20;
/// Only so much of a file is searched.
const SEARCHED_BYTES: u64 = 16 << 20;
const RELEASE_WORDS: [&str; 3] = ["IsUpgrade", "IsInstall", "APIVersions"];

/// The flags say what the chart or its values mention, and so may use.
#[derive(Default)]
pub struct Chart {
    /// Of the files' paths and content, and so the same for a chart that is packed again.
    pub digest: Sha256,
    pub looks_up: bool,
    pub asks_for_upgrade: bool,
    pub asks_for_apis: bool,
    /// The first template, and its line, that mentions `lookup`; and the same for the other two.
    pub lookup_place: Option<(String, u32)>,
    pub release_place: Option<(String, u32)>,
    /// The files in `crds/`, its dependencies' too.
    pub crds: Vec<Bytes>,
    pub purity: Purity,
    unpacked: u64,
}

impl Chart {
    pub fn read(tree: &Tree, path: &str, values: &[ValuesFile]) -> Result<Self> {
        let mut chart = Self::default();
        // Values can be templates too.
        values.iter().for_each(|file| chart.search(&file.data));
        values.iter().for_each(|file| chart.purity.add_values(file.data.clone()));
        if let Some(Entry::File { content, .. }) = tree.get(path) {
            return chart
                .add_archive("", content.reader(), values, 0)
                .with_context(|| format!("`{path}`"))
                .map(|()| chart);
        }
        for (name, content) in files(tree, path)? {
            // These say where a chart came from.
            if !name.split('/').any(|part| part == ".git" || part == ".imgpkg") {
                chart
                    .add(&name, &mut std::io::BufReader::new(content.reader()), values, 0)
                    .with_context(|| format!("`{name}`"))?;
            }
        }
        Ok(chart)
    }

    fn add(&mut self, name: &str, content: &mut dyn Read, values: &[ValuesFile], depth: usize) -> Result<()> {
        let parts: Vec<_> = name.split('/').collect();
        // The path from the root of the innermost chart.
        let mut own = &parts[..];
        while let ["charts", _, rest @ ..] = own
            && !rest.is_empty()
        {
            own = rest;
        }
        if matches!(own, ["charts", file] if file.ends_with(".tgz") && !file.starts_with(['_', '.'])) {
            return self.add_archive(&format!("{}/", name.trim_end_matches(".tgz")), content, values, depth + 1);
        }
        let mut start = Vec::new();
        (&mut *content).take(SEARCHED_BYTES).read_to_end(&mut start)?;
        // A values file among the chart's own counts as values, of which some are secret.
        if values.iter().all(|file| file.data != start) {
            self.digest.update(format!("{name}\0{}\0", start.len()));
            self.digest.update(&start);
        }
        if !name.ends_with(".md") {
            self.search(&start);
        }
        if matches!(own, ["templates", _, ..]) {
            let place = |word: &str| {
                let lines = memchr::memchr_iter(b'\n', &start[..memmem::find(&start, word.as_bytes())?]).count();
                Some((name.to_owned(), lines as u32 + 1))
            };
            self.lookup_place = self.lookup_place.take().or_else(|| place("lookup "));
            self.release_place = self.release_place.take().or_else(|| RELEASE_WORDS.into_iter().find_map(place));
        }
        let start = Bytes::from(start);
        match start.len() as u64 == SEARCHED_BYTES {
            true => self.purity.doubt(),
            false => self.purity.add_file(own, start.clone()),
        }
        if matches!(own, ["crds", _, ..]) {
            self.crds.push(start);
        }
        Ok(())
    }

    fn add_archive(&mut self, folder: &str, content: impl Read, values: &[ValuesFile], depth: usize) -> Result<()> {
        if depth > MOST_NESTED_ARCHIVES {
            return Err(Error::new("its archives are nested too deeply"));
        }
        read_tar(content, |name, member| {
            let Member::File { content, .. } = member else { return Ok(()) };
            let mut data = Vec::new();
            let room = MOST_UNPACKED_BYTES.saturating_sub(self.unpacked);
            self.unpacked += content.take(room + 1).read_to_end(&mut data)? as u64;
            if self.unpacked > MOST_UNPACKED_BYTES {
                return Err(Error::new("the chart unpacks to more than 100 MiB"));
            }
            self.add(&format!("{folder}{}", path_in_chart(name)?), &mut &data[..], values, depth)
        })
    }

    fn search(&mut self, text: &[u8]) {
        let has = |word: &str| memmem::find(text, word.as_bytes()).is_some();
        self.looks_up |= has("lookup");
        self.asks_for_upgrade |= has("IsUpgrade") || has("IsInstall");
        self.asks_for_apis |= has("APIVersions");
    }
}

/// Where helm puts a member of an archive. The first part of its name stands for the chart, even if that is `.`.
fn path_in_chart(member: &str) -> Result<String> {
    let separator = if member.contains('\\') { '\\' } else { '/' };
    clean_path(&member.split_once(separator).map_or(member, |(_, below)| below).replace(separator, "/"))
}

/// The files of a folder, by their paths there. Whether a broken link matters is for helm to say.
pub fn files<'a>(tree: &'a Tree, folder: &str) -> Result<Vec<(String, &'a Content)>> {
    let files = files_under(tree, folder, |name, target| tree.get(target).is_none() || is_within(name, target))?;
    let relative = |name: String| name[folder.len()..].trim_start_matches('/').to_owned();
    Ok(files.into_iter().map(|(name, content)| (relative(name), content)).collect())
}

/// The part of a tree that helm can read for the chart at a clean path. Only a link leads out of a chart.
pub fn reach(tree: Tree, path: &str) -> Result<Tree> {
    if path.is_empty() || tree.below(path).any(|(_, entry)| matches!(entry, Entry::Link(_))) {
        return Ok(tree);
    }
    let mut part = Tree::default();
    let mut entries = tree.get(path).map(|entry| (path, entry)).into_iter().chain(tree.below(path));
    entries.try_for_each(|(path, entry)| part.insert(path, entry.clone()))?;
    Ok(part)
}
