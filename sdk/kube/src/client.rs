//! A client for one cluster and one user. It is put together here because kube's own refuses some certificates and
//! `NO_PROXY` lists that kubectl takes.

use std::sync::Arc;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{AuthInfo, Cluster, Context};
use percent_encoding::percent_decode_str;
use pkgfn_net::proxy::Proxies;
use pkgfn_net::tls::{self, Accept, Roots};
use pkgfn_sdk::{Error, Result};
use serde_json::Value;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use url::{Position, Url};

use crate::kubeconfig::inline;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Opens a connection to the API server, on which TLS is still to start.
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<<HttpConnector as Service<Uri>>::Response>, BoxError>;

/// How an API server is reached and verified.
#[derive(Debug)]
pub(crate) struct Route {
    server: Url,
    server_name: Option<String>,
    authorities: Vec<u8>,
    is_verified: bool,
    proxy: Option<Url>,
}

impl Route {
    pub fn new(cluster: &Cluster, proxies: &Proxies) -> Result<Self> {
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        let server = web_url(cluster.server.as_deref().unwrap_or_default(), "https", "the cluster's `server`")?;
        // As for kubectl, `NO_PROXY` says nothing about a kubeconfig's own proxy.
        let proxy = given(&cluster.proxy_url).or_else(|| proxies.for_url(&server).map(str::to_owned));
        Ok(Self {
            server,
            server_name: given(&cluster.tls_server_name),
            authorities: data(&inline(serde_json::to_value(cluster)?)?, "certificate-authority-data")?,
            is_verified: cluster.insecure_skip_tls_verify != Some(true),
            proxy: proxy.map(|proxy| web_url(&proxy, "http", "the proxy")).transpose()?,
        })
    }

    /// A client that does not retry.
    pub fn client(&self, context: &Context, cluster: &Cluster, mut user: AuthInfo) -> Result<kube::Client> {
        let fields = inline(serde_json::to_value(&user)?)?;
        let (chain, key) = (data(&fields, "client-certificate-data")?, data(&fields, "client-key-data")?);
        if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
            exec.cluster = Some(cluster.try_into()?);
        }
        let mut config = kube::Config::new(without_login(&self.server)?);
        config.auth_info = user;

        let mut tls = tls::config(self.accept()?);
        if !chain.is_empty() || !key.is_empty() {
            tls.client_auth_cert_resolver = tls::identity(&chain, &key).map_err(Error::new)?;
        } else if config.auth_info.exec.is_some() {
            // A plugin can answer with a certificate, which kube gives only as a part of its own settings. It makes
            // those with the process's provider, and would panic without one.
            let _ = tls::PROVIDER.as_ref().clone().install_default();
            config.root_cert = Some(Vec::new());
            tls.client_auth_cert_resolver = config.rustls_client_config()?.client_auth_cert_resolver;
        }
        let secure = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let dialer = match &self.proxy {
            None => Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)),
            Some(proxy) => {
                let tunnel = Tunnel::new(without_login(proxy)?, secure().enable_http1().wrap_connector(tcp));
                Dialer::new(login(proxy)?.into_iter().fold(tunnel, Tunnel::with_auth).map_err(BoxError::from))
            }
        };
        let mut https = secure();
        if let Some(name) = &self.server_name {
            let name = name.trim_matches(['[', ']']).to_owned().try_into();
            let name = name.map_err(|_| Error::new("`tls-server-name` is neither a host name nor an address"))?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut connector = TimeoutConnector::new(https.enable_http1().wrap_connector(dialer));
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        connector.set_write_timeout(config.write_timeout);
        let mut connections = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        // An idle connection keeps its buffer.
        connections.http1_max_buf_size(64 << 10);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(connections.pool_timer(TokioTimer::new()).build::<_, Body>(connector));
        Ok(kube::Client::new(service, context.namespace.clone().unwrap_or(config.default_namespace)))
    }

    fn accept(&self) -> Result<Accept> {
        match Roots::from_pem(&self.authorities) {
            _ if !self.is_verified => Ok(Accept::All),
            Some(roots) => Ok(Accept::Only(roots.into())),
            None if self.authorities.is_empty() => Ok(Accept::SystemAnd(Arc::default())),
            None => Err(Error::new("the cluster's certificate authority has no valid PEM certificate")),
        }
    }
}

/// A field in base64, which may be wrapped over lines. One that is not set is empty.
fn data(section: &Value, field: &str) -> Result<Vec<u8>> {
    let encoded: String = section[field].as_str().unwrap_or_default().split_whitespace().collect();
    BASE64_STANDARD.decode(encoded).map_err(|_| Error::new(format!("`{field}` is not base64")))
}

/// A URL whose scheme may be left out. The error does not repeat it, since it can hold a password.
fn web_url(text: &str, scheme: &str, what: &str) -> Result<Url> {
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("{scheme}://{text}")) };
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::new(format!("{what} must be an http:// or https:// URL")))
}

fn without_login(url: &Url) -> Result<Uri> {
    Ok(format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]).parse()?)
}

/// The `Proxy-Authorization` for the user and password in a proxy's URL.
fn login(proxy: &Url) -> Result<Option<HeaderValue>> {
    let pair = format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default());
    let encoded = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>());
    Ok((pair != ":").then(|| HeaderValue::try_from(format!("Basic {encoded}"))).transpose()?)
}
