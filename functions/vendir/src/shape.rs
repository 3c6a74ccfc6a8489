//! From all that a source has to the tree that the step asks for: filters, then the new root, then a check of links.

use globset::{GlobBuilder, GlobSet};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Error, Result, ResultExt, Tree};

use crate::options::Options;

/// Glob patterns in which `*` stays within a folder and `**` does not.
pub(crate) struct Patterns<'a> {
    field: &'static str,
    texts: &'a [String],
    set: GlobSet,
    used: Vec<bool>,
}

impl<'a> Patterns<'a> {
    pub fn new(field: &'static str, texts: &'a [String]) -> Result<Self> {
        let mut set = GlobSet::builder();
        for text in texts {
            let pattern = clean_path(text).context(field)?;
            let glob = GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build();
            set.add(glob.context(field)?);
        }
        Ok(Self { field, texts, set: set.build().context(field)?, used: vec![false; texts.len()] })
    }

    pub fn matches(&mut self, path: &str) -> bool {
        let matching = if self.texts.is_empty() { Vec::new() } else { self.set.matches(path) };
        matching.iter().for_each(|&index| self.used[index] = true);
        !matching.is_empty()
    }

    /// The patterns that have not matched anything.
    pub fn unused(&self) -> impl Iterator<Item = &'a String> {
        self.texts.iter().zip(&self.used).filter(|(_, used)| !**used).map(|(text, _)| text)
    }
}

pub(crate) struct Shape<'a> {
    include: Patterns<'a>,
    exclude: Patterns<'a>,
    legal: Option<Patterns<'a>>,
    root: String,
    root_field: &'static str,
}

impl<'a> Shape<'a> {
    /// Checks the options, so that a mistake in them costs no download.
    pub fn new(options: &'a Options) -> Result<Self> {
        let (field, root) = match (options.sub_path(), options.new_root_path.as_str()) {
            (sub_path, "") => ("subPath", sub_path),
            ("", new_root) => ("newRootPath", new_root),
            _ => return Err(Error::new("`subPath` and `newRootPath` mean the same; give only one")),
        };
        Ok(Self {
            include: Patterns::new("includePaths", &options.include_paths)?,
            exclude: Patterns::new("excludePaths", &options.exclude_paths)?,
            legal: options.legal_paths.as_deref().map(|texts| Patterns::new("legalPaths", texts)).transpose()?,
            root: clean_path(root).context(field)?,
            root_field: field,
        })
    }

    /// Shapes a tree, and adds to `warnings`. Folders with nothing in them go, as they do in vendir.
    pub fn apply(mut self, source: &Tree, warnings: &mut Vec<String>) -> Result<Tree> {
        let (mut tree, mut any) = (Tree::default(), false);
        for (path, entry) in source.iter().filter(|(_, entry)| !matches!(entry, Entry::Directory)) {
            any = true;
            if self.keeps(path) {
                tree.insert(path, entry.clone())?;
            }
        }
        let mut unmatched = Vec::new();
        for patterns in [&self.include, &self.exclude] {
            unmatched.extend(patterns.unused().map(|text| {
                let folder = clean_path(text).ok().filter(|path| matches!(source.get(path), Some(Entry::Directory)));
                let hint = folder.map(|folder| format!("; for a folder, write `{folder}/**/*`")).unwrap_or_default();
                format!("{}: `{text}` matches no file{hint}", patterns.field)
            }));
        }
        if tree.is_empty() {
            let message = if any { "includePaths and excludePaths leave no files" } else { "the source has no files" };
            return Err(Error::new(message).help(unmatched.join("\n")));
        }
        warnings.append(&mut unmatched);

        if !self.root.is_empty() {
            tree = tree.subtree(&self.root).context(self.root_field)?;
        }
        for (path, entry) in tree.iter() {
            let Entry::Link(target) = entry else { continue };
            let fault = match tree.find(path) {
                Ok(_) if !target.is_empty() => continue,
                _ if tree.resolve(path).is_err() => "which is outside the tree, or is part of a loop",
                Err(_) if source.find(&format!("{}/{path}", self.root)).is_ok() => {
                    "which includePaths or excludePaths leaves out"
                }
                _ => "which does not exist",
            };
            return Err(Error::new(format!("the link `{path}` points to `{target}`, {fault}"))
                .help("keep its target in the tree, or leave the link out with excludePaths"));
        }
        Ok(tree)
    }

    fn keeps(&mut self, path: &str) -> bool {
        // Both are always tried, so that each pattern that matches is noted.
        let (included, excluded) = (self.include.matches(path), self.exclude.matches(path));
        ((included || self.include.texts.is_empty()) && !excluded)
            || self.legal.as_mut().map_or_else(|| is_legal_notice(path), |legal| legal.matches(path))
    }
}

fn is_legal_notice(path: &str) -> bool {
    let stem = [".md", ".txt", ".rst"].iter().find_map(|extension| path.strip_suffix(extension)).unwrap_or(path);
    matches!(stem, "LICENSE" | "LICENCE" | "License" | "Licence" | "COPYRIGHT" | "Copyright" | "NOTICE" | "Notice")
}
