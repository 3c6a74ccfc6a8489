//! Functions that are no built-ins, one of each kind.

use std::path::PathBuf;

use pkgfn_sdk::{Deploy, DeployRequest, Deployed, Document, Documents, Fetch, FetchRequest, Fetched, Function, Info};
use pkgfn_sdk::{Query, Render, Rendered, Result, SecretRef, Template, TemplateRequest, Tree, capability};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::Served;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    secret_ref: Option<SecretRef>,
    config_map: Option<String>,
    file: Option<PathBuf>,
}

/// Fetches one file that says what the function was told: its App, a Secret, an observed object and the network.
struct Probe;

impl Fetch for Probe {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("probe", "1").capability(capability::OBSERVE)
    }

    async fn fetch(&self, FetchRequest { options, context, .. }: FetchRequest<Options>) -> Result<Fetched> {
        let query = |name| Query { api_version: "v1".into(), kind: "ConfigMap".into(), name, ..Query::default() };
        let observed = options.config_map.map(|name| context.observe(&query(name))).transpose()?;
        let secret = options.secret_ref.map(|name| context.secret(&name).cloned()).transpose()?;
        let network = context.network();
        let told = json!({
            "app": format!("{}/{}", context.app().namespace, context.app().name),
            "observed": observed.map(|objects| objects[0]["data"].clone()),
            "secret": secret.map(|secret| String::from_utf8_lossy(&secret.data["key"]).into_owned()),
            "network": format!("{} {}", network.https_proxy, network.skip_tls_verify_hosts.join("+")),
            "authority": String::from_utf8_lossy(&network.ca_certificates),
        });
        let mut tree = Tree::default();
        tree.add_file("told.yml", told.to_string())?;
        Ok(Fetched::new(tree, "r1"))
    }
}

/// Adds a file, and makes no documents.
struct AddFile;

impl Render for AddFile {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("add-file", "1")
    }

    async fn render(&self, mut request: TemplateRequest<Options>) -> Result<Rendered> {
        request.tree.add_file("added.yml", "added: file")?;
        Ok(Rendered::tree(request.tree))
    }
}

/// Prints a line that only the bridge may print.
struct Mimic;

impl Render for Mimic {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("mimic", "1")
    }

    async fn render(&self, _: TemplateRequest<Options>) -> Result<Rendered> {
        Ok(Rendered::yaml("@pkgfn {\"values\": [], \"overlays\": {}}\na: 1\n"))
    }
}

/// Answers only once its `file` is removed. The file is there for as long as the call runs.
struct Hang;

struct Present(PathBuf);

impl Drop for Present {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}

impl Template for Hang {
    type Options = Options;

    async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
        let present = Present(request.options.file.unwrap());
        std::fs::write(&present.0, "")?;
        while present.0.exists() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        Ok(Documents::default())
    }
}

/// Before the applier, adds a ConfigMap. In a delete, says so.
struct Witness;

impl Deploy for Witness {
    type Options = Options;

    async fn deploy(&self, request: DeployRequest<Options>) -> Result<Deployed> {
        let mut documents = request.documents()?;
        documents.push(Document(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "witness"}})));
        Ok(Deployed::default().with_documents(documents))
    }

    async fn delete(&self, request: DeployRequest<Options>) -> Result<Deployed> {
        request.context.report.info(format_args!("witnessed the delete of {}", request.context.app().name));
        Ok(Deployed::default())
    }
}

pub fn serve() -> Vec<Served> {
    let templates = [Function::template(AddFile), Function::template(Mimic), Function::template(Hang)];
    [Function::fetch(Probe), Function::deploy(Witness)].into_iter().chain(templates).map(Served::new).collect()
}
