//! Carries what the cluster owns from a live object into its update.

use serde_json::{Value, json};

use super::{Config, Rebase, Source};
use crate::error::Result;
use crate::object::Object;
use crate::value::{items, take, text};

impl Config {
    /// `new` as it should be sent to replace `existing`.
    pub fn rebase(&self, new: &Object, existing: &Object) -> Result<Object> {
        let mut result = new.clone();
        let (new_body, existing_body) = (new.body(), existing.body());
        inherit_metadata(&mut result, &existing_body);
        for rule in &self.rebase {
            if !rule.matcher.matches(&result) {
                continue;
            }
            match &rule.action {
                Rebase::Copy(path, sources) => {
                    let body = |source: &Source| match source {
                        Source::New => &*new_body,
                        Source::Existing => &*existing_body,
                    };
                    path.copy(result.body_mut(), &sources.iter().map(body).collect::<Vec<_>>());
                }
                Rebase::Remove(path) => path.remove(result.body_mut()),
                Rebase::Overlay(script) => {
                    let body = result.body_mut();
                    *body = script.overlay(body, &new_body, &existing_body)?;
                }
                Rebase::GeneratedSecrets => keep_generated_secrets(result.body_mut(), &existing_body),
            }
        }
        Ok(result)
    }
}

/// A package decides the labels and annotations; the rest of the metadata is the cluster's.
fn inherit_metadata(result: &mut Object, existing: &Value) {
    let metadata = result.metadata_mut();
    let mut declared = std::mem::replace(metadata, existing["metadata"].clone());
    for field in ["labels", "annotations"] {
        match take(&mut declared, field) {
            Some(value) => metadata[field] = value,
            None => drop(take(metadata, field)),
        }
    }
}

/// Older clusters link a token Secret to each ServiceAccount, and OpenShift a registry Secret.
fn keep_generated_secrets(account: &mut Value, existing: &Value) {
    for (list, purpose) in [("imagePullSecrets", "dockercfg"), ("secrets", "token"), ("secrets", "dockercfg")] {
        let prefix = format!("{}-{purpose}-", text(&existing["metadata"]["name"]));
        let mut names = items(&existing[list]).iter().map(|link| text(&link["name"]));
        let Some(name) = names.rfind(|name| name.starts_with(&prefix)) else { continue };
        let mut links = items(&account[list]).to_vec();
        if !links.iter().any(|link| link["name"] == name) {
            links.push(json!({"name": name}));
            account[list] = links.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_account_keeps_only_generated_secrets() {
        let account = |secrets: &[&str]| {
            let secrets: Vec<Value> = secrets.iter().map(|name| json!({"name": name})).collect();
            Object::new(
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}, "secrets": secrets}),
            )
        };
        let rebased = Config::defaults().rebase(&account(&["new"]), &account(&["old", "a-token-x", "a-dockercfg-y"]));
        assert_eq!(rebased.unwrap().body(), account(&["new", "a-token-x", "a-dockercfg-y"]).body());
    }
}
