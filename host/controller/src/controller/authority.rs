//! The certificate authority, which replaces its own key without breaking a call.
//!
//! Times are multiples of a certificate's lifetime. A key lasts twelve. With three left it gets a successor, which
//! everyone trusts at once but which signs only after one more, when every Pod has long since read the new `ca.crt`.

use std::time::Duration;

use jiff::Timestamp;
use pkgfn_sdk::{Error, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};

use crate::identity::Identity;

/// Certificates start this much early, for machines whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

/// The keys that are trusted, oldest first.
#[derive(Default, Deserialize, Serialize)]
pub struct Authority {
    keys: Vec<Key>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Key {
    /// The common name in its certificate.
    name: String,
    certificate: String,
    key: String,
    signs_from: Timestamp,
    expires: Timestamp,
}

/// Who a certificate is for. A server's cannot be used as a client's, so one function cannot call another.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Host,
    Server(&'a str),
}

impl Subject<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Host => "pkgfn host",
            Self::Server(name) => name,
        }
    }
}

impl Authority {
    /// Drops expired keys, and adds one when it is time. Returns whether anything changed.
    pub fn maintain(&mut self, now: Timestamp, lifetime: Duration) -> Result<bool> {
        let count = self.keys.len();
        self.keys.retain(|key| key.expires > now);
        let soon = now.checked_add(lifetime * 3)?;
        if self.keys.last().is_some_and(|key| key.expires > soon) {
            return Ok(self.keys.len() != count);
        }
        let (name, key) = (format!("pkgfn authority {now}"), KeyPair::generate()?);
        let expires = now.checked_add(lifetime * 12)?;
        let certificate = valid(authority_params(&name), now, expires).self_signed(&key)?.pem();
        let signs_from = now.checked_add(lifetime)?;
        self.keys.push(Key { name, certificate, key: key.serialize_pem(), signs_from, expires });
        Ok(true)
    }

    /// What goes in `ca.crt`.
    pub fn trusted(&self) -> String {
        self.keys.iter().map(|key| key.certificate.as_str()).collect()
    }

    /// A new certificate, and when it is to be renewed.
    pub fn issue(&self, subject: Subject, now: Timestamp, lifetime: Duration) -> Result<(Identity, Timestamp)> {
        let signer = self.keys.iter().rfind(|key| key.signs_from <= now).or(self.keys.first());
        let signer = signer.ok_or_else(|| Error::new("the authority has no key"))?;
        let (names, usage) = match subject {
            Subject::Host => (vec![], ExtendedKeyUsagePurpose::ClientAuth),
            Subject::Server(name) => (vec![name.to_owned()], ExtendedKeyUsagePurpose::ServerAuth),
        };
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name =
            common_name(if let Subject::Host = subject { "pkgfn host" } else { "pkgfn function" });
        params.extended_key_usages = vec![usage];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        let expires = now.checked_add(lifetime)?.min(signer.expires);
        let issuer = Issuer::new(authority_params(&signer.name), KeyPair::from_pem(&signer.key)?);
        let key = KeyPair::generate()?;
        let certificate = valid(params, now, expires).signed_by(&key, &issuer)?.pem();
        let identity = Identity { authorities: self.trusted(), certificate, key: key.serialize_pem() };
        Ok((identity, now.checked_add(lifetime / 2)?.min(expires)))
    }
}

fn authority_params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = common_name(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn common_name(name: &str) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    subject
}

fn valid(mut params: CertificateParams, from: Timestamp, until: Timestamp) -> CertificateParams {
    let time = |time: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + time.as_duration().unsigned_abs();
    (params.not_before, params.not_after) = (time(from) - CLOCK_SKEW, time(until));
    params
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::{CertificateDer, UnixTime, pem::PemObject};

    use super::*;

    const DAY: Duration = Duration::from_hours(24);
    const LIFETIME: Duration = Duration::from_hours(30 * 24);

    /// Whether a server with `server`'s files accepts `client`.
    fn accepts(server: &Identity, client: &Identity, now: Timestamp) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(server.authorities.as_bytes()).flatten());
        #[allow(deprecated, reason = "ring is the provider that the SDK uses")]
        let provider = rustls::crypto::ring::default_provider().into();
        let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        let verifier = verifier.build().unwrap();
        let certificate = CertificateDer::from_pem_slice(client.certificate.as_bytes()).unwrap();
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        verifier.verify_client_cert(&certificate, &[], now).is_ok()
    }

    #[test]
    fn peers_with_yesterdays_files_agree_through_three_keys() {
        let (mut authority, mut now) = (Authority::default(), "2030-01-01T00:00:00Z".parse().unwrap());
        authority.maintain(now, LIFETIME).unwrap();
        let (first, mut renewal) = authority.issue(Subject::Host, now, LIFETIME).unwrap();
        let mut today = first.clone();
        for day in 0..800 {
            let yesterday = today.clone();
            now += DAY;
            if authority.maintain(now, LIFETIME).unwrap() || renewal <= now {
                (today, renewal) = authority.issue(Subject::Host, now, LIFETIME).unwrap();
                assert!(accepts(&yesterday, &today, now) && accepts(&today, &yesterday, now), "day {day}");
            }
        }
        assert!(!accepts(&first, &today, now));
        assert_eq!(authority.keys.len(), 1);
    }

    #[test]
    fn a_server_cannot_act_as_a_host() {
        let (mut authority, now) = (Authority::default(), Timestamp::now());
        authority.maintain(now, LIFETIME).unwrap();
        let (server, _) = authority.issue(Subject::Server("labels.pkgfn-system.svc"), now, LIFETIME).unwrap();
        assert!(!accepts(&server, &server, now));
    }
}
