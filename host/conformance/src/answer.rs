//! A response that a host would accept. The rules here hold for every call of every check.

mod tree;

use std::borrow::Cow;
use std::collections::BTreeMap;

use pkgfn_sdk::proto::{Change, Deployed, Log, Problem, Resource, Templated, deployment::Position, tree_entry::Kind};
use pkgfn_sdk::{Bytes, Documents, Error, Result, capability};
use pkgfn_wire::{Description, Method};
use serde_json::Value;
pub use tree::Node;

use crate::exchange::Response;
use crate::request::Request;
use crate::verdict::require;

const MAX_STATE_BYTES: usize = 64 << 10;

/// The end of a step. A `failure` has no documents, tree or state.
#[derive(Default)]
pub struct Answer {
    pub failure: Option<Error>,
    pub yaml: Option<Vec<u8>>,
    parsed: Option<Result<Vec<Value>>>,
    pub tree: BTreeMap<String, Node>,
    pub revision: String,
    pub state: Option<Value>,
    pub deployed: Deployed,
    pub templated: Templated,
    pub logs: Vec<Log>,
    pub changes: Vec<Change>,
    pub resources: Vec<Resource>,
    pub records: Vec<Bytes>,
}

/// The rule for any list of problems that is not empty.
pub fn check_problems(problems: &[Problem]) -> Result<()> {
    require(problems.iter().all(|problem| !problem.message.trim().is_empty()), "a problem has no message")
}

impl Answer {
    pub fn failed(problems: Vec<Problem>, response: Response) -> Result<Self> {
        require(!problems.is_empty(), "a `failure` needs at least one problem")?;
        check_problems(&problems)?;
        Ok(Self { failure: Some(Error::from_problems(problems)), ..Self::reports(response) })
    }

    pub async fn done(
        revision: String,
        deployed: Deployed,
        mut response: Response,
        request: &Request,
        function: &Description,
    ) -> Result<Self> {
        let (yaml, entries) = (response.yaml.take(), response.entries.take());
        match request.method {
            Method::Fetch if entries.is_none() => {
                return Err(Error::new("it returned no tree").help("an empty tree is one chunk with no entries"));
            }
            Method::Template if entries.is_none() && yaml.is_none() => {
                let error = Error::new("it returned neither documents nor a tree");
                return Err(error.help("send one empty piece for an empty stream"));
            }
            Method::Deploy | Method::Delete | Method::Inspect
                if yaml.is_some() && request.deployment.position() != Position::BeforeApply =>
            {
                let error = Error::new("it returned documents, which only a step before the applier can do");
                return Err(error.help("look at `Deployment.position`, or declare `before-apply`"));
            }
            _ => {}
        }
        check_problems(&deployed.deferred_failure)?;
        // Megabytes take long enough for a server to miss the answers to its pings, and hang up.
        let (parsed, yaml) = tokio::task::spawn_blocking(|| (yaml.as_deref().map(parse), yaml)).await?;
        Ok(Self {
            parsed,
            yaml,
            tree: tree::join(entries.unwrap_or_default())?,
            revision,
            state: read_state(&deployed.state, function)?,
            deployed,
            ..Self::reports(response)
        })
    }

    fn reports(response: Response) -> Self {
        let Response { logs, changes, resources, records, templated, .. } = response;
        Self { logs, changes, resources, records, templated, ..Self::default() }
    }

    /// Fails if they are not YAML. That can be the input's fault, so each check says whether it matters.
    pub fn documents(&self) -> Result<&[Value]> {
        self.parsed.as_ref().map_or(Ok(&[][..]), |parsed| parsed.as_deref().map_err(Clone::clone))
    }

    /// Whether the step succeeded, with documents that the next one can read.
    pub fn is_usable(&self) -> bool {
        self.failure.is_none() && self.documents().is_ok()
    }

    /// The text of each file, by its path.
    pub fn files(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let files = self.tree.iter().filter(|(_, node)| node.kind == Kind::File);
        files.map(|(path, node)| (path.as_str(), String::from_utf8_lossy(&node.data)))
    }

    /// Each as `create ConfigMap/name`.
    pub fn change_names(&self) -> Vec<String> {
        let name = |change: &Change| {
            let id = change.resource.clone().unwrap_or_default();
            format!("{} {}/{}", change.operation(), id.kind, id.name)
        };
        self.changes.iter().map(name).collect()
    }

    /// All the text in the result, with YAML's quoting and escapes undone.
    pub fn text(&self) -> String {
        let mut text = String::new();
        self.documents().unwrap_or_default().iter().chain(&self.state).for_each(|value| strings(value, &mut text));
        for (path, content) in self.files() {
            text.extend([path, "\n", &content, "\n"]);
        }
        text
    }

    /// All that a host shows or stores in the open.
    pub fn said(&self) -> String {
        let Self { failure, logs, changes, resources, records, revision, deployed, .. } = self;
        format!("{failure:?} {logs:?} {changes:?} {resources:?} {records:?} {revision} {deployed:?}")
    }
}

fn parse(yaml: &[u8]) -> Result<Vec<Value>> {
    require(str::from_utf8(yaml).is_ok(), "its documents are not UTF-8")?;
    let documents = Documents::parse("the output", yaml).map_err(|error| error.context("its documents are not YAML"));
    Ok(documents?.into_values())
}

fn read_state(state: &[u8], function: &Description) -> Result<Option<Value>> {
    if state.is_empty() {
        return Ok(None);
    }
    require(function.can(capability::STATE), "it returned state without the `state` capability")?;
    require(state.len() <= MAX_STATE_BYTES, "its state is over 64 KiB")?;
    serde_json::from_slice(state).map(Some).map_err(|_| Error::new("its state is not JSON"))
}

fn strings(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend([string, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| strings(item, text)),
        Value::Object(fields) => {
            for (key, field) in fields {
                text.extend([key, "\n"]);
                strings(field, text);
            }
        }
        _ => {}
    }
}
