//! What can go wrong. No message holds a credential, or the query or user part of a URL.

/// The result of a registry or HTTP operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed registry or HTTP operation.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A reference, a setting or a credential is malformed.
    #[error("{0}")]
    Invalid(String),
    /// No connection could be made.
    #[error("cannot connect to {url}: {cause}")]
    Connect {
        /// Where the request went.
        url: String,
        /// What the system reported.
        cause: String,
    },
    /// The server's certificate was refused.
    #[error("the certificate of {url} is not trusted: {cause}")]
    Certificate {
        /// Where the request went.
        url: String,
        /// Why it was refused.
        cause: String,
    },
    /// The connection broke or stalled before the answer was complete.
    #[error("the connection to {url} was cut: {cause}")]
    Cut {
        /// Where the request went.
        url: String,
        /// What the system reported.
        cause: String,
    },
    /// The server answered with a failure.
    #[error("{url} answered {status}{detail}")]
    Status {
        /// Where the request went.
        url: String,
        /// The HTTP status.
        status: reqwest::StatusCode,
        /// The registry's own explanation after a colon, or nothing.
        detail: String,
    },
    /// The server wants credentials, or refused those that it got.
    #[error("{0}")]
    Denied(String),
    /// A credential would have gone to this `host:port` in plain HTTP, and was not sent.
    #[error("{0} would get credentials without TLS; serve it over HTTPS, or list it in PKGFN_PLAIN_HTTP_HOSTS")]
    Cleartext(String),
    /// Content does not have the digest or size that names it.
    #[error("{0}")]
    Corrupt(String),
    /// The server's answer does not follow the protocol.
    #[error("{0}")]
    Protocol(String),
}

impl Error {
    /// Whether the server said that there is no such thing.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { status, .. } if status.as_u16() == 404)
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Connect { .. } | Self::Cut { .. } => true,
            Self::Status { status, .. } => crate::http::is_transient(*status),
            _ => false,
        }
    }

    /// What the user can do about it, where that is known.
    pub fn help(&self) -> Option<&'static str> {
        match self {
            Self::Certificate { .. } => {
                Some("trust the server's CA, or add the host to those for which TLS is not verified")
            }
            Self::Denied(_) => Some("check the name, and that the credentials are for this host and may read it"),
            Self::Cleartext(_) => Some("an administrator sets that variable where the function runs"),
            Self::Corrupt(_) => Some("the server or a proxy holds damaged content; push it again"),
            _ => None,
        }
    }
}
