//! Finding the files that a checkout has left as Git LFS pointers: without git-lfs, or because it was told to.

use std::collections::BTreeMap;

use pkgfn_sdk::Result;
use pkgfn_sdk::tree::Entry;

use super::workspace::Workspace;
use crate::pack::PackWriter;

/// The shortest and the longest that a pointer can be.
const SIZES: std::ops::Range<u64> = 100..1024;

/// Notes the pointers in a pack of the checkout. One that git would not give to LFS is just a file about pointers.
pub(super) async fn note_pointers(workspace: &Workspace, pack: PackWriter) -> Result<PackWriter> {
    let mut pack = pack.blocking(note_lookalikes).await?;
    // Each submodule has attributes of its own.
    let (checkout, mut by_repository) = (workspace.checkout(), BTreeMap::<String, String>::new());
    for path in std::mem::take(&mut pack.contents.lfs_pointers) {
        let mut folders = path.rmatch_indices('/').map(|(slash, _)| &path[..=slash]);
        let repository = folders.find(|folder| checkout.join(folder).join(".git").exists()).unwrap_or_default();
        by_repository.entry(repository.into()).or_default().extend([&path[repository.len()..], "\0"]);
    }
    for (repository, paths) in by_repository {
        let arguments = ["-C", &format!("./{repository}"), "check-attr", "-z", "--stdin", "filter"];
        let answer = workspace.run("git", &arguments, paths.as_bytes()).await?;
        let fields: Vec<_> = answer.split('\0').collect();
        let filtered = fields.chunks_exact(3).filter(|fields| fields[2] == "lfs");
        pack.contents.lfs_pointers.extend(filtered.map(|fields| format!("{repository}{}", fields[0])));
    }
    Ok(pack)
}

fn note_lookalikes(pack: &mut PackWriter) -> Result<()> {
    let is_small = |entry: &Entry| matches!(entry, Entry::File { content, .. } if SIZES.contains(&content.len()));
    let small = pack.contents.tree.iter().filter(|(_, entry)| is_small(entry)).map(|(path, _)| path.to_owned());
    for path in small.collect::<Vec<_>>() {
        let content = pack.read_small(&path)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&content);
        if text.trim_start().starts_with("version http") && text.contains("\noid ") && text.contains("\nsize ") {
            pack.contents.lfs_pointers.push(path);
        }
    }
    Ok(())
}
