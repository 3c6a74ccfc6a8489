//! One test case: what a package is given, and what must come of it.

use std::path::{Path, PathBuf};

use pkgfn_planner::Origin;
use pkgfn_sdk::{Error, Result, ValuesFile};
use pkgfn_wire::{Schema, derive_schema, yaml_error};
use pkgfn_yaml::json::{Located, emit, parse_all, parse_located};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::objects::{Objects, WrittenObjects};
use crate::arguments::PackageArguments;
use crate::inputs;

const ENDINGS: [&str; 3] = [".test.yml", ".test.yaml", ".test.json"];
/// How the name of a case's snapshot ends.
pub const SNAPSHOT: &str = ".snapshot.yml";

/// A case's file.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Written {
    #[serde(default)]
    files: Vec<PathBuf>,
    app: Option<String>,
    namespace: Option<String>,
    kubernetes_version: Option<String>,
    #[serde(default, rename = "kubernetesAPIs")]
    kubernetes_apis: Vec<String>,
    kapp_controller_version: Option<String>,
    #[serde(default)]
    observed: Vec<PathBuf>,
    #[serde(default)]
    values_files: Vec<PathBuf>,
    values: Option<Map<String, Value>>,
    expect: Expect,
}

#[derive(Deserialize, JsonSchema)]
struct Expect {
    #[serde(default)]
    snapshot: bool,
    #[serde(default)]
    objects: Vec<WrittenObjects>,
    error: Option<String>,
}

/// All that decides which app a case runs. Cases that agree in it share a fetch.
#[derive(PartialEq)]
pub struct Setting {
    pub files: Vec<PathBuf>,
    app: Option<String>,
    namespace: Option<String>,
    kubernetes_version: Option<String>,
    kubernetes_apis: Vec<String>,
    kapp_controller_version: Option<String>,
}

pub struct Case {
    /// The path of its file.
    pub name: String,
    folder: PathBuf,
    pub setting: Setting,
    pub observed: Vec<PathBuf>,
    /// Each is named by its path.
    pub values: Vec<ValuesFile>,
    pub snapshot: Option<PathBuf>,
    pub objects: Vec<Objects>,
    /// A part of the error's message.
    pub error: Option<String>,
}

/// The path of a case's file, without its ending. `None` for any other file.
pub fn stem(file: &Path) -> Option<&str> {
    let name = file.to_str()?;
    ENDINGS.iter().find_map(|ending| name.get(..name.to_ascii_lowercase().strip_suffix(ending)?.len()))
}

impl Case {
    /// `manifests` are those of the command line.
    pub fn read(file: &Path, manifests: &[PathBuf]) -> Result<Self> {
        let (name, content) = (inputs::name_of(file), inputs::read(file)?);
        let documents = parse_located(&content).map_err(|error| yaml_error(&name, error))?;
        let [document] = <[_; 1]>::try_from(documents).map_err(|all| {
            let error = Error::new(format!("a case is one YAML document, and this file has {}", all.len()));
            error.at(&name, all.get(1).map_or(0, |second| second.line_of("")))
        })?;
        let origin = Origin::new(&name, document.clone());
        let schema = Schema::new(derive_schema::<Written>()).with_noun("field");
        let checked = schema.check(document.value.clone(), |pointer, error| origin.join(pointer).place(error))?;
        let written: Written = serde_json::from_value(checked).map_err(|error| origin.place(error.into()))?;
        let Expect { snapshot, objects, error } = written.expect;
        check_expect(&origin.join("/expect"), snapshot || !objects.is_empty())?;
        let objects = objects
            .into_iter()
            .enumerate()
            .map(|(at, it)| Objects::new(it, origin.join(&format!("/expect/objects/{at}"))));
        let objects: Vec<_> = objects.collect();
        Error::check(objects.iter().filter_map(|it| it.as_ref().err().cloned()))?;

        let folder = file.parent().unwrap_or(Path::new(""));
        let beside = |paths: Vec<PathBuf>| {
            paths.iter().map(|path| Path::new(".").join(folder).join(path)).map(tidy).collect::<Vec<_>>()
        };
        let mut values = Vec::new();
        for path in beside(written.values_files) {
            let data = inputs::read(&path).map_err(|error| origin.join("/valuesFiles").place(error))?;
            values.push(ValuesFile { name: inputs::name_of(&path), data: data.into() });
        }
        let own = written.values.filter(|own| !own.is_empty()).map(|_| own_values(&content, &document));
        values.extend(own.map(|text| ValuesFile { name: name.clone(), data: text.into() }));
        let Written { app, namespace, kubernetes_version, kubernetes_apis, kapp_controller_version, .. } = written;
        let files = with_package(beside(written.files), manifests, folder).map_err(|error| error.at(&name, 0))?;
        Ok(Self {
            setting: Setting { files, app, namespace, kubernetes_version, kubernetes_apis, kapp_controller_version },
            observed: beside(written.observed),
            snapshot: stem(file).filter(|_| snapshot).map(|stem| format!("{stem}{SNAPSHOT}").into()),
            objects: objects.into_iter().flatten().collect(),
            folder: Path::new(".").join(folder).canonicalize()?,
            name,
            values,
            error,
        })
    }

