//! The rules for a returned tree.

use std::collections::BTreeMap;

use pkgfn_sdk::proto::{TreeEntry, tree_entry::Kind};
use pkgfn_sdk::{Error, Result};
use pkgfn_wire::tree::{Entry, Tree, clean_path};

use crate::verdict::require;

/// A whole file, a folder or a link.
#[derive(PartialEq)]
pub struct Node {
    pub kind: Kind,
    pub mode: u32,
    pub data: Vec<u8>,
}

/// Joins entries into a tree, by clean path.
pub fn join(entries: Vec<TreeEntry>) -> Result<BTreeMap<String, Node>> {
    let (mut tree, mut open_file) = (BTreeMap::<String, Node>::new(), None::<String>);
    for entry in entries {
        let (kind, mode) = (entry.kind(), entry.mode);
        require(kind != Kind::Unspecified, "a tree entry has no valid kind")?;
        if kind == Kind::More {
            require(entry.path.is_empty() && mode == 0, "a KIND_MORE entry may set only `data`")?;
            let file = open_file.as_ref().and_then(|path| tree.get_mut(path));
            file.ok_or_else(|| Error::new("a KIND_MORE entry follows no file"))?.data.extend_from_slice(&entry.data);
            continue;
        }
        require(!entry.path.starts_with('/'), format_args!("the path `{}` is not relative", entry.path))?;
        let path = clean_path(&entry.path)?;
        require(!path.is_empty() || kind == Kind::Directory, "a file or a link has no path")?;
        require(kind != Kind::File || mode <= 0o7777, format_args!("the mode of `{path}` is not permission bits"))?;
        open_file = (kind == Kind::File).then(|| path.clone());
        let before = tree.insert(path.clone(), Node { kind, mode, data: entry.data.into() });
        if before.is_some_and(|before| (before.kind, kind) != (Kind::Directory, Kind::Directory)) {
            return Err(Error::new(format!("`{path}` is sent twice")).help("a file's later pieces are KIND_MORE"));
        }
    }
    let mut links = Tree::default();
    for (path, node) in &tree {
        let mut above = path.match_indices('/').filter_map(|(end, _)| tree.get(&path[..end]));
        let is_in_folders = above.all(|node| node.kind == Kind::Directory);
        require(is_in_folders, format_args!("the path `{path}` passes through a file or a link"))?;
        if node.kind == Kind::Link {
            require(!node.data.is_empty(), format_args!("the link `{path}` has no target"))?;
            links.insert(path, Entry::Link(String::from_utf8(node.data.clone())?))?;
        }
    }
    links.check_links()?;
    Ok(tree)
}
