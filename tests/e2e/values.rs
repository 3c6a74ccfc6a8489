//! `pkgfn values` and `--set`.

mod check;
mod listing;
mod set;

use pkgfn_fixture::Folder;
use serde_json::{Value, json};

/// A ytt template that prints its data values.
pub const ECHO: &str = "#@ load('@ytt:data', 'data')\nseen: #@ data.values\n";

/// The Package `shop.example.com`, with inline files.
pub fn package(files: &[(&str, &str)], template: Value, schema: Value) -> String {
    let paths: Value = files.iter().copied().collect();
    let mut spec = json!({
        "refName": "shop.example.com",
        "version": "1.0.0",
        "template": {"spec": {"fetch": [{"inline": {"paths": paths}}], "template": template}},
    });
    if !schema.is_null() {
        spec["valuesSchema"] = json!({"openAPIv3": schema});
    }
    let metadata = json!({"name": "shop.example.com.1.0.0"});
    json!({"apiVersion": "data.packaging.carvel.dev/v1alpha1", "kind": "Package", "metadata": metadata, "spec": spec})
        .to_string()
}

/// A PackageInstall of it, with its values in the Secret `mine`.
pub fn install(values: &str) -> String {
    format!(
        "apiVersion: packaging.carvel.dev/v1alpha1\nkind: PackageInstall\nmetadata: {{name: shop}}\nspec:\n  \
         packageRef: {{refName: shop.example.com, versionSelection: {{}}}}\n  values: [secretRef: {{name: mine}}]\n\
         ---\napiVersion: v1\nkind: Secret\nmetadata: {{name: mine}}\nstringData: {{values.yml: {}}}\n",
        json!(values)
    )
}

/// A folder whose package.yml has one ytt step, with these files and [`ECHO`].
fn ytt_folder(files: &[(&str, &str)], schema: Value) -> Folder {
    let files = [files, &[("echo.yml", ECHO)]].concat();
    Folder::with_files(&[("package.yml", &package(&files, json!([{"ytt": {}}]), schema))])
}

/// The command, with `-f package.yml`.
fn command(folder: &Folder, name: &str, more: &[&str]) -> std::process::Command {
    let mut command = crate::support::pkgfn(folder, &[name, "-f", "package.yml"]);
    command.args(more);
    command
}
