//! Which objects a rule is for.

use std::sync::Arc;

use super::path::Path;
use crate::object::Object;

#[derive(Clone, Debug)]
pub enum Matcher {
    Any(Vec<Matcher>),
    /// With no matcher, this matches everything.
    All(Vec<Matcher>),
    Not(Box<Matcher>),
    /// One that several rules have, without a copy for each.
    Shared(Arc<Matcher>),
    GroupKind {
        group: String,
        kind: String,
    },
    VersionKind {
        api_version: String,
        kind: String,
    },
    Named {
        kind: String,
        namespace: String,
        name: String,
    },
    /// Has each of these annotations.
    Annotated(Vec<String>),
    /// Is in one of these namespaces, or in any if there is none.
    Namespaced(Vec<String>),
    Custom,
    EmptyField(Path),
}

impl Matcher {
    pub const EVERYTHING: Self = Self::All(Vec::new());

    pub fn matches(&self, object: &Object) -> bool {
        let id = &object.id;
        match self {
            Self::Any(matchers) => matchers.iter().any(|matcher| matcher.matches(object)),
            Self::All(matchers) => matchers.iter().all(|matcher| matcher.matches(object)),
            Self::Not(matcher) => !matcher.matches(object),
            Self::Shared(matcher) => matcher.matches(object),
            Self::GroupKind { group, kind } => id.is(group, kind),
            Self::VersionKind { api_version, kind } => id.kind == *kind && id.api_version == *api_version,
            Self::Named { kind, namespace, name } => id.kind == *kind && id.namespace == *namespace && id.name == *name,
            Self::Annotated(keys) => keys.iter().all(|key| object.has(key)),
            Self::Namespaced(names) => !id.namespace.is_empty() && (names.is_empty() || names.contains(&id.namespace)),
            Self::Custom => id.is_custom(),
            Self::EmptyField(path) => path.is_empty_in(&object.body()),
        }
    }

    /// Matches kinds written as `Kind` or `group/Kind`, with spaces between them.
    pub fn kinds(kinds: &str) -> Self {
        let one = |kind: &str| {
            let (group, kind) = kind.split_once('/').unwrap_or(("", kind));
            Self::GroupKind { group: group.to_owned(), kind: kind.to_owned() }
        };
        Self::Any(kinds.split_whitespace().map(one).collect())
    }

    pub fn and(self, other: Self) -> Self {
        Self::All(vec![self, other])
    }

    pub fn except(self, other: Self) -> Self {
        self.and(Self::Not(Box::new(other)))
    }

    /// Leaves out the objects that have `annotation`.
    pub fn unless(self, annotation: &str) -> Self {
        self.except(Self::Annotated(vec![annotation.to_owned()]))
    }
}
