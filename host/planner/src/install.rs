//! What a PackageInstall adds to its Package, and which step gets each part of that.

use std::collections::BTreeMap;
use std::mem;

use pkgfn_sdk::proto::{Reference, reference::Kind};
use pkgfn_sdk::{Error, Result, Stage, ValuesFile, capability};
use pkgfn_wire::Description;
use serde_json::{Map, Value, json};

use crate::kapp_controller::plain;
use crate::schema::{InstallSpec, Manifest, given};
use crate::step::Step;

const PREFIX: &str = "ext.packaging.carvel.dev/";
const OVERLAYS: &str = "ytt-paths-from-secret-name";
const VALUES_AS_OVERLAYS: &str = "ytt-data-values-overlays";
const HELM_VALUES: &str = "helm-template-values-from-secret-name";
/// Each with the option that it sets.
const HELM_SETTINGS: [(&str, &str); 2] = [("helm-template-name", "name"), ("helm-template-namespace", "namespace")];
const FETCH_SOURCES: [&str; 6] =
    ["/git", "/helmChart/repository", "/http", "/image", "/imgpkgBundle", "/githubRelease"];

/// A PackageInstall's values and `ext.packaging.carvel.dev/` annotations, less those that a step has taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Install {
    /// For the first step that takes values.
    pub values: Vec<Values>,
    /// Secrets, whose keys are more files for the first ytt step.
    pub overlays: Vec<String>,
    /// The annotations for fetch steps and for the first helm step, without their prefix.
    annotations: BTreeMap<String, String>,
    /// The `key` of each `secretRef`, by Secret. One that names no key asks for all.
    keys: BTreeMap<String, Vec<Option<String>>>,
}

/// One source of a step's values.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Each key of a Secret.
    Secret(String),
    /// A file that has been read.
    File(ValuesFile),
}

impl Install {
    /// `steps` are the Package's.
    pub(crate) fn new(install: &Manifest<InstallSpec>, steps: &[Step]) -> Self {
        let mut own = Self::of_annotations(&install.metadata.annotations.clone().unwrap_or_default());
        own.overlays = own.numbered(OVERLAYS);
        let templates = steps.iter().filter(|step| step.stage == Stage::Template);
        let as_overlays = own.annotations.contains_key(VALUES_AS_OVERLAYS) && !plain::helm_comes_first(templates);
        for secret in install.spec.values.iter().flatten().map(|values| &values.secret_ref) {
            match as_overlays {
                true => own.overlays.push(secret.name.clone()),
                false => own.values.push(Values::Secret(secret.name.clone())),
            }
            own.keys.entry(secret.name.clone()).or_default().push(given(&secret.key));
        }
        own
    }

