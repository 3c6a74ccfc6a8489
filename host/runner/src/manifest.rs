//! Reads Apps, Packages, PackageInstalls, PackageFunctions, Secrets and ConfigMaps.

mod apps;
mod compile;
pub mod images;
pub mod legacy;
pub mod marker;
mod references;
pub mod schema;
mod stages;
mod step;

pub use compile::{Schemas, compile, decompile, specs, steps_in};
use pkgfn_sdk::options::{Options, Schema, derive_schema};
use pkgfn_sdk::{Error, Result};
pub use references::{References, reference_from_json};
use schema::{AppSpec, InstallSpec, Manifest, PackageFunctionSpec, PackageSpec};
pub use stages::steps_of;
pub use step::parse_duration;
use step::parse_step;

use crate::Origin;

/// The versions that each kind is read in.
const KINDS: [(&str, &[&str]); 4] = [
    ("App", &["kappctrl.k14s.io/v1alpha1"]),
    ("PackageInstall", &["packaging.carvel.dev/v1alpha1"]),
    ("Package", &["data.packaging.carvel.dev/v1alpha1"]),
    ("PackageFunction", &["data.packaging.carvel.dev/v1alpha1", "data.packaging.carvel.dev/v1alpha2"]),
];

/// What some files hold. Objects of other kinds, such as an App's service account, are passed over.
#[derive(Default)]
pub struct Manifests {
    apps: Vec<Read<AppSpec>>,
    installs: Vec<Read<InstallSpec>>,
    packages: Vec<Read<PackageSpec>>,
    /// The PackageFunctions.
    pub functions: Vec<Read<PackageFunctionSpec>>,
    /// The Secrets and ConfigMaps.
    pub references: References,
    /// What was passed over, to explain why there is nothing to run.
    others: Vec<Origin>,
}

/// A valid manifest, and where it is written.
pub struct Read<S> {
    /// The manifest.
    pub manifest: Manifest<S>,
    /// Its place in its file.
    pub origin: Origin,
}

impl Manifests {
    /// Adds the documents of one file, YAML or JSON, and reports all that is wrong with them.
    pub fn add_file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let documents = pkgfn_yaml::json::parse_located(content).map_err(|error| Error::yaml(name, error))?;
        Error::check(documents.into_iter().filter_map(|document| self.add(Origin::new(name, document)).err()))
    }

    fn add(&mut self, origin: Origin) -> Result<()> {
        let object = origin.value();
        let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            return Err(origin.place(
                Error::new("this document has no `apiVersion` and `kind`").help("pass a values file with --values"),
            ));
        };
        if let Some((_, versions)) = KINDS.iter().find(|(known, _)| *known == kind)
            && !versions.contains(&api_version)
        {
            let is_carvel = api_version.contains("k14s.io") || api_version.contains("carvel.dev");
            if is_carvel {
                let error = Error::new(format!("unknown version `{api_version}` of {kind}"));
                return Err(origin.join("/apiVersion").place(error.help(format_args!("use `{}`", versions[0]))));
            }
            self.others.push(origin);
            return Ok(());
        }
        match (api_version, kind) {
            (_, "App") => self.apps.push(read(origin)?),
            (_, "PackageInstall") => self.installs.push(read(origin)?),
            (_, "Package") => self.packages.push(read(origin)?),
            (_, "PackageFunction") => self.functions.push(read(origin)?),
            ("v1", "Secret" | "ConfigMap") => self.references.add(object).map_err(|error| origin.place(error))?,
            ("v1", "List") => {
                let items = 0..object["items"].as_array().map_or(0, Vec::len);
                Error::check(items.filter_map(|index| self.add(origin.join(&format!("/items/{index}"))).err()))?;
            }
            _ => self.others.push(origin),
        }
        Ok(())
    }
}

fn read<S: Options>(origin: Origin) -> Result<Read<S>> {
    Ok(Read { manifest: typed(&origin)?, origin })
}

/// Reads what is at a place, with a file, a line and a suggestion for each wrong field.
fn typed<T: Options>(origin: &Origin) -> Result<T> {
    // Building a schema costs more than a small package's rendering, so it is kept for what serde refuses.
    T::deserialize(origin.value()).or_else(|_| {
        let schema = Schema::new(derive_schema::<T>()).with_noun("field");
        let value = schema.check(origin.value().clone(), |pointer, error| origin.join(pointer).place(error))?;
        T::deserialize(&value).map_err(|_| origin.place(Error::new("a field has a value of the wrong type")))
    })
}
