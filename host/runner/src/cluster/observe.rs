//! Answers a function's queries from the cluster.

use kube::api::ListParams;
use kube::core::Request;
use pkgfn_sdk::{Error, Query, Result, ResultExt};
use serde_json::Value;

use super::{Cluster, group_version, objects};

impl Cluster {
    /// The objects that match a query. A kind that the cluster does not serve has none.
    pub async fn observe(&self, query: &Query, default_namespace: &str) -> Result<Vec<Value>> {
        let what = || format!("observing {} {}", query.kind, query.name).trim_end().to_owned();
        self.read(query, default_namespace).await.with_context(what)
    }

    async fn read(&self, query: &Query, default_namespace: &str) -> Result<Vec<Value>> {
        let Some(collection) = self.collection(query, default_namespace).await? else { return Ok(Vec::new()) };
        let objects = if query.name.is_empty() {
            let list = self.send(collection.list(&label_selector(query)?)).await?.unwrap_or_default();
            list["items"].as_array().cloned().unwrap_or_default()
        } else {
            self.get(&collection, &query.name).await?.into_iter().collect()
        };
        let complete = |object: Value| {
            let Value::Object(mut fields) = object else { return None };
            // The items of a list have no type of their own.
            fields.insert("apiVersion".into(), query.api_version.as_str().into());
            fields.insert("kind".into(), query.kind.as_str().into());
            fields.get_mut("metadata")?.as_object_mut()?.shift_remove("managedFields");
            Some(Value::Object(fields))
        };
        let objects: Vec<_> = objects.into_iter().filter_map(complete).collect();
        Ok(pkgfn_wire::select(&objects, query, default_namespace))
    }

    async fn collection(&self, query: &Query, default_namespace: &str) -> Result<Option<Request>> {
        let served = match group_version(&query.api_version)? {
            ("", version) => self.call(self.client.list_core_api_resources(version)).await?,
            _ => self.call(self.client.list_api_group_resources(&query.api_version)).await?,
        };
        let mut resources = served.into_iter().flat_map(|served| served.resources);
        let Some(found) = resources.find(|it| it.kind == query.kind && !it.name.contains('/')) else { return Ok(None) };
        let namespace = if query.namespace.is_empty() { default_namespace } else { &query.namespace };
        objects(&query.api_version, &found.name, found.namespaced.then_some(namespace)).map(Some)
    }
}

fn label_selector(query: &Query) -> Result<ListParams> {
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    if let Some((key, _)) = query.labels.iter().find(|(key, value)| !is_plain(key) || !is_plain(value)) {
        return Err(Error::new(format!("the label `{key}` or its value is not valid")));
    }
    let terms: Vec<_> = query.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    Ok(ListParams::default().labels(&terms.join(",")))
}
