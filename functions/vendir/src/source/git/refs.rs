//! What a step's `ref` or `refSelection` means at the server now. A name that means two commits is refused.

use std::collections::BTreeMap;

use pkgfn_sdk::{Error, Result, ResultExt};

use super::workspace::Workspace;
use crate::options::Git;

const TAGS: &str = "refs/tags/";
const BRANCHES: &str = "refs/heads/";

pub(super) enum Target {
    /// A whole commit id. It never means a ref of that name.
    Commit(String),
    Ref(Ref),
    /// Something that only the history explains: a short id, or a ref and a way from there, as in `origin/main~2`.
    Expression {
        text: String,
        start: Option<Ref>,
    },
}

pub(super) struct Ref {
    /// The full name.
    pub name: String,
    /// The object that it points to, which may be an annotated tag.
    pub id: String,
    commit: String,
    /// Set if the step's name for it could also be the start of another commit's id.
    pub short_id: Option<String>,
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
            let refs = Listing::read(workspace, &["--tags", "origin"]).await?;
            let tag =
                selection.select(refs.names().filter_map(|name| name.strip_prefix(TAGS))).context("refSelection")?;
            return refs.get(&format!("{TAGS}{tag}")).map(Self::Ref).ok_or_else(|| Error::new("there is no such tag"));
        }

        let (name, way) = text.split_at(text.find(['~', '^']).unwrap_or(text.len()));
        let short = name.strip_prefix("origin/").unwrap_or(name);
        // Where it can, the server leaves out its other refs, such as those of every pull request.
        let is_other = ["HEAD", "refs/", "pull/", "merge-requests/"].iter().any(|start| short.starts_with(start));
        let refs =
            Listing::read(workspace, if is_other { &["origin"] } else { &["--heads", "--tags", "origin"] }).await?;
        match refs.find(name)?.filter(|_| Self::commit(name).is_none()) {
            Some(found) if way.is_empty() => Ok(Self::Ref(found)),
            Some(found) => Ok(Self::Expression { text: format!("{}{way}", found.id), start: Some(found) }),
            None if short_id(name).is_some() || !way.is_empty() => {
                Ok(Self::Expression { text: text.into(), start: None })
            }
            None => {
                let known = refs.names().filter_map(|name| name.strip_prefix(BRANCHES).or(name.strip_prefix(TAGS)));
                let close = pkgfn_wire::did_you_mean(short, known).map(|name| format!("did you mean `{name}`?"));
                Err(Error::new(format!("there is no branch or tag `{short}`")).help(close.unwrap_or_default()))
            }
        }
    }

    /// The object's id, if that is known without a download.
    pub fn id(&self) -> Option<&String> {
        match self {
            Self::Commit(id) | Self::Ref(Ref { id, .. }) => Some(id),
            Self::Expression { .. } => None,
        }
    }

    /// The ref that the step names, if its name could also be a short id.
    pub fn ambiguous(&self) -> Option<&Ref> {
        match self {
            Self::Ref(found) | Self::Expression { start: Some(found), .. } => found.short_id.as_ref().and(Some(found)),
            _ => None,
        }
    }

    pub fn tag(&self) -> Option<String> {
        if let Self::Ref(found) = self { found.name.strip_prefix(TAGS).map(str::to_owned) } else { None }
    }
}

impl Ref {
    /// Fails if the history, which must be there in full, has a commit that goes by this ref's name too.
    pub async fn check_history(&self, workspace: &Workspace) -> Result<()> {
        let Some(short_id) = &self.short_id else { return Ok(()) };
        let objects = workspace.git(&["rev-parse", &format!("--disambiguate={short_id}")]).await?;
        for id in objects.lines() {
            if workspace.git(&["cat-file", "-t", id]).await? == "commit" {
                return Err(Error::new(format!("`{short_id}` means two commits: {self}, and the commit {id}"))
                    .help(format!("write `{}`, or the commit's whole id", self.name)));
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for Ref {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = [(TAGS, "tag"), (BRANCHES, "branch")].into_iter().find(|(start, _)| self.name.starts_with(start));
        write!(f, "the {} at {}", kind.map_or(self.name.as_str(), |(_, kind)| kind), self.commit)
    }
}

/// The server's object ids by ref name. An annotated tag's commit is under its name with `^{}`.
struct Listing(BTreeMap<String, String>);

impl Listing {
    async fn read(workspace: &Workspace, arguments: &[&str]) -> Result<Self> {
        let listing = workspace.git(&[&["ls-remote"], arguments].concat()).await?;
        let refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(Self(refs.map(|(id, name)| (name.to_owned(), id.to_owned())).collect()))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|name| !name.ends_with("^{}"))
    }

    fn get(&self, name: &str) -> Option<Ref> {
        let id = self.0.get(name)?;
        let commit = self.0.get(&format!("{name}^{{}}")).unwrap_or(id);
        Some(Ref { name: name.into(), id: id.clone(), commit: commit.clone(), short_id: None })
    }

    /// The one commit that a name means. A full name, or `origin/` before a branch's, leaves no doubt.
    fn find(&self, name: &str) -> Result<Option<Ref>> {
        let branch = name.strip_prefix("origin/");
        let certain = branch.map_or(name.to_owned(), |branch| format!("{BRANCHES}{branch}"));
        if let Some(found) = self.get(&certain).filter(|found| found.name.starts_with("refs/")) {
            return Ok(Some(found));
        }
        let short = branch.unwrap_or(name);
        let mut meanings =
            [TAGS, BRANCHES, "refs/", ""].into_iter().filter_map(|start| self.get(&format!("{start}{short}")));
        let Some(first) = meanings.next() else { return Ok(None) };
        if let Some(other) = meanings.find(|other| other.commit != first.commit) {
            return Err(Error::new(format!("`{short}` means two commits: {first}, and {other}"))
                .help(format!("write `{}` or `{}`, or delete one of them", other.name, first.name)));
        }
        let short_id = short_id(name).map(str::to_ascii_lowercase).filter(|id| !first.commit.starts_with(id));
        Ok(Some(Ref { short_id, ..first }))
    }
}

fn is_hex(text: &str) -> bool {
    (4..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The short id that a name could be, or could end in as `git describe` writes it.
fn short_id(name: &str) -> Option<&str> {
    Some(name.rsplit_once("-g").map_or(name, |(_, id)| id)).filter(|id| is_hex(id))
}