    /// Whether a file is in the case's folder or below it, where whoever sees a snapshot sees it too.
    pub fn holds(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| file.starts_with(&self.folder))
    }
}

impl Setting {
    pub fn arguments(&self) -> PackageArguments {
        PackageArguments {
            files: self.files.clone(),
            app: self.app.clone(),
            namespace: self.namespace.clone(),
            kubernetes_version: self.kubernetes_version.clone(),
            kubernetes_apis: self.kubernetes_apis.clone(),
            kapp_controller_version: self.kapp_controller_version.clone(),
            ..PackageArguments::default()
        }
    }
}

/// Refuses what would pass whatever the package does.
fn check_expect(expect: &Origin, has_output: bool) -> Result<()> {
    for (key, value) in expect.value().as_object().into_iter().flatten() {
        let error = match (key.as_str(), value) {
            (_, Value::Null) => Error::new(format!("`expect.{key}` has no value")),
            ("error", Value::String(text)) if text.trim().is_empty() => {
                Error::new("`expect.error` is empty").help("give a part of the error's message")
            }
            ("error", _) if has_output => Error::new("a case expects either an error or output, and this one has both"),
            _ => continue,
        };
        return Err(expect.join(&format!("/{key}")).place(error));
    }
    Ok(())
}

/// Drops a leading `./`, but not from a file named `-`, which is not stdin here.
fn tidy(path: PathBuf) -> PathBuf {
    path.strip_prefix(".")
        .ok()
        .filter(|rest| *rest != Path::new("-") && *rest != Path::new(""))
        .map_or(path.clone(), Into::into)
}

/// A case's own manifests after the package's, unless they have a package themselves.
fn with_package(own: Vec<PathBuf>, given: &[PathBuf], folder: &Path) -> Result<Vec<PathBuf>> {
    if inputs::read_manifests(&own)?.has_steps() {
        return Ok(own);
    }
    let mut files = given.to_vec();
    if files.is_empty() {
        let (start, here) = (Path::new(".").join(folder).canonicalize()?, Path::new(".").canonicalize()?);
        let mut candidates =
            start.ancestors().flat_map(|folder| ["package.yml", "package.yaml"].map(|it| folder.join(it)));
        let missing =
            || Error::new("there is no package.yml in this case's folder or above it").help("name the package with -f");
        let found = candidates.find(|file| file.is_file()).ok_or_else(missing)?;
        files.push(found.strip_prefix(&here).unwrap_or(&found).into());
    }
    files.extend(own);
    Ok(files)
}

/// The case's `values` as a file. Where it can be, that is the case's text with all else blanked, so that an error has
/// the right line.
fn own_values(content: &[u8], document: &Located) -> String {
    let (values, first) = (&document.value["values"], document.line_of("/values"));
    let keys = document.value.as_object().into_iter().flat_map(Map::keys);
    let next = keys.map(|key| document.line_of(&format!("/{key}"))).filter(|line| *line > first).min();
    let text = pkgfn_yaml::decode(content).unwrap_or_default();
    let lines = (1..next.unwrap_or(usize::MAX)).zip(text.lines()).map(|(number, line)| match number.cmp(&first) {
        std::cmp::Ordering::Less => "\n".to_owned(),
        std::cmp::Ordering::Equal => format!("{}\n", line.replacen("values:", "       ", 1)),
        std::cmp::Ordering::Greater => format!("{line}\n"),
    });
    let excerpt: String = lines.collect();
    if parse_all(excerpt.as_bytes()).is_ok_and(|read| read == std::slice::from_ref(values)) {
        excerpt
    } else {
        emit(values)
    }
}
