//! Stacking an image's layers into one tree.

use pkgfn_oci::{Client, Manifest, Repository};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Error, Result, ResultExt};

use crate::archive::{Member, read_tar};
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
    let (mut first_link, mut links) = (None, 0);
    read_tar(pack, &mut layer.content, |pack, name, member| {
        // imgpkg on Windows once wrote backslashes.
        let path = clean_path(&name.replace('\\', "/"))?;
        let (folder, base) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if base == OPAQUE {
            lower.remove(folder.trim_end_matches('/'));
        } else if let Some(hidden) = base.strip_prefix(WHITEOUT).filter(|hidden| !hidden.is_empty()) {
            lower.remove(&format!("{folder}{hidden}"));
        } else if let Member::File { mode, content } = member {
            pack.add_file(&path, shared_mode(mode), content)?;
        } else if let Member::Folder = member {
            pack.insert(&path, Entry::Directory)?;
        } else if !path.is_empty() {
            lower.remove(&path);
            first_link.get_or_insert(path);
            links += 1;
        }
        Ok(())
    })?;
    if !lower.is_empty() {
        lower.mount("", std::mem::take(&mut pack.contents.tree))?;
        pack.contents.tree = lower;
    }
    // A package that works with imgpkg was written for a tree without them.
    if let Some(first) = first_link {
        let others = if links > 1 { format!(" and {} more", links - 1) } else { String::new() };
        pack.contents.warnings.push(format!("links in an image are left out: `{first}`{others}"));
    }
    Ok(())
}

/// `imgpkg push` keeps only the owner's bits, and a pull lets others read and run the file again.
fn shared_mode(mode: u32) -> u32 {
    let owner = mode & 0o500;
    if mode & 0o077 == 0 { mode | owner >> 3 | owner >> 6 } else { mode }
}
