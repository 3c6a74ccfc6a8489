//! Turns the template stage's output into the objects to apply.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use pkgfn_sdk::Document;
use serde_json::{Number, Value};

use crate::call::Call;
use crate::cluster::{Catalog, Kind};
use crate::config::{self, Config, Path};
use crate::error::{Error, Result, error};
use crate::keys;
use crate::object::{AppLabel, Id, Object};
use crate::value::{from_yaml, items, map_numbers, same, text};

/// An object that the app should have.
pub struct Wanted {
    pub kind: Arc<Kind>,
    pub object: Object,
}

/// Separates the resources from the `Config` documents, whose ytt rules stop when `cancel` is set.
pub fn parse(yaml: &[u8], cancel: Arc<AtomicBool>) -> Result<(Config, Vec<Object>)> {
    let documents = pkgfn_yaml::json::parse_all(yaml).map_err(|cause| error!("the documents to deploy: {cause}"))?;
    let (mut config, mut objects, mut problems) = (Config { cancel, ..Config::defaults() }, Vec::new(), Vec::new());
    for (index, document) in documents.into_iter().enumerate() {
        for body in flatten(document) {
            match accept(body, &mut config) {
                Ok(object) => objects.extend(object),
                Err(problem) => problems.push(format!("document {}: {problem}", index + 1)),
            }
        }
    }
    Error::unless_empty("invalid documents", &problems)?;
    Ok((config, objects))
}

fn flatten(document: Value) -> Vec<Value> {
    if document.as_object().is_some_and(serde_json::Map::is_empty) {
        return Vec::new();
    }
    Document(document).into_items().into_iter().map(|item| item.0).collect()
}

fn accept(mut body: Value, config: &mut Config) -> Result<Option<Object>> {
    if !body.is_object() {
        return Err(error!("expected a resource, which is a map"));
    }
    if body["apiVersion"] == config::API_VERSION {
        return config.add(&body).map(|()| None).map_err(|cause| cause.at("kapp Config"));
    }
    map_numbers(&mut body, whole_float_as_integer);
    let object = Object::new(body);
    let id = &object.id;
    for (field, value) in [("apiVersion", &id.api_version), ("kind", &id.kind), ("metadata.name", &id.name)] {
        if value.is_empty() {
            return Err(error!("{field} must be a string that is not empty"));
        }
    }
    check_path_segment(&id.name).map_err(|cause| cause.at(id))?;
    if object.label(keys::CONFIG).is_some() {
        let source = object.body["data"]["config.yml"].as_str().filter(|_| id.is("", "ConfigMap"));
        let source = source
            .ok_or_else(|| error!("{id}: the label {} needs a ConfigMap with the key config.yml", keys::CONFIG))?;
        from_yaml(source)
            .and_then(|document| config.add(&document))
            .map_err(|cause| cause.at(format_args!("{id}: config.yml")))?;
    }
    Ok(Some(object))
}

/// YAML's `1.0` and `1e3` are integers to Kubernetes tools.
fn whole_float_as_integer(number: &Number) -> Option<Number> {
    let float = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0 && float.abs() < 9e18)?;
    Some((float as i64).into())
}

fn check_path_segment(name: &str) -> Result<()> {
    if matches!(name, "." | "..") || name.contains(['/', '%']) {
        Err(error!("`{name}` cannot be a name"))
    } else {
        Ok(())
    }
}

