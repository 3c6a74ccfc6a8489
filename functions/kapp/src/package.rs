//! Turns the template stage's output into the objects to apply.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use pkgfn_memory::Reservation;
use pkgfn_sdk::Document;
use serde_json::{Number, Value};

use crate::call::Call;
use crate::chart::Chart;
use crate::cluster::{Kind, RestMapper};
use crate::config::{self, Config, Path};
use crate::error::{Error, Result, error};
use crate::keys;
use crate::object::{AppLabel, Id, Object};
use crate::record::{Footprint, StepNotes};
use crate::value::{can_be_read_back, from_yaml, items, map_numbers, same, text};

/// Sets the text of an item apart from an item that is a string.
const ITEM_MARK: &str = "\0item\0";

/// An object that the app should have.
pub struct Wanted {
    pub kind: Arc<Kind>,
    pub object: Object,
}

/// What the documents of one deploy hold.
pub struct Package {
    pub config: Arc<Config>,
    pub wanted: Vec<Wanted>,
    pub step_notes: StepNotes,
    /// Whether an earlier step has taken rendered resources out of the documents.
    pub left_out: bool,
    /// Whether an earlier step keeps the changes for a later pass.
    pub defers_changes: bool,
    /// If a helm step has made the documents. Its hooks are not among `wanted`.
    pub chart: Option<Chart>,
    yaml: Bytes,
}

impl Package {
    pub async fn read(call: &Arc<Call>, mapper: &mut RestMapper, yaml: Bytes) -> Result<Self> {
        let text = yaml.clone();
        let Parsed { mut config, mut objects, step_notes, left_out, defers_changes } =
            call.compute(move |call| parse(call, &text)).await?;
        // A script is given the time.
        if call.settings.wait && config.wait.iter().any(|rule| rule.action.script.is_some() || rule.action.is_timed()) {
            call.api.distrust_reads();
        }
        let chart = Chart::take(&yaml, &mut objects, |id| namespace_for(call, id))?;
        let wanted = place(call, mapper, objects).await?;
        check_not_empty(call, &wanted, left_out || chart.as_ref().is_some_and(Chart::has_more))?;
        let with_status = wanted.iter().filter(|it| it.kind.has_status).map(|it| it.object.id.group_kind());
        config.kinds_with_status = call.settings.wait_for_conditions.then(|| with_status.collect());
        Ok(Self { config: Arc::new(config), wanted, step_notes, left_out, defers_changes, chart, yaml })
    }

    /// Whether `mapper` has learnt that a kind is not where it was when the package was read.
    pub fn is_misplaced(&self, mapper: &RestMapper) -> bool {
        self.wanted.iter().any(|Wanted { kind, object }| {
            mapper.exact(&object.id).is_some_and(|now| now.namespaced != kind.namespaced || now.plural != kind.plural)
        })
    }

    pub async fn read_again(self, call: &Arc<Call>, mapper: &mut RestMapper) -> Result<Self> {
        drop(self.wanted);
        Self::read(call, mapper, self.yaml).await
    }

    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::default();
        self.wanted.iter().for_each(|wanted| footprint.add(&wanted.object.id));
        footprint
    }
}

/// Refuses a deploy with no object at all. One with only stand-ins is refused where it would prune.
pub fn check_not_empty(call: &Call, wanted: &[Wanted], left_out: bool) -> Result<()> {
    let is_meant = call.settings.allow_empty || call.settings.patch || left_out;
    if wanted.is_empty() && !is_meant { Err(empty_set()) } else { Ok(()) }
}

pub fn empty_set() -> Error {
    error!(
        "Trying to apply empty set of resources, which would delete all that the app has; if that is meant, add \
         --dangerous-allow-empty-list-of-resources=true to rawOptions"
    )
}

#[derive(Default)]
struct Parsed {
    config: Config,
    objects: Vec<Object>,
    step_notes: StepNotes,
    left_out: bool,
    defers_changes: bool,
}

