//! Keeps the authority and each certificate in a Secret.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pkgfn_sdk::{Error, Result};
use serde_json::{Value, json};

use super::Controller;
use super::authority::{Authority, Subject};
use crate::api::{self, text};
use crate::identity::{HOST_SECRET, Identity, secret_text};

/// The label of the controller's own Secrets.
pub const LABEL: &str = "pkgfn.carvel.dev/certificates";
const SUBJECT: &str = "pkgfn.carvel.dev/subject";
const RENEW_AT: &str = "pkgfn.carvel.dev/renew-at";
const AUTHORITY_SECRET: &str = "pkgfn-authority";
const AUTHORITY_KEY: &str = "authority.json";

impl Controller {
    pub(super) async fn authority(&self, now: Timestamp) -> Result<Authority> {
        let mut live = self.secrets.get(AUTHORITY_SECRET).map(|secret| (*secret).clone());
        if live.is_none() {
            // The mirror may only be behind, and a second authority would cut off every function.
            live = self.api.get(api::SECRET, AUTHORITY_SECRET).await?;
        }
        let mut authority = live.as_ref().map_or_else(|| Ok(Authority::default()), parse_authority)?;
        if authority.maintain(now, self.settings.certificate_lifetime)? {
            let secret = json!({
                "metadata": {
                    "name": AUTHORITY_SECRET,
                    "labels": {LABEL: "authority"},
                    "resourceVersion": live.as_ref().map(api::version),
                },
                "data": {AUTHORITY_KEY: STANDARD.encode(serde_json::to_vec(&authority)?)},
            });
            let written = match live {
                Some(_) => self.api.replace(api::SECRET, secret).await?,
                None => self.api.create(api::SECRET, secret).await?,
            };
            written.ok_or_else(|| Error::new("its Secret changed while it was being written"))?;
            tracing::info!("updated the certificate authority");
        }
        Ok(authority)
    }

    pub(super) async fn host_certificate(&self, authority: &Authority, now: Timestamp) -> Result<Identity> {
        self.certificate(json!({"name": HOST_SECRET}), Subject::Host, authority, now).await
    }

    /// Issues a certificate into the Secret with this metadata, unless it has a good one.
    pub(super) async fn certificate(
        &self,
        mut metadata: Value,
        subject: Subject<'_>,
        authority: &Authority,
        now: Timestamp,
    ) -> Result<Identity> {
        let name = text(&metadata["name"]).to_owned();
        if let Some(live) = self.secrets.get(&name)
            && let annotations = &live["metadata"]["annotations"]
            && annotations[SUBJECT] == subject.name()
            && live["metadata"]["ownerReferences"] == metadata["ownerReferences"]
            && let Some(renewal) = text(&annotations[RENEW_AT]).parse().ok().filter(|renewal| now < *renewal)
            && let Some(identity) = Identity::from_secret(&live).filter(|it| it.authorities == authority.trusted())
        {
            self.wake_at(renewal);
            return Ok(identity);
        }
        let (identity, renewal) = authority.issue(subject, now, self.settings.certificate_lifetime)?;
        metadata["labels"][LABEL] = "issued".into();
        metadata["annotations"] = json!({SUBJECT: subject.name(), RENEW_AT: renewal});
        let secret = json!({"metadata": metadata, "type": "kubernetes.io/tls", "data": identity.to_data()});
        let written = self.api.apply(api::SECRET, secret).await?;
        written.ok_or_else(|| Error::new(format!("the Secret `{name}` could not be written")))?;
        tracing::info!("issued the certificate in the Secret `{name}`");
        Ok(identity)
    }
}

/// The parser's own message could quote a key.
fn parse_authority(secret: &Value) -> Result<Authority> {
    secret_text(secret, AUTHORITY_KEY).and_then(|json| serde_json::from_str(&json).ok()).ok_or_else(|| {
        Error::new(format!("the Secret `{AUTHORITY_SECRET}` is damaged"))
            .help("delete it; all certificates are then issued again")
    })
}
