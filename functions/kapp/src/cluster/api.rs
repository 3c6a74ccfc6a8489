//! Reads and writes objects of any kind.

use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::ApiError;
use super::kind::Kind;
use super::transport::{Api, Request};
use crate::object::{Id, Live, Object};
use crate::value::{text, tree_size};

/// A text up to this long is counted only once it is parsed, which saves a pass over it.
const SMALL_JSON: usize = 128 << 10;

type Result<T> = std::result::Result<T, ApiError>;

pub struct Listing {
    pub objects: Vec<Live>,
    pub resource_version: String,
}

/// How a manifest is written.
#[derive(Clone, Copy, Default)]
pub struct Write {
    pub dry_run: bool,
    /// Have the server refuse the fields that it does not know.
    pub strict: bool,
}

impl Write {
    fn options(self) -> PostParams {
        PostParams { dry_run: self.dry_run, field_manager: None }
    }

    fn checked(self, mut request: http::Request<Vec<u8>>) -> Result<Request> {
        if self.strict {
            let query = request.uri().query().unwrap_or_default();
            let uri = format!("{}?fieldValidation=Strict&{query}", request.uri().path());
            *request.uri_mut() = uri.parse().map_err(|cause| ApiError::local(format!("{cause}")))?;
        }
        Ok(request.into())
    }
}

impl Api {
    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Live>> {
        match self.json(&kind.requests(namespace).get(name, &GetParams::default())?.into()).await {
            Ok(body) => self.live(body).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list(&self, kind: &Kind, namespace: &str, selector: &ListParams) -> Result<Listing> {
        self.listing(kind, kind.requests(namespace).list(selector)?.into()).await
    }

    /// Like [`Api::list`], for an API that may well be broken, and is not worth waiting for.
    pub async fn list_once(&self, kind: &Kind, namespace: &str, selector: &ListParams) -> Result<Listing> {
        let request = Request::from(kind.requests(namespace).list(selector)?);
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
        let answer = self.send(&Request { is_list: true, ..request }).await?;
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
        self.create_with(kind, object, Write::default()).await
    }

    pub async fn create_with(&self, kind: &Kind, object: &Object, write: Write) -> Result<Live> {
        let mut request = write.checked(kind.requests(&object.id.namespace).create(&write.options(), body(object))?)?;
        if write.dry_run || object.id.is_generated() && !object.id.is("", "ConfigMap") {
            // If only the answer was lost, a second try would run a second Job.
            request.attempts = 1;
        }
        self.live(self.json(&request).await?)
    }

    /// Asks what the server would say to a create.
    pub async fn try_create(&self, kind: &Kind, object: &Object) -> Result<()> {
        let options = PostParams { dry_run: true, ..PostParams::default() };
        let request = kind.requests(&object.id.namespace).create(&options, body(object))?;
        self.send(&Request { attempts: 1, ..request.into() }).await.map(drop)
    }

    /// Asks what the server would say to a delete.
    pub async fn try_delete(&self, kind: &Kind, id: &Id) -> Result<()> {
        let mut request = kind.requests(&id.namespace).delete(&id.name, &DeleteParams::background().dry_run())?;
        // The server goes by the body, but an audit log shows only the query.
        let uri = format!("{}?dryRun=All", request.uri().path());
        *request.uri_mut() = uri.parse().map_err(|cause| ApiError::local(format!("{cause}")))?;
        match self.send(&request.into()).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn update(&self, kind: &Kind, object: &Object, options: &PostParams) -> Result<Live> {
        let request = kind.requests(&object.id.namespace).replace(&object.id.name, options, body(object))?;
        self.live(self.json(&request.into()).await?)
    }

    pub async fn update_with(&self, kind: &Kind, object: &Object, write: Write) -> Result<Live> {
        let request = kind.requests(&object.id.namespace).replace(&object.id.name, &write.options(), body(object))?;
        self.live(self.json(&write.checked(request)?).await?)
    }

    pub async fn patch(&self, kind: &Kind, id: &Id, patch: Patch<&Value>, options: &PatchParams) -> Result<Live> {
        let request = kind.requests(&id.namespace).patch(&id.name, options, &patch)?;
        self.live(self.json(&request.into()).await?)
    }

    /// Deletes exactly this state of `object`, and returns what is left while finalizers run.
    pub async fn delete(&self, kind: &Kind, object: &Object) -> Result<Option<Live>> {
        let [uid, resource_version] = ["uid", "resourceVersion"].map(|it| object.metadata(it).as_str().map(Into::into));
        let options = DeleteParams::background().preconditions(Preconditions { uid, resource_version });
        let request = kind.requests(&object.id.namespace).delete(&object.id.name, &options)?;
        match self.json(&request.into()).await {
            Ok(answer) => Ok(Some(self.live(answer)?).filter(|left| left.is_terminating())),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn json(&self, request: &Request) -> Result<Value> {
        self.parse(self.send(request).await?.body())
    }

    pub(super) fn parse(&self, json: &[u8]) -> Result<Value> {
        let size = (json.len() > SMALL_JSON && self.memory.limit().is_some()).then(|| pkgfn_memory::parsed_size(json));
        let _room =
            size.map(|size| self.memory.reserve_blocking(size)).transpose().map_err(|it| self.lacks_room(it))?;
        serde_json::from_slice(json).ok().filter(Value::is_object).ok_or_else(not_an_object)
    }

    pub(super) fn live(&self, body: Value) -> Result<Live> {
        let mut live = Live::new(body);
        let extra = || live.original.as_ref().map_or(0, String::len) + tree_size(&live.managed_fields);
        self.memory.hold_with(&mut live.object, extra).map_err(|cause| self.lacks_room(cause))?;
        Ok(live)
    }

    /// Some callers go on without the answer, which the next call may have room for.
    fn lacks_room(&self, cause: crate::error::Error) -> ApiError {
        self.distrust_reads();
        ApiError::stop(cause)
    }
}

fn body(object: &Object) -> Vec<u8> {
    serde_json::to_vec(&object.body()).unwrap_or_default()
}

fn not_an_object() -> ApiError {
    ApiError::local("the API server's answer is not a JSON object")
}
