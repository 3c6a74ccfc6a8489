//! The `--filter*` flags, which limit a call to some of an app's objects.

use jiff::Timestamp;
use serde::Deserialize;

use super::duration::duration;
use crate::error::{Result, error};
use crate::object::Object;

#[derive(Debug, Default)]
pub struct Filter {
    fields: Option<Fields>,
    /// When there is one, it alone decides.
    expression: Option<Expression>,
}

/// The JSON of `--filter`. A misspelt key is an error, because a wider filter can delete more.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expression {
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Not(Box<Expression>),
    Resource(Box<Fields>),
}

/// Each list that is not empty must hold a match.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    created_at_before_time: Option<Timestamp>,
    created_at_after_time: Option<Timestamp>,
    kinds: Vec<String>,
    namespaces: Vec<String>,
    names: Vec<String>,
    kind_names: Vec<String>,
    kind_namespaces: Vec<String>,
    kind_ns_names: Vec<String>,
    labels: Vec<String>,
}

impl Filter {
    pub fn set(&mut self, flag: &str, value: &str) -> Result<()> {
        if flag == "filter" {
            self.expression = Some(serde_json::from_str(value).map_err(|cause| error!("{cause}"))?);
            return Ok(());
        }
        let fields = self.fields.get_or_insert_default();
        let list = match flag {
            "filter-age" => return fields.set_age(value),
            "filter-kind" => &mut fields.kinds,
            "filter-ns" => &mut fields.namespaces,
            "filter-kind-name" => &mut fields.kind_names,
            "filter-kind-ns" => &mut fields.kind_namespaces,
            "filter-kind-ns-name" => &mut fields.kind_ns_names,
            _ => &mut fields.names,
        };
        list.extend(value.split(',').map(str::to_owned));
        Ok(())
    }

    pub fn is_set(&self) -> bool {
        self.fields.is_some() || self.expression.is_some()
    }

    pub fn matches(&self, object: &Object) -> bool {
        match &self.expression {
            Some(expression) => expression.matches(object),
            None => self.fields.as_ref().is_none_or(|fields| fields.matches(object)),
        }
    }
}

impl Expression {
    fn matches(&self, object: &Object) -> bool {
        match self {
            Self::And(parts) => !parts.is_empty() && parts.iter().all(|part| part.matches(object)),
            Self::Or(parts) => parts.iter().any(|part| part.matches(object)),
            Self::Not(part) => !part.matches(object),
            Self::Resource(fields) => fields.matches(object),
        }
    }
}

impl Fields {
    fn set_age(&mut self, value: &str) -> Result<()> {
        let (age, bound) = match (value.strip_suffix('+'), value.strip_suffix('-')) {
            (Some(age), _) => (age, &mut self.created_at_before_time),
            (_, Some(age)) => (age, &mut self.created_at_after_time),
            _ => return Err(error!("expected an age such as 5m+ (older) or 24h- (younger), but found `{value}`")),
        };
        *bound = Some(Timestamp::now().checked_sub(duration(age)?).unwrap_or(Timestamp::MIN));
        Ok(())
    }

    fn matches(&self, object: &Object) -> bool {
        let any = |list: &[String], test: &dyn Fn(&str) -> bool| list.is_empty() || list.iter().any(|item| test(item));
        let (kind, namespace, name) = (&*object.id.kind, &*object.id.namespace, &*object.id.name);
        let created = object.created().unwrap_or(Timestamp::MIN);
        self.created_at_before_time.is_none_or(|bound| created <= bound)
            && self.created_at_after_time.is_none_or(|bound| created >= bound)
            && any(&self.kinds, &|pattern| glob(pattern, kind))
            && any(&self.namespaces, &|pattern| glob(pattern, namespace))
            && any(&self.names, &|pattern| glob(pattern, name))
            && any(&self.kind_names, &|wanted| wanted.split('/').eq([kind, name]))
            && any(&self.kind_namespaces, &|wanted| wanted.split('/').eq([kind, namespace]))
            && any(&self.kind_ns_names, &|wanted| wanted.split('/').eq([kind, namespace, name]))
            && any(&self.labels, &|selector| selects(selector, object))
    }
}

/// `*` or `%` at either end stands for any text.
fn glob(pattern: &str, text: &str) -> bool {
    let wild = ['*', '%'];
    let core = pattern.trim_matches(wild);
    match (pattern.starts_with(wild), pattern.ends_with(wild)) {
        (true, true) => text.contains(core),
        (true, false) => text.ends_with(core),
        (false, true) => text.starts_with(core),
        (false, false) => text == core,
    }
}

/// Evaluates a Kubernetes label selector.
fn selects(selector: &str, object: &Object) -> bool {
    let mut in_set = false;
    let mut terms = selector.split(|character| {
        in_set = (in_set || character == '(') && character != ')';
        character == ',' && !in_set
    });
    terms.all(|term| {
        let is = |key: &str, value: &str| object.label(key.trim()) == Some(value.trim());
        let among = |key, set: &str| set.trim().trim_matches(['(', ')']).split(',').any(|value| is(key, value));
        if let Some((key, set)) = term.split_once(" notin") {
            !among(key, set)
        } else if let Some((key, set)) = term.split_once(" in").filter(|(_, set)| set.contains('(')) {
            among(key, set)
        } else if let Some((key, value)) = term.split_once("!=") {
            !is(key, value)
        } else if let Some((key, value)) = term.split_once('=') {
            is(key, value.trim_start_matches('='))
        } else {
            let key = term.trim();
            key.is_empty() || object.label(key.trim_start_matches('!')).is_some() != key.starts_with('!')
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn flags_pick_objects() {
        let metadata = json!({"name": "web-1", "namespace": "a", "labels": {"x": "1"}, "creationTimestamp": "2020-01-01T00:00:00Z"});
        let object = Object::new(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
        for (flag, value, expected) in [
            ("filter-name", "db,web%", true),
            ("filter-name", "web", false),
            ("filter-kind-ns-name", "Pod/a/web-1", true),
            ("filter-kind-ns", "Pod/", false),
            ("filter-age", "5m+", true),
            ("filter-age", "5m-", false),
            ("filter", r#"{"not":{"resource":{"kinds":["PodMetrics"]}}}"#, true),
            ("filter", r#"{"resource":{"labels":["x in (2,1),!y"]}}"#, true),
            ("filter", r#"{"and":[{"resource":{"labels":["x!=1"]}}]}"#, false),
        ] {
            let mut filter = Filter::default();
            filter.set(flag, value).unwrap();
            assert_eq!(filter.matches(&object), expected, "--{flag}={value}");
        }
    }
}
