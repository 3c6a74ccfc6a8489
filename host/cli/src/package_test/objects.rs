//! A case's assertions on the rendered objects.

use std::collections::BTreeMap;

use pkgfn_planner::Origin;
use pkgfn_sdk::{Document, Error, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::key_path::{KeyPath, Part, pointer_below};

/// A value in a message is cut off after this many letters, and a list of objects after this many.
const MOST_LETTERS: usize = 300;
const MOST_LISTED: usize = 10;

/// One item of `expect.objects`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WrittenObjects {
    api_version: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    count: Option<usize>,
    #[serde(default)]
    fields: Map<String, Value>,
    #[serde(default)]
    contains: Map<String, Value>,
    #[serde(default)]
    matches: BTreeMap<String, String>,
    #[serde(default)]
    absent: Vec<String>,
}

/// Selects objects, each of which must pass every check.
pub struct Objects {
    /// By the JSON pointer of the field.
    selector: Vec<(&'static str, String)>,
    count: Option<usize>,
    checks: Vec<(KeyPath, Check, Origin)>,
    origin: Origin,
}

enum Check {
    Equals(Value),
    Contains(Value),
    Matches(Regex),
    Absent,
}

impl Objects {
    pub fn new(written: WrittenObjects, origin: Origin) -> Result<Self> {
        let WrittenObjects { api_version, kind, namespace, name, count, fields, contains, matches, absent } = written;
        // A block that has lost its indentation would otherwise check nothing.
        if let Some((key, _)) = origin.value().as_object().into_iter().flatten().find(|(_, value)| value.is_null()) {
            return Err(origin.join(&format!("/{key}")).place(Error::new(format!("`{key}` has no value"))));
        }
        let mut checks = Vec::new();
        let mut add = |field: &str, path: &str, check: Result<Check, String>| {
            let origin = origin.join(&pointer_below(field, path));
            let parsed = KeyPath::parse(path).map_err(str::to_owned).and_then(|path| Ok((path, check?)));
            let (path, check) = parsed.map_err(|cause| origin.place(Error::new(format!("`{path}`: {cause}"))))?;
            checks.push((path, check, origin));
            Ok::<_, Error>(())
        };
        fields.into_iter().try_for_each(|(path, value)| add("/fields", &path, Ok(Check::Equals(value))))?;
        contains.into_iter().try_for_each(|(path, value)| add("/contains", &path, Ok(Check::Contains(value))))?;
        for (path, pattern) in matches {
            add("/matches", &path, Regex::new(&pattern).map(Check::Matches).map_err(|error| error.to_string()))?;
        }
        absent.iter().try_for_each(|path| add("/absent", path, Ok(Check::Absent)))?;
        if count == Some(0) && !checks.is_empty() {
            return Err(origin.place(Error::new("with `count: 0` there is no object whose fields could be checked")));
        }
        let selector = [
            ("/apiVersion", api_version),
            ("/kind", kind),
            ("/metadata/namespace", namespace),
            ("/metadata/name", name),
        ];
        let selector = selector.into_iter().filter_map(|(pointer, wanted)| Some((pointer, wanted?))).collect();
        Ok(Self { selector, count, checks, origin })
    }

