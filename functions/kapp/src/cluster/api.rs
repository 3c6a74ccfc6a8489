//! Reads and writes objects of any kind.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::transport::{Api, ApiError, Request};
use crate::object::{Id, Live, Object};
use crate::value::{text, tree_size};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const JSON: &str = "application/json";
/// A text up to this long is counted only once it is parsed, which saves a pass over it.
const SMALL_JSON: usize = 128 << 10;

type Result<T> = std::result::Result<T, ApiError>;

/// One version of a kind, and where its objects are.
#[derive(Debug)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
    pub listable: bool,
    pub deletable: bool,
}

impl Kind {
    /// A namespaced kind of Kubernetes itself, which needs no discovery.
    pub fn known(api_version: &str, name: &str) -> Self {
        let (api_version, plural) = (api_version.to_owned(), format!("{}s", name.to_lowercase()));
        Self { api_version, name: name.to_owned(), plural, namespaced: true, listable: true, deletable: true }
    }

    /// The path of the objects in `namespace`, or of all if that is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let (root, group_version) = match self.api_version.split_once('/') {
            Some((group, version)) => ("apis", format!("{}/{}", escape(group), escape(version))),
            None => ("api", escape(&self.api_version)),
        };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
        format!("/{root}/{group_version}{scope}/{}", escape(&self.plural))
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), escape(name))
    }

    fn path_of(&self, id: &Id) -> String {
        self.path(&id.namespace, &id.name)
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// One `name=value` of a query string.
pub fn query(name: &str, value: impl std::fmt::Display) -> String {
    format!("{name}={}", escape(&value.to_string()))
}

pub struct Listing {
    pub objects: Vec<Live>,
    pub resource_version: String,
}

#[derive(Clone, Copy)]
pub enum Patch {
    Merge,
    Apply,
}

impl Api {
    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Live>> {
        match self.json(&Request::get(kind.path(namespace, name))).await {
            Ok(body) => self.live(body).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The objects that `selector`, a part of a query string, picks.
    pub async fn list(&self, kind: &Kind, namespace: &str, selector: &str) -> Result<Listing> {
        self.listing(kind, Request::get(format!("{}?{selector}", kind.collection(namespace)))).await
    }

    /// Like [`Api::list`], for an API that may well be broken, and is not worth waiting for.
    pub async fn list_once(&self, kind: &Kind, namespace: &str, selector: &str) -> Result<Listing> {
        let request = Request::get(format!("{}?{selector}", kind.collection(namespace)));
        self.listing(kind, Request { attempts: 1, ..request }).await
    }

    async fn listing(&self, kind: &Kind, request: Request) -> Result<Listing> {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(default)]
            metadata: Value,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let answer = self.send(&request).await?;
        let List { metadata, items } = serde_json::from_slice(answer.body()).map_err(|_| not_an_object())?;
        let mut objects = Vec::new();
        for item in items.unwrap_or_default() {
            let mut item = self.parse(item.get().as_bytes())?;
            // Lists of built-in kinds leave these out.
            item["apiVersion"] = kind.api_version.as_str().into();
            item["kind"] = kind.name.as_str().into();
            objects.push(self.live(item)?);
        }
        Ok(Listing { objects, resource_version: text(&metadata["resourceVersion"]).to_owned() })
    }

    pub async fn create(&self, kind: &Kind, object: &Object) -> Result<Live> {
        let mut request = Request::with_body(Method::POST, kind.collection(&object.id.namespace), JSON, &object.body());
        if object.id.is_generated() && !object.id.is("", "ConfigMap") {
            // If only the answer was lost, a second try would run a second Job.
            request.attempts = 1;
        }
        self.live(self.json(&request).await?)
    }

    /// Asks what the server would say to a create.
    pub async fn try_create(&self, kind: &Kind, object: &Object) -> Result<()> {
        let path = format!("{}?dryRun=All", kind.collection(&object.id.namespace));
        self.send(&Request { attempts: 1, ..Request::with_body(Method::POST, path, JSON, &object.body()) })
            .await
            .map(drop)
    }

    /// Replaces an object. `options` is a query string.
    pub async fn update(&self, kind: &Kind, object: &Object, options: &str) -> Result<Live> {
        let path = format!("{}?{options}", kind.path_of(&object.id));
        self.live(self.json(&Request::with_body(Method::PUT, path, JSON, &object.body())).await?)
    }

    pub async fn patch(&self, kind: &Kind, id: &Id, sort: Patch, body: &Value, options: &str) -> Result<Live> {
        let content_type = match sort {
            Patch::Merge => "application/merge-patch+json",
            Patch::Apply => "application/apply-patch+yaml",
        };
        let path = format!("{}?{options}", kind.path_of(id));
        self.live(self.json(&Request::with_body(Method::PATCH, path, content_type, body)).await?)
    }

    /// Deletes exactly this state of `object`, and returns what is left while finalizers run.
    pub async fn delete(&self, kind: &Kind, object: &Object) -> Result<Option<Live>> {
        let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"});
        for field in ["uid", "resourceVersion"].into_iter().filter(|field| object.metadata(field).is_string()) {
            options["preconditions"][field] = object.metadata(field).clone();
        }
        match self.json(&Request::with_body(Method::DELETE, kind.path_of(&object.id), JSON, &options)).await {
            Ok(answer) => Ok(Some(self.live(answer)?).filter(|left| left.is_terminating())),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn json(&self, request: &Request) -> Result<Value> {
        self.parse(self.send(request).await?.body())
    }

    pub(super) fn parse(&self, json: &[u8]) -> Result<Value> {
        let size = (json.len() > SMALL_JSON).then(|| pkgfn_sdk::parsed_size(json));
        let _room = size.map(|size| self.memory.reserve_blocking(size)).transpose().map_err(ApiError::stop)?;
        serde_json::from_slice(json).ok().filter(Value::is_object).ok_or_else(not_an_object)
    }

    pub(super) fn live(&self, body: Value) -> Result<Live> {
        let mut live = Live::new(body);
        let extra = live.original.as_ref().map_or(0, String::len) + tree_size(&live.managed_fields);
        self.memory.hold_with(&mut live.object, extra).map_err(ApiError::stop)?;
        Ok(live)
    }
}

fn not_an_object() -> ApiError {
    ApiError::local("the API server's answer is not a JSON object")
}
