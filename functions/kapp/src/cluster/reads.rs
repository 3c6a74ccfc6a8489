//! What a call has read, so that a later one can tell whether the cluster still says the same.

use std::collections::HashMap;

use bytes::Bytes;
use http::{Method, Request, Response};
use pkgfn_kube::Fingerprint;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::error::ApiError;

/// Answers beyond this are asked for again, since a call holds all that it keeps at once.
const KEPT_BYTES: usize = 4 << 20;

type Answer = Result<Response<Bytes>, ApiError>;

/// One request, and a digest of its answer.
pub struct Read {
    pub(super) uri: Box<str>,
    pub(super) is_list: bool,
    pub(super) answer: Fingerprint,
}

impl Read {
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.uri.len()
    }
}

#[derive(Default)]
pub(super) struct Reads {
    /// `None` while nothing is noted.
    pub noted: Option<Vec<Read>>,
    /// The answers to reads that were made again, each for the first request that is the same.
    kept: HashMap<Box<str>, Answer>,
    kept_bytes: usize,
}

impl Reads {
    pub fn kept_answer(&mut self, request: &Request<Bytes>) -> Option<Answer> {
        if request.method() != Method::GET {
            self.kept.clear();
        }
        (!self.kept.is_empty()).then(|| self.kept.remove(request.uri().to_string().as_str()))?
    }

    pub fn keep(&mut self, uri: &str, answer: Answer) {
        self.kept_bytes += answer.as_ref().map_or(0, |answer| answer.body().len());
        if self.kept_bytes <= KEPT_BYTES {
            self.kept.insert(uri.into(), answer);
        }
    }

    pub fn note(&mut self, request: &Request<Bytes>, is_list: bool, answer: &Answer) {
        let Some(noted) = &mut self.noted else { return };
        match (request.method() == Method::GET).then(|| digest(is_list, answer)).flatten() {
            Some(answer) => noted.push(Read { uri: request.uri().to_string().into(), is_list, answer }),
            None => self.noted = None,
        }
    }
}

/// `None` for a fault that may pass.
pub(super) fn digest(is_list: bool, answer: &Answer) -> Option<Fingerprint> {
    /// A list's own version moves with every write in the cluster.
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Option<&'a RawValue>,
    }
    let (code, body) = match answer {
        Ok(answer) if is_list => {
            let List { items } = serde_json::from_slice(answer.body()).ok()?;
            (answer.status().as_u16(), items.map_or("", RawValue::get).as_bytes())
        }
        Ok(answer) => (answer.status().as_u16(), &answer.body()[..]),
        Err(error) if error.is_not_found() || error.is_forbidden() => (error.code, &[][..]),
        Err(_) => return None,
    };
    Some(Sha256::new_with_prefix(code.to_be_bytes()).chain_update(body).finalize().into())
}
