//! The manifests of a release. They use kapp-controller's own fields, so that any repository can carry them.

use pkgfn_oci::Reference;
use pkgfn_planner::images::{ImagesLock, LOCK_FILE};
use pkgfn_sdk::{Result, Tree};
use pkgfn_yaml::json::emit;
use serde_json::{Value, json};

use crate::Described;

const PACKAGES: &str = "data.packaging.carvel.dev/v1alpha1";
const NAME_HELP: &str = "The name that steps give as `ref`.";
const RUNTIME_HELP: &str =
    "How its server runs: a PackageFunction's `spec.runtime`, such as `replicas` and `resources`.";

/// The files of the bundle that installs a function.
pub fn files(function: &Described, runtime: &Value, image: &Reference) -> Result<Tree> {
    let mut lock = ImagesLock::parse(LOCK_FILE, b"")?;
    lock.add(&image.to_string())?;
    let object = json!({
        "apiVersion": "data.packaging.carvel.dev/v1alpha2",
        "kind": "PackageFunction",
        "metadata": {"name": function.name},
        "spec": {"function": image.to_string(), "optionsSchema": {"openAPIv3": function.options_schema}},
    });
    let values = format!(
        "#@data/values-schema\n---\n#@schema/desc {NAME_HELP:?}\nname: {:?}\n\
         #@schema/desc {RUNTIME_HELP:?}\n#@schema/type any=True\nruntime: {runtime}\n",
        function.name
    );
    let mut files = Tree::default();
    files.add_file(LOCK_FILE, lock.text())?;
    files.add_file("config/function.yml", emit(&object))?;
    files.add_file("config/values-schema.yml", values)?;
    files.add_file("config/overlay.yml", include_str!("../../templates/bundle/overlay.yml"))?;
    files.add_file("config/kapp.yml", include_str!("../../templates/bundle/kapp.yml"))?;
    files.add_file("config/kbld.yml", include_str!("../../templates/bundle/kbld.yml"))?;
    Ok(files)
}

/// The Package of this version. It has no time of release, which would differ between two runs.
pub fn package(function: &Described, runtime: &Value, name: &str, bundle: &Reference) -> String {
    let values = json!({
        "name": {"type": "string", "default": function.name, "description": NAME_HELP},
        "runtime": {"type": "object", "default": runtime, "description": RUNTIME_HELP},
    });
    emit(&json!({
        "apiVersion": PACKAGES,
        "kind": "Package",
        "metadata": {"name": format!("{name}.{}", function.version)},
        "spec": {
            "refName": name,
            "version": function.version,
            "valuesSchema": {"openAPIv3": {"type": "object", "additionalProperties": false, "properties": values}},
            "template": {"spec": {
                "fetch": [{"imgpkgBundle": {"image": bundle.to_string()}}],
                "template": [{"ytt": {"paths": ["config"]}}, {"kbld": {"paths": ["-", LOCK_FILE]}}],
                "deploy": [{"kapp": {}}],
            }},
        },
    }))
}

/// The PackageMetadata of all versions.
pub fn metadata(function: &Described, name: &str) -> String {
    let categories: Vec<_> = function.stages.iter().map(|stage| format!("{stage}-function")).collect();
    emit(&json!({
        "apiVersion": PACKAGES,
        "kind": "PackageMetadata",
        "metadata": {"name": name},
        "spec": {"displayName": function.name, "shortDescription": function.summary, "categories": categories},
    }))
}