impl Parsed {
    fn add_config(&mut self, document: &Value) -> Result<()> {
        let annotations = &document["metadata"]["annotations"];
        self.left_out |= annotations.get(keys::LEFT_OUT).is_some();
        self.defers_changes |= annotations.get(keys::DEFER_CHANGES).is_some();
        annotations.get(keys::STEP_NOTES).into_iter().try_for_each(|notes| self.step_notes.add(text(notes)))?;
        self.config.add(document)
    }
}

/// Separates the resources from the `Config` documents.
fn parse(call: &Call, yaml: &[u8]) -> Result<Parsed> {
    let documents = pkgfn_yaml::json::parse_each(yaml, item_as_text, |document| objects_of(call, document));
    let documents = documents.map_err(|cause| error!("the documents to deploy: {cause}"))?;
    let mut parsed =
        Parsed { config: Config { cancel: call.cancel_flag(), ..Config::defaults() }, ..Parsed::default() };
    let mut problems = Vec::new();
    for (index, objects) in documents.into_iter().enumerate() {
        for object in objects? {
            if let Err(problem) = accept(object, &mut parsed) {
                problems.push(format!("document {}: {problem}", index + 1));
            }
        }
    }
    Error::unless_empty("Validation errors", &problems)?;
    Ok(parsed)
}

/// One list can hold a whole app, so its items are kept as text until the document's kind is known.
fn item_as_text(item: Value) -> Value {
    if item.is_object() && can_be_read_back(&item) { format!("{ITEM_MARK}{item}").into() } else { item }
}

/// Undoes [`item_as_text`], and adds the room that this takes to `room`.
fn restore_item(item: &mut Value, room: &mut Reservation) -> Result<()> {
    if let Some(json) = text(item).strip_prefix(ITEM_MARK) {
        room.add_blocking(pkgfn_memory::parsed_size(json.as_bytes())).map_err(|cause| error!("{cause}"))?;
        *item = serde_json::from_str(json).map_err(|cause| error!("an element of `items`: {cause}"))?;
    }
    Ok(())
}

/// A document, or the items of a list.
fn objects_of(call: &Call, document: Value) -> Result<Vec<Object>> {
    if document.as_object().is_some_and(serde_json::Map::is_empty) {
        return Ok(Vec::new());
    }
    let hold = |Document(mut body)| {
        call.check_cancelled()?;
        let mut room = call.memory.reserve_blocking(0)?;
        restore_item(&mut body, &mut room)?;
        if let Some(Value::Array(items)) = body.get_mut("items") {
            items.iter_mut().try_for_each(|item| restore_item(item, &mut room))?;
        }
        map_numbers(&mut body, whole_float_as_integer);
        let mut object = Object::new(body);
        call.memory.hold(&mut object).map(|()| object)
    };
    Document(document).into_items().into_iter().map(hold).collect()
}