/// Finds each object's kind and namespace, and drops exact duplicates.
pub async fn place(call: &Call, catalog: &mut Catalog, objects: Vec<Object>) -> Result<Vec<Wanted>> {
    if objects.iter().any(|object| catalog.exact(&object.id).is_none()) {
        catalog.refresh(call).await?;
    }
    let defined = defined_kinds(&objects);
    let (mut wanted, mut problems) = (Vec::<Wanted>::new(), Vec::new());
    let mut positions = HashMap::new();
    for mut object in objects {
        let id = &object.id;
        let Some(kind) = catalog.exact(id).or_else(|| defined.get(&(id.api_version.clone(), id.kind.clone()))) else {
            problems.push(match catalog.is_failing(&id.api_version) {
                true => format!("{id}: the APIService of {} is not available", id.api_version),
                false => format!(
                    "{id}: the cluster has no kind {} in {}, and no CRD here defines it",
                    id.kind, id.api_version
                ),
            });
            continue;
        };
        match if kind.namespaced { namespace_for(call, id) } else { Ok(String::new()) } {
            Ok(namespace) => object.set_namespace(&namespace),
            Err(problem) => problems.push(format!("{id}: {problem}")),
        }
        match positions.entry(object.id.key()) {
            Entry::Vacant(entry) => {
                entry.insert(wanted.len());
                wanted.push(Wanted { kind: kind.clone(), object });
            }
            Entry::Occupied(first) if same(&wanted[*first.get()].object.body, &object.body) => {}
            Entry::Occupied(_) => problems.push(format!("{}: found more than once, with different content", object.id)),
        }
    }
    Error::unless_empty("invalid resources", &problems)?;
    Ok(wanted)
}

/// The kinds that the app's own CRDs will add, by API version and name.
fn defined_kinds(objects: &[Object]) -> HashMap<(String, String), Arc<Kind>> {
    let mut kinds = HashMap::new();
    for crd in objects.iter().filter(|object| object.id.is_crd()) {
        let spec = &crd.body["spec"];
        for version in items(&spec["versions"]) {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let kind = Kind {
                // A CRD that is only marked `exists` may leave out the plural, but has it in its name.
                plural: crd.id.name.split('.').next().unwrap_or_default().to_owned(),
                namespaced: spec["scope"] == "Namespaced",
                ..Kind::known(&api_version, text(&spec["names"]["kind"]))
            };
            kinds.insert((api_version, kind.name.clone()), Arc::new(kind));
        }
    }
    kinds
}

fn namespace_for(call: &Call, id: &Id) -> Result<String> {
    let (settings, default) = (&call.settings, &call.target.default_namespace);
    let mut namespace =
        [&settings.into_namespace, &id.namespace].into_iter().find(|name| !name.is_empty()).unwrap_or(default);
    if !settings.namespace_map.is_empty() {
        let mapped = settings.namespace_map.get(namespace).filter(|mapped| !mapped.is_empty());
        namespace = mapped.ok_or_else(|| error!("mapNs has no entry for the namespace `{namespace}`"))?;
    }
    check_path_segment(namespace).map(|()| namespace.clone())
}

/// Adds the app's labels and the nonce, and removes what is never applied.
pub fn mark(config: &Config, app: &AppLabel, wanted: &mut [Wanted]) -> Result<()> {
    let nonce = Timestamp::now().as_nanosecond().to_string();
    for Wanted { object, .. } in wanted {
        match object.annotation(keys::NONCE) {
            None => {}
            Some("") => object.annotate(keys::NONCE, &*nonce),
            Some(_) => return Err(error!("{}: the annotation {} must be empty", object.id, keys::NONCE)),
        }
        let association = object.id.association();
        let mut labels = vec![(keys::ASSOCIATION, association.as_str())];
        labels.extend(config.additional_labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        labels.push((&app.key, &app.value));
        for path in config::matching(&config.ownership_labels, object) {
            path.make(&mut object.body);
            add_labels(path, object, &labels);
        }
        for path in config::matching(&config.label_scoping, object) {
            add_labels(path, object, &[(&app.key, &app.value)]);
        }
        if !app.marks(object) {
            return Err(error!("{}: metadata.labels must be a map", object.id));
        }
        object.take_history();
        config.strip_ignored(object);
    }
    Ok(())
}

fn add_labels(path: &Path, object: &mut Object, labels: &[(&str, &str)]) {
    path.visit(&mut object.body, &mut |place| {
        if let Value::Object(map) = place {
            map.extend(labels.iter().map(|&(key, value)| (key.to_owned(), value.into())));
        }
    });
}