    /// All that does not hold. Each object comes with its masked form, which is all that a message shows.
    pub fn judge(&self, all: &[(Document, Document)]) -> Vec<Error> {
        // kubectl takes `configmap` too, which must not make `count: 0` hold.
        let is_selected = |object: &Document| {
            self.selector.iter().all(|(pointer, wanted)| match *pointer {
                "/kind" => object.kind().eq_ignore_ascii_case(wanted),
                _ => object.text(pointer) == wanted,
            })
        };
        let selected: Vec<_> = all.iter().filter(|(object, _)| is_selected(object)).collect();
        let mut errors = Vec::new();
        if self.count.map_or(selected.is_empty(), |count| count != selected.len()) {
            let terms = self
                .selector
                .iter()
                .map(|(pointer, wanted)| format!(", {} `{wanted}`", pointer.rsplit('/').next().unwrap_or_default()));
            let terms = terms.collect::<String>().replacen(',', " with", 1);
            let wanted = self.count.map_or("at least 1".into(), |count| count.to_string());
            let error = Error::new(format!("found {} objects{terms}, and expected {wanted}", selected.len()));
            let shown = if selected.is_empty() { all.iter().collect() } else { selected.clone() };
            let mut names: Vec<_> = shown.iter().take(MOST_LISTED).map(|(_, masked)| title(masked)).collect();
            names.extend((shown.len() > MOST_LISTED).then(|| format!("and {} more", shown.len() - MOST_LISTED)));
            errors.push(self.origin.place(if names.is_empty() {
                error
            } else {
                error.help(format_args!("the output has {}", names.join(", ")))
            }));
        }
        for (object, masked) in selected {
            for (path, check, origin) in &self.checks {
                let found = match find(&path.0, object) {
                    Ok(found) if check.holds(found) => continue,
                    Ok(None) => "missing".into(),
                    Ok(Some(_)) => find(&path.0, masked).ok().flatten().map_or(pkgfn_redact::HIDDEN.into(), brief),
                    Err(misfit) => {
                        errors.push(origin.place(Error::new(format!("{}: `{path}` {misfit}", title(masked)))));
                        continue;
                    }
                };
                let wanted = match check {
                    Check::Equals(value) => format!("be {}", brief(value)),
                    Check::Contains(value) => format!("contain {}", brief(value)),
                    Check::Matches(pattern) => format!("match `{pattern}`"),
                    Check::Absent => "be absent".into(),
                };
                errors.push(
                    origin.place(Error::new(format!("{}: `{path}` is {found}, and should {wanted}", title(masked)))),
                );
            }
        }
        errors
    }
}

impl Check {
    fn holds(&self, found: Option<&Value>) -> bool {
        match (self, found) {
            (Self::Absent, _) | (_, None) => matches!(self, Self::Absent) == found.is_none(),
            (Self::Equals(wanted), Some(found)) => equals(found, wanted),
            (Self::Contains(Value::String(part)), Some(Value::String(text))) => text.contains(part),
            (Self::Contains(item), Some(Value::Array(items))) => items.iter().any(|own| includes(own, item)),
            (Self::Contains(fields), Some(found)) => found.is_object() && includes(found, fields),
            (Self::Matches(pattern), Some(Value::String(text))) => pattern.is_match(text),
            (Self::Matches(pattern), Some(found)) => {
                (found.is_number() || found.is_boolean()) && pattern.is_match(&found.to_string())
            }
        }
    }
}

/// The field at a path. A path that could never lead to a field is an error, or `absent` would always hold for it.
fn find<'v>(path: &[Part], value: &'v Value) -> Result<Option<&'v Value>, &'static str> {
    match (path, value) {
        ([], _) => Ok(Some(value)),
        ([Part::Index(index), rest @ ..], Value::Array(items)) => {
            items.get(*index).map_or(Ok(None), |it| find(rest, it))
        }
        ([Part::Key(_), ..], Value::Array(_)) => Err("has a key where there is a list; name an item, as in `ports[0]`"),
        ([Part::Index(_), ..], Value::Object(_)) => Err("has an index where there is a map"),
        (_, Value::Object(fields)) => {
            // Several parts can be one key, as in `labels.app.kubernetes.io/name`.
            let (mut keys, mut found) = (Vec::new(), Ok(None));
            while let (Some(Part::Key(key)), false) = (path.get(keys.len()), matches!(found, Ok(Some(_)))) {
                keys.push(key.as_str());
                found = fields.get(&keys.join(".")).map_or(found, |field| find(&path[keys.len()..], field));
            }
            found
        }
        _ => Ok(None),
    }
}

/// Takes `1.0` for `1`, as a cluster does.
pub fn equals(one: &Value, other: &Value) -> bool {
    includes(one, other) && includes(other, one)
}

/// Whether two values are equal, but that the maps of `whole` may have more keys.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, value)| whole.get(key).is_some_and(|own| includes(own, value)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(own, item)| includes(own, item))
        }
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        _ => whole == part,
    }
}

/// Names an object, as in `Deployment shop/web`.
pub fn title(object: &Document) -> String {
    match (object.kind(), object.text("/metadata/namespace")) {
        ("", _) => "a document".into(),
        (kind, "") => format!("{kind} {}", object.name()).trim_end().into(),
        (kind, namespace) => format!("{kind} {namespace}/{}", object.name()),
    }
}

/// As JSON, which tells `"3"` from `3`.
fn brief(value: &Value) -> String {
    let text = value.to_string();
    text.char_indices().nth(MOST_LETTERS).map_or(text.clone(), |(at, _)| format!("{}…", &text[..at]))
}
