//! What a call has read, so that a later one can tell whether the cluster still says the same.

use std::collections::HashMap;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Response};
use pkgfn_kube::Fingerprint;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::error::ApiError;
use super::transport::{Api, Request};

/// Answers beyond this are asked for again, since a call holds all that it keeps at once.
const KEPT_BYTES: usize = 4 << 20;

type Answer = Result<Response<Bytes>, ApiError>;

/// One request, and a digest of its answer.
pub struct Read {
    uri: Box<str>,
    is_list: bool,
    answer: Fingerprint,
}

impl Read {
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.uri.len()
    }
}

#[derive(Default)]
pub(super) struct Reads {
    /// `None` while nothing is noted.
    noted: Option<Vec<Read>>,
    /// The answers of [`Api::read_again`], each for the first request that is the same.
    kept: HashMap<Box<str>, Answer>,
    kept_bytes: usize,
}

impl Reads {
    pub fn kept_answer(&mut self, request: &Request) -> Option<Answer> {
        if request.http.method() != Method::GET {
            self.kept.clear();
        }
        (!self.kept.is_empty()).then(|| self.kept.remove(request.http.uri().to_string().as_str()))?
    }

    pub fn note(&mut self, Request { http, is_list, .. }: &Request, answer: &Answer) {
        let Some(noted) = &mut self.noted else { return };
        match (http.method() == Method::GET).then(|| digest(*is_list, answer)).flatten() {
            Some(answer) => noted.push(Read { uri: http.uri().to_string().into(), is_list: *is_list, answer }),
            None => self.noted = None,
        }
    }
}

/// `None` for a fault that may pass.
fn digest(is_list: bool, answer: &Answer) -> Option<Fingerprint> {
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

impl Api {
    /// Notes each request from now on, until one is more than a read.
    pub fn note_reads(&self) {
        self.reads.lock().noted = Some(Vec::new());
    }

    /// Ends the noting. The result is `None` if anything but those reads has had a part in the call's course.
    pub fn take_reads(&self) -> Option<Vec<Read>> {
        self.reads.lock().noted.take()
    }

    pub fn reads_so_far(&self) -> usize {
        self.reads.lock().noted.as_ref().map_or(0, Vec::len)
    }

    /// Says that the call goes by something that its reads do not show, such as the time.
    pub fn distrust_reads(&self) {
        self.take_reads();
    }

    /// Whether the cluster gives the same answers. It keeps them, so that a call that goes on need not ask twice.
    pub async fn read_again(&self, reads: &[Read], concurrency: usize) -> bool {
        let mut answers = Vec::new();
        for Read { uri, is_list, answer: expected } in reads {
            answers.push(async move {
                let Ok(request) = http::Request::get(&**uri).body(Vec::new()) else { return false };
                // The call itself tries again where that is worth it.
                let answer = self.send_until_answered(&Request { attempts: 1, ..request.into() }).await;
                let Some(found) = digest(*is_list, &answer) else { return false };
                let mut reads = self.reads.lock();
                reads.kept_bytes += answer.as_ref().map_or(0, |answer| answer.body().len());
                if reads.kept_bytes <= KEPT_BYTES {
                    reads.kept.insert(uri.clone(), answer);
                }
                found == *expected
            });
        }
        // Each is read to its end, since a request that is dropped takes its connection along.
        stream::iter(answers).buffer_unordered(concurrency).fold(true, |all, same| async move { all && same }).await
    }
}
