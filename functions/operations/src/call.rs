//! What one call can see: the rendered resources, the cluster and the clock.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pkgfn_sdk::{Context, DeployRequest, Document, Error, Query, Result, Target};
use serde_json::Value;

use crate::options::{Options, Selector};

pub(crate) struct Call<'a> {
    pub options: &'a Options,
    pub context: &'a Context,
    pub target: &'a Target,
    /// The rendered resources, with each `List` replaced by its items, as the applier reads them.
    pub rendered: Vec<Document>,
    /// In whole seconds.
    pub now: Timestamp,
}

impl<'a> Call<'a> {
    pub fn new(request: &'a DeployRequest<Options>) -> Result<Self> {
        let rendered = request.documents()?.into_iter().flat_map(Document::into_items).collect();
        let now = Timestamp::from_second(Timestamp::now().as_second())?;
        Ok(Self { options: &request.options, context: &request.context, target: &request.target, rendered, now })
    }

    pub fn matches(&self, selector: &Selector, document: &Document) -> bool {
        let allows = |wanted: &Option<String>, own: &str| wanted.as_ref().is_none_or(|wanted| wanted == own);
        document.kind() == selector.kind
            && allows(&selector.api_version, document.text("/apiVersion"))
            && allows(&selector.name, document.name())
            && allows(&selector.namespace, self.rendered_namespace(document))
            && selector.labels.iter().all(|(key, value)| document["metadata"]["labels"][key] == *value)
    }

    /// The rendered resources that a selector picks. None is an error, since a misspelt name would otherwise let a
    /// restore run beside the workloads that it was meant to stop.
    pub fn select(&self, selector: &Selector) -> Result<Vec<&Document>> {
        let found: Vec<_> = self.rendered.iter().filter(|document| self.matches(selector, document)).collect();
        if !found.is_empty() || selector.optional {
            return Ok(found);
        }
        let Selector { kind, name, .. } = selector;
        let Some(name) = name else { return Err(Error::new(format!("the templates render no such {kind}"))) };
        let others = self.rendered.iter().filter(|document| document.kind() == kind && document.name() != name);
        Err(Error::new(format!("the templates render no such {kind} `{name}`"))
            .suggest(name, others.map(Document::name)))
    }

    /// Like [`Call::select`], for a selector that must not pick several.
    pub fn select_one(&self, selector: &Selector) -> Result<Option<&Document>> {
        match self.select(selector)?.as_slice() {
            [first, _, ..] => Err(Error::new(format!("the templates render more than one {}", describe(first)))
                .help("add `namespace` to say which is meant")),
            found => Ok(found.first().copied()),
        }
    }

    pub fn rendered_namespace<'b>(&'b self, document: &'b Document) -> &'b str {
        match document.text("/metadata/namespace") {
            "" => &self.target.default_namespace,
            own => own,
        }
    }

    /// Where the applier puts a resource that is rendered with this namespace.
    pub fn live_namespace<'b>(&'b self, rendered: &'b str) -> &'b str {
        let pairs = self.options.map_ns.iter().flat_map(|entry| entry.split(','));
        let mapped = pairs.filter_map(|pair| pair.split_once('='));
        let mapped = mapped.filter(|(from, _)| *from == rendered).map(|(_, to)| to).next_back();
        self.options.into_ns.as_deref().filter(|name| !name.is_empty()).or(mapped).unwrap_or(rendered)
    }

    /// A query for live objects that the options name. With no namespace, they are where the App's resources go.
    pub fn query(&self, api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Query {
        Query {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.unwrap_or_else(|| self.live_namespace(&self.target.default_namespace)).into(),
            name: name.into(),
            labels: BTreeMap::new(),
        }
    }

    /// A query for the live object of a rendered resource.
    pub fn query_for(&self, document: &Document) -> Query {
        let namespace = self.live_namespace(self.rendered_namespace(document));
        self.query(document.text("/apiVersion"), document.kind(), Some(namespace), document.name())
    }

    pub fn observe_one(&self, query: &Query) -> Result<Option<Document>> {
        Ok(self.context.observe(query)?.pop())
    }
}

/// Such as ``Deployment `web` ``.
pub(crate) fn describe(object: &Document) -> String {
    format!("{} `{}`", object.kind(), object.name())
}

/// The object's status condition of a type, if it is `True`.
pub(crate) fn true_condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|condition| condition["type"] == kind && condition["status"] == "True")
}

/// Whether the `observedGeneration` of a status or a condition shows that it is about an older spec.
pub(crate) fn is_outdated(object: &Value, status: &Value) -> bool {
    let generations = status["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, current)| observed < current)
}