    /// Only what kapp-controller cannot hand to a step in a marker: the annotations for fetch and helm steps.
    pub fn of_annotations(annotations: &BTreeMap<String, String>) -> Self {
        let own = annotations.iter().filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?.into(), value.clone())));
        Self { annotations: own.collect(), ..Self::default() }
    }

    /// Hands out to some steps, in order, what is theirs. Returns the place of the step that gets values, with them.
    pub(crate) fn give(&mut self, steps: &mut [(Step, &Description)]) -> Option<(usize, Vec<Values>)> {
        let first = |wanted: &dyn Fn(&Step, &Description) -> bool| {
            steps.iter().position(|(step, function)| step.stage == Stage::Template && wanted(step, function))
        };
        // kapp-controller passes over cue.
        let values = first(&|step, function| function.can(capability::VALUES) && !step.calls("cue"));
        let ytt = first(&|step, function| step.is_built_in("ytt", function));
        // It also gives the annotations to the first helm step that it can see, whatever a marker has before that.
        let helm = [
            first(&|step, function| step.is_built_in("helm", function)),
            first(&|step, _| step.calls("helm") && plain::field(step, false).is_some()),
        ];
        for (index, (step, function)) in steps.iter_mut().enumerate() {
            if step.stage == Stage::Fetch && step.is_built_in("vendir", function) {
                self.give_fetch_secret(step);
            } else if helm.contains(&Some(index)) {
                self.give_helm_settings(&mut step.options);
            } else if ytt == Some(index) {
                add_secrets(&mut step.options, &["inline", "pathsFrom"], mem::take(&mut self.overlays));
            }
        }
        if helm[0].is_some() {
            self.annotations.retain(|name, _| !is_for_helm(name));
        }
        values.map(|index| (index, mem::take(&mut self.values)))
    }

    fn give_fetch_secret(&mut self, step: &mut Step) {
        let name = format!("fetch-{}-secret-name", step.number.saturating_sub(1));
        let source = FETCH_SOURCES.into_iter().find(|it| step.options.pointer(it).is_some_and(Value::is_object));
        if let Some(source) = source.and_then(|source| step.options.pointer_mut(source))
            && let Some(secret) = self.annotations.remove(&name)
        {
            source["secretRef"] = json!({"name": secret});
        }
    }

    fn give_helm_settings(&self, options: &mut Value) {
        for (annotation, field) in HELM_SETTINGS {
            if let (Some(value), Some(options)) = (self.annotations.get(annotation), options.as_object_mut()) {
                options.insert(field.into(), value.as_str().into());
            }
        }
        add_secrets(options, &["valuesFrom"], self.numbered(HELM_VALUES));
    }

    /// The Secrets of `NAME`, `NAME.0`, `NAME.1` and so on; the map has them in the order of their suffixes.
    fn numbered(&self, name: &str) -> Vec<String> {
        self.annotations.iter().filter(|(key, _)| is_numbered(key, name)).map(|(_, secret)| secret.clone()).collect()
    }

    /// Fails if something is left for a stage whose steps have all had their turn. kapp-controller drops it in silence.
    pub fn check_taken(&self, stage: Stage) -> Result<()> {
        let mut errors = Vec::new();
        if stage == Stage::Template && !self.values.is_empty() {
            let error = Error::new("no template step takes the PackageInstall's values");
            errors
                .push(error.help("remove them, or add a step that takes values; a cue step has its own `valuesFrom`"));
        }
        if stage == Stage::Template && !self.overlays.is_empty() {
            let help = format!("remove its annotations `{PREFIX}{OVERLAYS}` and `{PREFIX}{VALUES_AS_OVERLAYS}`");
            errors.push(Error::new("no ytt step takes the PackageInstall's overlays").help(help));
        }
        for name in self.annotations.keys() {
            let missing = match stage {
                Stage::Template if is_for_helm(name) => "there is no helm step",
                Stage::Fetch if name.starts_with("fetch-") && name.ends_with("-secret-name") => {
                    "no fetch step of that number, counted from 0, takes a `secretRef`"
                }
                _ => continue,
            };
            let error = Error::new(format!("the annotation `{PREFIX}{name}` reaches no step: {missing}"));
            errors.push(error.help("correct it in the PackageInstall, or remove it"));
        }
        Error::check(errors)
    }

    /// Fails if the PackageInstall asks for a part of this Secret. kapp-controller would use all of it.
    pub fn check_keys(&self, secret: &Reference) -> Result<()> {
        let asked = self.keys.get(&secret.name).filter(|_| secret.kind() == Kind::Secret);
        let Some(mut asked) = asked.and_then(|keys| keys.iter().cloned().collect::<Option<Vec<_>>>()) else {
            return Ok(());
        };
        asked.dedup();
        if asked.iter().eq(secret.data.keys()) {
            return Ok(());
        }
        let list = |keys: Vec<&String>| keys.iter().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ");
        let (asked, all) = (list(asked.iter().collect()), list(secret.data.keys().collect()));
        Err(Error::new(format!(
            "the PackageInstall asks for the key {asked} of the Secret `{}`, but kapp-controller ignores \
             `secretRef.key` and would use all its keys, in this order: {all}",
            secret.name
        ))
        .help("give these values a Secret of their own, or remove `key`"))
    }
}

fn is_numbered(key: &str, name: &str) -> bool {
    key.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn is_for_helm(annotation: &str) -> bool {
    is_numbered(annotation, HELM_VALUES) || HELM_SETTINGS.iter().any(|(name, _)| *name == annotation)
}

/// Appends a `secretRef` for each Secret to a list. Options of the wrong shape are left for validation to report.
fn add_secrets(options: &mut Value, path: &[&str], secrets: Vec<String>) {
    if secrets.is_empty() {
        return;
    }
    let list = path.iter().try_fold(options, |value, key| {
        if value.is_null() {
            *value = Map::new().into();
        }
        Some(value.as_object_mut()?.entry(*key).or_insert(Value::Null))
    });
    let added = secrets.into_iter().map(|name| json!({"secretRef": {"name": name}}));
    match list {
        Some(Value::Array(list)) => list.extend(added),
        Some(list @ Value::Null) => *list = added.collect(),
        _ => {}
    }
}