fn accept(object: Object, parsed: &mut Parsed) -> Result<()> {
    if object.id.api_version == config::API_VERSION {
        return parsed.add_config(&object.body()).map_err(|cause| cause.at("kapp Config"));
    }
    if object.id.api_version.is_empty() && !object.body().is_object() {
        return Err(error!("expected a resource, which is a map"));
    }
    let id = &object.id;
    for (field, value) in [("apiVersion", &id.api_version), ("kind", &id.kind), ("metadata.name", &id.name)] {
        if value.is_empty() {
            return Err(error!("{field} must be a string that is not empty"));
        }
    }
    check_path_segment(&id.name).map_err(|cause| cause.at(id))?;
    if object.label(keys::CONFIG).is_some() {
        let body = object.body();
        let source = body["data"]["config.yml"].as_str().filter(|_| id.is("", "ConfigMap"));
        let source = source
            .ok_or_else(|| error!("{id}: the label {} needs a ConfigMap with the key config.yml", keys::CONFIG))?;
        from_yaml(source)
            .and_then(|document| parsed.config.add(&document))
            .map_err(|cause| cause.at(format_args!("{id}: config.yml")))?;
    }
    parsed.objects.push(object);
    Ok(())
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
async fn place(call: &Call, mapper: &mut RestMapper, objects: Vec<Object>) -> Result<Vec<Wanted>> {
    if objects.iter().any(|object| mapper.exact(&object.id).is_none()) {
        mapper.refresh(call).await?;
    }
    let defined = defined_kinds(&objects);
    let (mut wanted, mut problems) = (Vec::<Wanted>::new(), Vec::new());
    let (mut positions, mut heading) = (HashMap::new(), None);
    for mut object in objects {
        let id = &object.id;
        let Some(kind) = mapper.exact(id).or_else(|| defined.get(&(id.api_version.clone(), id.kind.clone()))) else {
            heading.get_or_insert(match mapper.is_failing(&id.api_version) && !call.settings.ignore_failing_apis {
                true => format!("unable to retrieve the complete list of server APIs: {}", id.api_version),
                false => format!("Expected to find kind '{}/{}', but did not", id.api_version, id.kind),
            });
            problems.push(match mapper.is_failing(&id.api_version) {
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
            Entry::Occupied(first) if same(&wanted[*first.get()].object.body(), &object.body()) => {}
            Entry::Occupied(_) => {
                heading.get_or_insert("Uniqueness errors".to_owned());
                problems.push(format!("Found resource '{}' multiple times with different content", object.id));
            }
        }
    }
    Error::unless_empty(heading.as_deref().unwrap_or("Validation errors"), &problems)?;
    Ok(wanted)
}

/// The kinds that the app's own CRDs will add, by API version and name.
fn defined_kinds(objects: &[Object]) -> HashMap<(String, String), Arc<Kind>> {
    let mut kinds = HashMap::new();
    for crd in objects.iter().filter(|object| object.id.is_crd()) {
        let spec = &crd.body()["spec"];
        for version in items(&spec["versions"]) {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let kind = Kind {
                // A CRD that is only marked `exists` may leave out the plural, but has it in its name.
                plural: crd.id.name.split('.').next().unwrap_or_default().to_owned(),
                namespaced: spec["scope"] == "Namespaced",
                has_status: version["subresources"]["status"].is_object(),
                ..Kind::known(&api_version, text(&spec["names"]["kind"]))
            };
            // These become parts of a path as they are. The API server takes no CRD with other characters.
            let is_dns_name = |name: &str| {
                name.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
            };
            if [text(&spec["group"]), text(&version["name"]), &kind.plural].into_iter().all(is_dns_name) {
                kinds.insert((api_version, kind.name.clone()), Arc::new(kind));
            }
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
pub fn mark(call: &Call, config: &Config, app: &AppLabel, wanted: &mut [Wanted]) -> Result<()> {
    for Wanted { object, .. } in wanted {
        call.check_cancelled()?;
        if object.has(keys::NONCE) || object.has(keys::RENEW_DURATION) {
            call.api.distrust_reads();
        }
        match object.annotation(keys::NONCE) {
            None => {}
            Some("") => object.annotate(keys::NONCE, &call.deploy_id),
            Some(_) => return Err(error!("{}: the annotation {} must be empty", object.id, keys::NONCE)),
        }
        let association = object.id.association();
        let mut labels = vec![(keys::ASSOCIATION, association.as_str())];
        labels.extend(config.additional_labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        labels.push((&app.key, &app.value));
        for path in config::matching(&config.ownership_labels, object) {
            path.make(object.body_mut());
            add_labels(path, object, &labels)?;
        }
        for path in config::matching(&config.label_scoping, object) {
            add_labels(path, object, &[(&app.key, &app.value)])?;
        }
        if !app.marks(object) {
            return Err(error!("{}: metadata.labels must be a map", object.id));
        }
        object.take_history();
        config.strip_ignored(object);
        call.memory.hold(object)?;
    }
    Ok(())
}

fn add_labels(path: &Path, object: &mut Object, labels: &[(&str, &str)]) -> Result<()> {
    let fits = path.check_reaches_maps(object.body_mut());
    fits.map_err(|cause| error!("{}: the labels at the path {path} cannot be set: {cause}", object.id))?;
    path.visit(object.body_mut(), &mut |place| {
        if let Value::Object(map) = place {
            map.extend(labels.iter().map(|&(key, value)| (key.to_owned(), value.into())));
        }
    });
    Ok(())
}
