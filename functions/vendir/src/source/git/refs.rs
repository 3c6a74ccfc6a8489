//! What a step's `ref` or `refSelection` means at the server now.

use std::collections::BTreeMap;

use pkgfn_sdk::{Error, Result, ResultExt};

use super::workspace::Workspace;
use crate::options::Git;

const TAGS: &str = "refs/tags/";
const BRANCHES: &str = "refs/heads/";

pub(super) enum Target {
    /// A whole commit id.
    Commit(String),
    /// A ref's full name, and the object that it points to.
    Ref { name: String, id: String },
    /// Something that only the history explains, such as a short id or `origin/main~2`.
    Expression(String),
}

impl Target {
    pub fn commit(text: &str) -> Option<Self> {
        (text.len() == 40 && is_hex(text)).then(|| Self::Commit(text.to_ascii_lowercase()))
    }

    pub async fn look_up(workspace: &Workspace, options: &Git) -> Result<Self> {
        let text = options.reference.as_str();
        if text.is_empty() {
            let selection = options.ref_selection.as_ref();
            let selection = selection.ok_or_else(|| Error::new("git needs a `ref` or a `refSelection`"))?;
            let refs = list(workspace, &["--tags", "--refs", "origin"]).await?;
            let tag =
                selection.select(refs.keys().filter_map(|name| name.strip_prefix(TAGS))).context("refSelection")?;
            let name = format!("{TAGS}{tag}");
            return Ok(Self::Ref { id: refs[&name].clone(), name });
        }

        let short = text.strip_prefix("origin/").unwrap_or(text);
        let mut names = [format!("{TAGS}{short}"), format!("{BRANCHES}{short}"), format!("refs/{short}"), short.into()];
        if short != text {
            names.swap(0, 1);
        }
        // Where it can, the server leaves out its other refs, such as those of every pull request.
        let is_other = ["HEAD", "refs/", "pull/", "merge-requests/"].iter().any(|start| short.starts_with(start));
        let refs = list(workspace, if is_other { &["origin"] } else { &["--heads", "--tags", "origin"] }).await?;
        if let Some((name, id)) = names.iter().find_map(|name| refs.get_key_value(name)) {
            return Ok(Self::Ref { name: name.clone(), id: id.clone() });
        }
        let described = text.rsplit_once("-g").is_some_and(|(_, id)| is_hex(id));
        if is_hex(text) || described || text.contains(['~', '^']) {
            return Ok(Self::Expression(text.to_owned()));
        }
        let known = refs.keys().filter_map(|name| name.strip_prefix(BRANCHES).or(name.strip_prefix(TAGS)));
        let close = pkgfn_sdk::did_you_mean(short, known).map(|name| format!("did you mean `{name}`?"));
        Err(Error::new(format!("there is no branch or tag `{short}`")).help(close.unwrap_or_default()))
    }

    /// The object's id, if that is known without a download.
    pub fn id(&self) -> Option<&String> {
        match self {
            Self::Commit(id) | Self::Ref { id, .. } => Some(id),
            Self::Expression(_) => None,
        }
    }

    pub fn tag(&self) -> Option<String> {
        if let Self::Ref { name, .. } = self { name.strip_prefix(TAGS).map(str::to_owned) } else { None }
    }
}

fn is_hex(text: &str) -> bool {
    text.len() >= 4 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The server's object ids by ref name.
async fn list(workspace: &Workspace, arguments: &[&str]) -> Result<BTreeMap<String, String>> {
    let listing = workspace.git(&[&["ls-remote"], arguments].concat()).await?;
    let refs = listing.lines().filter_map(|line| line.split_once('\t')).filter(|(_, name)| !name.ends_with("^{}"));
    Ok(refs.map(|(id, name)| (name.to_owned(), id.to_owned())).collect())
}
