//! A commit of a git repository, fetched with the real git.

mod lfs;
mod refs;
mod remote;
mod ssh;
mod workspace;

use pkgfn_sandbox::program;
use pkgfn_sdk::{Error, Result, ResultExt};

use self::refs::{Ref, Target};
use self::workspace::Workspace;
use super::directory;
use crate::call::Call;
use crate::options::Git;
use crate::pack::{Contents, PackWriter};

const WANTED: &str = "refs/pkgfn/wanted";
const EVERYTHING: [&str; 2] = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];

pub(crate) async fn fetch(call: &Call<'_>, options: &Git) -> Result<Contents> {
    let secret = call.secret(options.secret_ref.as_ref())?;
    let keys = options.verification.as_ref().map(|options| call.public_keys(options)).transpose()?;
    let remote = remote::Remote::new(call.settings, options, &secret)?;
    // A commit that is cached needs no workspace.
    let workspace = tokio::sync::OnceCell::new();
    let workspace = || workspace.get_or_try_init(|| Workspace::create(call, options, &remote));
    let target = match Target::commit(&options.reference) {
        Some(commit) => commit,
        None => Target::look_up(workspace().await?, options).await.context(&remote)?,
    };

    let lfs = program::find("git-lfs").is_ok();
    let short_id = target.ambiguous().map(|found| &found.short_id);
    let choices = serde_json::json!([keys, lfs, options.lfs_skip_smudge, options.skip_init_submodules, short_id]);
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
        let pack = pack.blocking(move |pack| directory::copy(pack, &root)).await?;
        if options.lfs_skip_smudge { Ok(pack) } else { lfs::note_pointers(workspace, pack).await }
    };
    let contents = call.cache.obtain(key.pinned(target.id().is_some()), fill).await.context(&remote)?;
    Ok(contents.with_tag(target.tag()))
}

/// Fetches as little as will do, and gives the id of the commit or annotated tag.
async fn download(workspace: &Workspace, target: &Target, depth: u32) -> Result<String> {
    let depth = (depth > 0 && target.ambiguous().is_none()).then(|| format!("--depth={depth}"));
    let fetch = async |depth: Option<&str>, refspecs: &[&str]| {
        let flags = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"].into_iter();
        workspace.git(&flags.chain(depth).chain(["origin"]).chain(refspecs.iter().copied()).collect::<Vec<_>>()).await
    };
    if target.ambiguous().is_some() || matches!(target, Target::Expression { .. }) {
        fetch(None, &EVERYTHING).await?;
    }
    if let Some(found) = target.ambiguous() {
        found.check_history(workspace).await?;
    }
    let name = match target {
        Target::Ref(Ref { name, .. }) => {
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
                fetch(None, &EVERYTHING).await?;
            }
            id
        }
        Target::Expression { text, .. } => text,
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
    // A submodule that .gitmodules lacks is an error there, and would otherwise be an empty folder.
    let has_submodules = |index: String| index.lines().any(|entry| entry.starts_with("160000 "));
    if !options.skip_init_submodules && has_submodules(workspace.git(&["ls-files", "--stage"]).await?) {
        workspace.git(&["submodule", "--quiet", "update", "--init", "--recursive", "--checkout"]).await?;
    }
    let summary = workspace.git(&["log", "-1", "--no-show-signature", "--format=%H %s"]).await?;
    let (commit, title) = summary.split_once(' ').unwrap_or((&summary, ""));
    contents.revision = commit.to_owned();
    contents.details.insert("commitTitle".into(), title.chars().filter(|c| !c.is_control()).take(200).collect());
    Ok(())
}
