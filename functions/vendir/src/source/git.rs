//! A commit of a git repository, fetched with the real git.

mod refs;
mod remote;
mod workspace;

use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Error, Result, ResultExt, program};

use self::refs::Target;
use self::workspace::Workspace;
use super::directory;
use crate::call::Call;
use crate::options::Git;
use crate::pack::{Contents, PackWriter};

const WANTED: &str = "refs/pkgfn/wanted";
const MAX_ATTRIBUTE_FILES: usize = 100;

pub(crate) async fn fetch(call: &Call<'_>, options: &Git) -> Result<Contents> {
    let secret = call.secret(options.secret_ref.as_ref())?;
    let keys = options.verification.as_ref().map(|options| call.public_keys(options)).transpose()?;
    let remote = remote::Remote::new(call.settings, options, &secret)?;
    if remote.is_unverified_ssh() {
        call.context.report.warn("the git server's identity is not checked; add `ssh-knownhosts` to the Secret");
    }
    // A commit that is cached needs no workspace.
    let workspace = tokio::sync::OnceCell::new();
    let workspace = || workspace.get_or_try_init(|| Workspace::create(call, options, &remote));
    let target = match Target::commit(&options.reference) {
        Some(commit) => commit,
        None => Target::look_up(workspace().await?, options).await.context(&remote)?,
    };

    let lfs = program::find("git-lfs").is_ok();
    let choices = serde_json::json!([keys, lfs, options.lfs_skip_smudge, options.skip_init_submodules]);
    let key = call.key("git", &secret).with(&options.url).with(choices.to_string());
    let key = key.with([u8::from(options.dangerous_skip_tls_verify)]).with(target.id().unwrap_or(&options.reference));
    let fill = |mut pack: PackWriter| async {
        let workspace = workspace().await?;
        let object = download(workspace, &target, options.depth.unwrap_or(1)).await?;
        // The branch may have moved since it was looked up.
        pack.volatile = target.id() != Some(&object);
        if let Some(keys) = &keys {
            verify(workspace, &object, keys).await?;
        }
        check_out(workspace, &object, options, &mut pack.contents).await?;
        let root = workspace.checkout();
        let mut pack = pack.blocking(move |pack| directory::copy(pack, &root)).await?;
        if !lfs && !options.lfs_skip_smudge && uses_lfs(&mut pack)? {
            pack.contents.warnings.push("Git LFS files are left as pointers, because git-lfs is not installed".into());
        }
        Ok(pack)
    };
    let contents = call.cache.obtain(key.pinned(target.id().is_some()), fill).await.context(&remote)?;
    Ok(contents.with_tag(target.tag()))
}

/// Fetches as little as will do, and gives the id of the commit or annotated tag.
async fn download(workspace: &Workspace, target: &Target, depth: u32) -> Result<String> {
    let depth = (depth > 0).then(|| format!("--depth={depth}"));
    let fetch = async |depth: Option<&str>, refspecs: &[&str]| {
        let flags = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"].into_iter().chain(depth);
        workspace.git(&flags.chain(["origin"]).chain(refspecs.iter().copied()).collect::<Vec<_>>()).await
    };
    let everything = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];
    let name = match target {
        Target::Ref { name, .. } => {
            let refspec = format!("+{name}:{WANTED}");
            match fetch(depth.as_deref(), &[&refspec]).await {
                // A dumb HTTP server cannot cut history.
                Err(error) if error.to_string().contains("shallow") => fetch(None, &[&refspec]).await,
                outcome => outcome,
            }?;
            WANTED
        }
        Target::Commit(id) => {
            // Not every server gives out a commit by its id.
            if fetch(depth.as_deref(), &[id]).await.is_err() {
                fetch(None, &everything).await?;
            }
            id
        }
        Target::Expression(expression) => fetch(None, &everything).await.map(|_| expression)?,
    };
    let found = workspace.git(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{object}}")]).await;
    found.map_err(|_| Error::new(format!("there is no commit `{name}`")))
}

async fn verify(workspace: &Workspace, object: &str, keys: &str) -> Result<()> {
    workspace.trust_only(keys).await.context("verification")?;
    let kind = workspace.git(&["cat-file", "-t", object]).await?;
    match workspace.git(&[if kind == "tag" { "verify-tag" } else { "verify-commit" }, object]).await {
        Ok(_) => Ok(()),
        Err(error) => {
            Err(Error::new(format!("the {kind} {object} has no valid signature by the given keys")).help(error))
        }
    }
}

async fn check_out(workspace: &Workspace, object: &str, options: &Git, contents: &mut Contents) -> Result<()> {
    workspace.git(&["checkout", "--quiet", "--detach", object]).await?;
    if !options.skip_init_submodules && workspace.checkout().join(".gitmodules").exists() {
        workspace.git(&["submodule", "--quiet", "update", "--init", "--recursive", "--checkout"]).await?;
    }
    let summary = workspace.git(&["log", "-1", "--no-show-signature", "--format=%H %s"]).await?;
    let (commit, title) = summary.split_once(' ').unwrap_or((&summary, ""));
    contents.revision = commit.to_owned();
    contents.details.insert("commitTitle".into(), title.chars().filter(|c| !c.is_control()).take(200).collect());
    Ok(())
}

fn uses_lfs(pack: &mut PackWriter) -> Result<bool> {
    let files = pack.contents.tree.iter().filter(|(_, entry)| matches!(entry, Entry::File { .. }));
    let paths = files.map(|(path, _)| path).filter(|path| path.ends_with(".gitattributes"));
    for path in paths.take(MAX_ATTRIBUTE_FILES).map(str::to_owned).collect::<Vec<_>>() {
        if String::from_utf8_lossy(&pack.read_small(&path)?.unwrap_or_default()).contains("filter=lfs") {
            return Ok(true);
        }
    }
    Ok(false)
}
