//! Stacking an image's layers into one tree.

use pkgfn_archive::{Member, read_tar};
use pkgfn_oci::{Client, Manifest, Repository};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Error, Result, ResultExt};
use pkgfn_wire::TreeExt;

use crate::call::Call;
use crate::download::Download;
use crate::pack::PackWriter;

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

/// Unpacks an image into a pack whose tree is empty.
pub(super) async fn unpack(
    call: &Call<'_>,
    client: &Client,
    repository: &Repository,
    manifest: &Manifest,
    mut pack: PackWriter,
) -> Result<PackWriter> {
    if manifest.config.is_none() {
        let image = repository.at(manifest.digest.clone());
        return Err(Error::new(format!("{image} is not an OCI or Docker image, but {}", manifest.media_type)));
    }
    call.settings.limits.check_size(manifest.layers.iter().fold(0, |sum, layer| layer.size.saturating_add(sum)))?;
    for layer in &manifest.layers {
        let download = Download::blob(client, repository, layer, call.settings.limits).await?;
        pack = pack.blocking(|pack| apply(pack, download)).await.context(format_args!("layer {}", layer.digest))?;
    }
    Ok(pack)
}

fn apply(pack: &mut PackWriter, mut layer: Download) -> Result<()> {
    // A whiteout hides only what lower layers have, wherever it comes in its own layer.
    let mut lower = std::mem::take(&mut pack.contents.tree);
    // imgpkg on Windows once wrote backslashes.
    let path_of = |name: &str| clean_path(&name.replace('\\', "/"));
    read_tar(&mut layer.content, |name, member| {
        pack.count()?;
        let path = path_of(name)?;
        let (folder, base) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if base == OPAQUE {
            lower.remove(folder.trim_end_matches('/'));
        } else if let Some(hidden) = base.strip_prefix(WHITEOUT).filter(|hidden| !hidden.is_empty()) {
            lower.remove(&format!("{folder}{hidden}"));
        } else {
            match member {
                Member::File { mode, content } => pack.add_file(&path, shared_mode(mode), content)?,
                Member::Folder => pack.insert(&path, Entry::Directory)?,
                Member::Link(target) => pack.insert(&path, Entry::Link(relative(folder, target)))?,
                Member::HardLink(target) => pack.add_hard_link(&path, &path_of(&target)?, Some(&lower))?,
            }
        }
        Ok(())
    })?;
    if !lower.is_empty() {
        lower.mount("", std::mem::take(&mut pack.contents.tree))?;
        pack.contents.tree = lower;
    }
    Ok(())
}

/// An absolute target starts at the image's root. This takes the shortest way there from the link's folder, so that
/// the link still holds below a new root.
fn relative(folder: &str, target: String) -> String {
    if !target.starts_with('/') {
        return target;
    }
    let [from, to] = [folder, &target].map(|path| path.split('/').filter(|name| !name.is_empty()).collect::<Vec<_>>());
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let way = [&vec![".."; from.len() - shared], &to[shared..]].concat();
    if way.is_empty() { ".".into() } else { way.join("/") }
}

/// `imgpkg push` keeps only the owner's bits, and a pull lets others read and run the file again.
fn shared_mode(mode: u32) -> u32 {
    let owner = mode & 0o500;
    if mode & 0o077 == 0 { mode | owner >> 3 | owner >> 6 } else { mode }
}
