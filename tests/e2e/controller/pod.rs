//! The cluster has no node, so the tests mount a Secret, run a server and publish its address themselves.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::{Engine, engine::general_purpose::STANDARD};
use pkgfn_fixture::{Folder, free_port, wait_until};
use pkgfn_sdk::{
    Context, Deploy, DeployRequest, Deployed, Documents, Event, Function, Resource, Result, Template, TemplateRequest,
};
use pkgfn_wire::{Listen, ServerFlags};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::site::{Site, runtime_of};

/// A function that answers with its Pod's name.
#[derive(Clone, Default)]
pub struct Witness {
    name: String,
    /// How many calls it has started on.
    pub calls: Arc<AtomicUsize>,
    /// Calls report a resource, and then never end.
    pub hangs: Arc<AtomicBool>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct NoOptions {}

impl Witness {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    async fn work(&self, report: Option<&Context>) {
        let hangs = self.hangs.load(Ordering::SeqCst);
        report.inspect(|context| context.report.send(Event::Resource(Resource::default())));
        self.calls.fetch_add(1, Ordering::SeqCst);
        if hangs {
            std::future::pending::<()>().await;
        }
    }
}

impl Template for Witness {
    type Options = NoOptions;

    async fn template(&self, _: TemplateRequest<NoOptions>) -> Result<Documents> {
        self.work(None).await;
        Documents::parse("answer", json!({"metadata": {"name": self.name}}).to_string().as_bytes())
    }
}

impl Deploy for Witness {
    type Options = NoOptions;

    async fn deploy(&self, _: DeployRequest<NoOptions>) -> Result<Deployed> {
        self.work(None).await;
        Ok(Deployed::default())
    }

    async fn inspect(&self, request: DeployRequest<NoOptions>) -> Result<Deployed> {
        self.work(Some(&request.context)).await;
        Ok(Deployed::default())
    }
}

/// A server with the certificate from a Secret. Dropping it cuts its connections, and leaves its address published.
pub struct Pod {
    pub port: u16,
    _server: Runtime,
    pub tls: Folder,
}

impl Pod {
    /// A published Pod of an image, whose template function answers with `name`.
    pub fn start(site: &Site, image: &str, name: &str) -> Self {
        Self::with(site, image, Function::template(Witness::new(name)))
    }

    pub fn with(site: &Site, image: &str, function: Function) -> Self {
        let pod = Self::unpublished(site, &format!("{}-tls", runtime_of(image)), function);
        publish(site, image, pod.port, true);
        pod
    }

    pub fn unpublished(site: &Site, secret: &str, function: Function) -> Self {
        let (tls, address) = (Folder::new(), SocketAddr::from(([127, 0, 0, 1], free_port())));
        mount(&site.until("secret", secret, |_| true), &tls);
        let mut flags = ServerFlags::new(Listen::Tcp(address));
        flags.tls_dir = Some(tls.path().into());
        let server = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        server.spawn(async move { pkgfn_wire::serve_until(function, &flags, std::future::pending()).await.unwrap() });
        wait_until("the server", || TcpStream::connect(address).is_ok());
        Self { port: address.port(), _server: server, tls }
    }
}

pub fn mount(secret: &Value, folder: &Folder) {
    for (name, data) in secret["data"].as_object().unwrap() {
        folder.write(name, STANDARD.decode(data.as_str().unwrap()).unwrap());
    }
}

pub fn publish(site: &Site, image: &str, port: u16, is_ready: bool) {
    let runtime = runtime_of(image);
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": format!("{runtime}-{port}"), "labels": {"pkgfn.carvel.dev/runtime": runtime}},
        // A slice of IP addresses cannot hold a loopback one.
        "addressType": "FQDN",
        "endpoints": [{"addresses": ["127.0.0.1"], "conditions": {"ready": is_ready}}],
        "ports": [{"name": "grpc", "port": port}],
    });
    site.apply(&slice.to_string());
}

/// Sets the status of the container in an image's pending Pod.
pub fn set_container(site: &Site, image: &str, mut status: Value) {
    let pods = || site.list("pods", &format!("pkgfn.carvel.dev/runtime={}", runtime_of(image)));
    wait_until("a Pod", || !pods().is_empty());
    status["name"] = "function".into();
    site.set_status("pod", pods()[0]["metadata"]["name"].as_str().unwrap(), &json!({"containerStatuses": [status]}));
}
