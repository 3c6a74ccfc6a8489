//! cue's `./...` passes over linked folders in silence, so their packages would be pruned.

use bytesize::ByteSize;
use pkgfn_inputs::{files_under, is_within};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Error, Result, Tree};
use pkgfn_wire::TreeExt;

/// A few links can make many copies of a large file.
const MOST_COPIED_BYTES: u64 = 256 << 20;

/// The tree, with a copy in place of each linked folder that one of the `inputs` would miss.
pub fn copy_linked_folders(tree: &Tree, inputs: &[String]) -> Result<Tree> {
    let (mut whole, mut copied) = (tree.clone(), 0);
    for (start, _) in inputs.iter().filter_map(|input| input.split_once("...")) {
        let shown = clean_path(start.rsplit_once('/').map_or("", |(folder, _)| folder))?;
        // It may be an import path.
        let Ok((folder, Entry::Directory)) = tree.find(&shown) else { continue };
        // No pattern matches these, and modules are often linked into `cue.mod`.
        let is_unmatched =
            |path: &str| path[folder.len()..].split('/').any(|name| name == "cue.mod" || name.starts_with(['.', '_']));
        let is_read = |target: &str| is_within(target, &folder) && !is_unmatched(target) && tree.get(target).is_some();
        for (path, content) in files_under(tree, &folder, |link, target| is_unmatched(link) || is_read(target))? {
            let path = clean_path(&format!("{shown}/{}", &path[folder.len()..]))?;
            if tree.get(&path).is_some() {
                continue;
            }
            copied += content.len();
            if copied > MOST_COPIED_BYTES {
                return Err(Error::new(format!("the linked folders exceed {:.0}", ByteSize(MOST_COPIED_BYTES))));
            }
            let mut above = path.match_indices('/').map(|(end, _)| &path[..end]);
            if let Some(link) = above.find(|above| matches!(whole.get(above), Some(Entry::Link(_)))) {
                whole.remove(link);
            }
            whole.insert(&path, Entry::File { content: content.clone(), mode: 0o644 })?;
        }
    }
    Ok(whole)
}
