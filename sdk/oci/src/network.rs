//! How to reach a host: which proxy, and whether its certificate is checked.

use std::net::{IpAddr, Ipv6Addr};

use proxyvars::NoProxy;
use url::{Host, Url};

/// Network settings, as in kapp-controller's configuration.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Network {
    /// PEM certificates to trust beside the system's.
    pub ca_certs: String,
    /// The proxy for `http` URLs, or empty.
    pub http_proxy: String,
    /// The proxy for `https` URLs, or empty.
    pub https_proxy: String,
    /// Comma-separated hosts, domains and CIDR ranges to reach directly. Loopback always is.
    pub no_proxy: String,
    /// Hosts whose certificates are not checked: `host` for every port, or `host:port`.
    pub skip_tls_verify: Vec<String>,
}

impl From<&pkgfn_proto::Network> for Network {
    fn from(given: &pkgfn_proto::Network) -> Self {
        Self {
            ca_certs: String::from_utf8_lossy(&given.ca_certificates).into_owned(),
            http_proxy: given.http_proxy.clone(),
            https_proxy: given.https_proxy.clone(),
            no_proxy: given.no_proxy.clone(),
            skip_tls_verify: given.skip_tls_verify_hosts.clone(),
        }
    }
}

impl Network {
    /// Takes the proxies from `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, unless one is set already.
    pub fn or_env_proxies(mut self) -> Self {
        let var = |name: &str| {
            let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
            set(name).or_else(|| set(&name.to_lowercase())).unwrap_or_default()
        };
        if self.http_proxy.is_empty() && self.https_proxy.is_empty() {
            self.http_proxy = var("HTTP_PROXY");
            self.https_proxy = var("HTTPS_PROXY");
            self.no_proxy = format!("{},{}", self.no_proxy, var("NO_PROXY"));
        }
        self
    }

    /// Whether the certificate of this URL's host goes unchecked.
    pub fn skips_tls_verify(&self, url: &Url) -> bool {
        is_listed(&self.skip_tls_verify, url)
    }

    /// The proxy for this URL, if it takes one.
    pub fn proxy_for(&self, url: &Url) -> Option<&str> {
        let proxy = if url.scheme() == "https" { &self.https_proxy } else { &self.http_proxy };
        (!proxy.is_empty() && !is_loopback(url) && !self.exempts(url)).then_some(proxy)
    }

    /// Whether `no_proxy` has this URL's host, by the rules of Go, and so of kapp-controller.
    fn exempts(&self, url: &Url) -> bool {
        // The library takes names in lower case, and IPv6 addresses in brackets.
        let entries = self.no_proxy.split(',').map(str::trim);
        let entries =
            entries.map(|it| it.parse::<Ipv6Addr>().map_or_else(|_| it.to_lowercase(), |ip| format!("[{ip}]")));
        NoProxy::from(entries.collect::<Vec<_>>().join(",")).matches(&url.origin().ascii_serialization())
    }
}

/// A URL without its user, password and query, any of which can be a secret.
pub fn display_url(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())
}

/// Whether a list of `host` and `host:port` has this URL's host.
pub(crate) fn is_listed(hosts: &[String], url: &Url) -> bool {
    hosts.iter().any(|entry| name_for(entry, url).is_some_and(|name| is_host(name, url)))
}

/// Whether a request stays on this machine. A name below `localhost` may not: many resolvers ask DNS for it.
pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|address| address.to_canonical().is_loopback())
}

/// Whether a host is on this machine or a private network, where a registry may speak plain HTTP.
pub(crate) fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_private(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => matches!(name.rsplit('.').next(), Some("localhost" | "local")),
        None => false,
    }
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// The name in `name[:port]`, unless the entry is for another port.
fn name_for<'a>(entry: &'a str, url: &Url) -> Option<&'a str> {
    let entry = entry.trim();
    match entry.rsplit_once(':') {
        Some((name, port)) if !entry.ends_with(']') && entry.parse::<IpAddr>().is_err() => {
            (port.parse().ok() == url.port_or_known_default()).then_some(name)
        }
        _ => Some(entry),
    }
}

fn is_host(name: &str, url: &Url) -> bool {
    let brackets = ['[', ']'];
    url.host_str().is_some_and(|host| host.trim_matches(brackets).eq_ignore_ascii_case(name.trim_matches(brackets)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_hosts_domains_ports_and_ranges() {
        let network = Network {
            https_proxy: "http://proxy:3128".into(),
            no_proxy: "corp.example, .svc,10.0.0.0/8,one.example:8443,*.Upper.example,fd00::1,fd01::/16,".into(),
            ..Network::default()
        };
        let proxied = |host: &str| network.proxy_for(&format!("https://{host}").parse().unwrap()).is_some();
        for host in ["corp.example", "a.corp.example", "a.svc", "10.2.3.4", "one.example:8443", "127.0.0.1"] {
            assert!(!proxied(host), "{host}");
        }
        assert!(!proxied("a.upper.example") && !proxied("[fd00::1]") && !proxied("[fd01::7]:5000"));
        for host in ["[fd00::2]", "notcorp.example", "svc", "11.0.0.1", "one.example"] {
            assert!(proxied(host), "{host}");
        }
    }

    #[test]
    fn tls_is_skipped_by_host_or_by_host_and_port() {
        let network =
            Network { skip_tls_verify: vec!["a.example".into(), "b.example:5000".into()], ..Network::default() };
        let skips = |host: &str| network.skips_tls_verify(&format!("https://{host}").parse().unwrap());
        assert!(skips("a.example:8443") && skips("b.example:5000"));
        assert!(!skips("b.example") && !skips("sub.a.example"));
    }
}
