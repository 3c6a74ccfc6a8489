//! Sends requests: paced, fenced, with a time limit, and again when the server is busy.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{ACCEPT, CONTENT_TYPE, HeaderName, RETRY_AFTER, USER_AGENT, WARNING};
use http::{Method, Response};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use pkgfn_sdk::Reservation;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::fence::Fence;
use crate::error::{Error, shorten};
use crate::memory::Memory;
use crate::options::Settings;
use crate::output::Output;
use crate::value::text;

/// A little more than the API server's own limit.
const REQUEST_TIME: Duration = Duration::from_secs(70);
const RESPONSE_BYTES: usize = 512 << 20;
const LINE_BYTES: usize = 16 << 20;
const IN_FLIGHT: usize = 64;
const ATTEMPTS: u32 = 6;
/// Throttling is expected to pass, so it gets more patience than a failure.
const THROTTLED_ATTEMPTS: u32 = 12;
/// The reason of an error after which the call cannot go on: it has lost the app, or gets no more memory.
const STOP: &str = "Stop";

#[derive(Debug)]
pub struct ApiError {
    /// The HTTP status, or zero if there was no answer.
    pub code: u16,
    pub reason: String,
    pub message: String,
    retry_after: Option<Duration>,
}

impl ApiError {
    pub fn local(message: impl Into<String>) -> Self {
        Self { code: 0, reason: String::new(), message: message.into(), retry_after: None }
    }

    pub(super) fn stop(message: impl std::fmt::Display) -> Self {
        Self { reason: STOP.to_owned(), ..Self::local(message.to_string()) }
    }

    fn unanswered(cause: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause);
        Self::local(format!("cannot reach the API server: {root}"))
    }

    fn from_response(response: &Response<Bytes>) -> Self {
        let status: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let message = status["message"].as_str().map(str::to_owned);
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Self {
            code: response.status().as_u16(),
            reason: text(&status["reason"]).to_owned(),
            message: message.unwrap_or_else(|| response.status().to_string()),
            retry_after: seconds.map(|seconds: u64| Duration::from_secs(seconds.min(10))),
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409 && !self.is_already_exists()
    }

    pub fn is_already_exists(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    pub fn is_invalid(&self) -> bool {
        self.code == 422
    }

    pub fn is_stop(&self) -> bool {
        self.reason == STOP
    }

    /// The server is away or busy, which says nothing about the object.
    pub fn is_outage(&self) -> bool {
        matches!(self.code, 0 | 429 | 500..) && !self.is_stop()
    }

    /// A webhook is not up. It may be one that this very deploy is starting.
    pub fn is_webhook_down(&self) -> bool {
        self.code >= 500
            && ["failed calling webhook", "conversion webhook for"].iter().any(|sign| self.message.contains(sign))
    }

    fn attempts(&self, allowed: u32) -> u32 {
        match self.code {
            0 if self.is_stop() => 1,
            429 => THROTTLED_ATTEMPTS,
            // Two writes in one namespace race for its quota.
            409 if self.message.contains("resourcequota") => allowed,
            // Server-side apply reports a manifest that does not fit the schema as its own fault.
            500 if self.message.contains("failed to create typed patch") => 1,
            0 | 500 | 502..=504 => allowed,
            _ => 1,
        }
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self(match (error.code, error.reason.as_str()) {
            (0, _) => error.message,
            (_, "") => format!("API server says: {}", error.message),
            (_, reason) => format!("API server says: {} (reason: {reason})", error.message),
        })
    }
}

pub struct Request {
    pub method: Method,
    pub path: String,
    pub headers: Vec<(HeaderName, String)>,
    pub body: Bytes,
    pub attempts: u32,
}

impl Request {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, headers: Vec::new(), body: Bytes::new(), attempts: ATTEMPTS }
    }

    pub fn with_body(method: Method, path: String, content_type: &str, body: &Value) -> Self {
        let headers = vec![(CONTENT_TYPE, content_type.to_owned())];
        Self { method, headers, body: serde_json::to_vec(body).unwrap_or_default().into(), ..Self::get(path) }
    }
}

/// One call's use of a cluster.
pub struct Api {
    client: kube::Client,
    output: Arc<Output>,
    pub(super) memory: Arc<Memory>,
    in_flight: Semaphore,
    pace: Option<Pace>,
    pub(super) fence: tokio::sync::Mutex<Option<Fence>>,
}

impl Api {
    pub fn new(client: kube::Client, settings: &Settings, output: Arc<Output>, memory: Arc<Memory>) -> Self {
        let pace = settings.requests_per_second.map(|rate| Pace::new(rate, settings.request_burst));
        Self {
            client,
            output,
            memory,
            in_flight: Semaphore::new(IN_FLIGHT),
            pace,
            fence: tokio::sync::Mutex::default(),
        }
    }

    pub(super) async fn send(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        let mut attempt = 1;
        loop {
            let permit = self.in_flight.acquire().await;
            let outcome = self.attempt(request).await;
            drop(permit);
            match outcome {
                Err(error) if attempt < error.attempts(request.attempts) => {
                    let backoff = Duration::from_millis(100 << attempt.min(5)).mul_f64(0.5 + fastrand::f64() / 2.0);
                    sleep(backoff + error.retry_after.unwrap_or_default()).await;
                }
                outcome => return outcome,
            }
            attempt += 1;
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        self.keep_pace().await;
        if request.method != Method::GET {
            self.pass_fence().await?;
        }
        let outcome = self.exchange(request).await;
        if outcome.as_ref().is_err_and(|error| error.code == 409) {
            self.doubt_fence().await;
        }
        outcome
    }

    /// One request, at once.
    pub(super) async fn exchange(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        collect(self.start(request).await?, &self.memory).await
    }

    /// Starts a watch or a log.
    pub async fn follow(&self, path: String) -> Result<Lines, ApiError> {
        self.keep_pace().await;
        let response = self.start(&Request::get(path)).await?;
        if !response.status().is_success() {
            return Err(collect(response, &self.memory)
                .await
                .err()
                .unwrap_or_else(|| ApiError::local("unexpected answer")));
        }
        Ok(Lines { body: response.into_body(), buffer: BytesMut::new() })
    }

    async fn keep_pace(&self) {
        if let Some(pace) = &self.pace {
            sleep_until(pace.next_turn()).await;
        }
    }

    async fn start(&self, request: &Request) -> Result<Response<Body>, ApiError> {
        let mut builder = http::Request::builder().method(&request.method).uri(&request.path);
        builder = builder.header(USER_AGENT, concat!("pkgfn/", env!("CARGO_PKG_VERSION")));
        if !request.headers.iter().any(|(name, _)| name == ACCEPT) {
            builder = builder.header(ACCEPT, "application/json, */*");
        }
        builder = request.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let built =
            builder.body(Body::from(request.body.clone())).map_err(|cause| ApiError::local(cause.to_string()))?;
        let answer = timeout(REQUEST_TIME, self.client.send(built)).await;
        let response =
            answer.map_err(|late| ApiError::unanswered(&late))?.map_err(|cause| ApiError::unanswered(&cause))?;
        // Reads scan kinds that the app never chose, and warnings about a Secret may quote it.
        if request.method != Method::GET && !request.path.contains("/secrets") {
            for warning in response.headers().get_all(WARNING).iter().filter_map(|value| value.to_str().ok()) {
                let quoted = warning.trim_start_matches("299 - ");
                self.output.warn(serde_json::from_str(quoted).unwrap_or_else(|_| shorten(quoted, 500)));
            }
        }
        Ok(response)
    }
}

/// The body of an answer, which counts against the server's memory while it is in use.
struct Counted {
    bytes: Vec<u8>,
    room: Reservation,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn collect(response: Response<Body>, memory: &Memory) -> Result<Response<Bytes>, ApiError> {
    let (head, body) = response.into_parts();
    let (mut body, mut end) = (Limited::new(body, RESPONSE_BYTES), Instant::now() + REQUEST_TIME);
    let mut read = Counted { bytes: Vec::new(), room: memory.reserve(0).await.map_err(ApiError::stop)? };
    while let Some(frame) = timeout_at(end, body.frame()).await.map_err(|late| ApiError::unanswered(&late))? {
        let data = frame.map_err(|cause| ApiError::unanswered(&*cause))?.into_data().unwrap_or_default();
        // The buffer doubles as it grows. A wait for room is not the API server's time.
        let asked = Instant::now();
        read.room.add(2 * data.len()).await.map_err(ApiError::stop)?;
        end += asked.elapsed();
        read.bytes.extend_from_slice(&data);
    }
    let response = Response::from_parts(head, Bytes::from_owner(read));
    if response.status().is_success() || response.status() == http::StatusCode::NOT_MODIFIED {
        Ok(response)
    } else {
        Err(ApiError::from_response(&response))
    }
}

/// The lines of a response that goes on.
pub struct Lines {
    body: Body,
    buffer: BytesMut,
}

impl Lines {
    /// The next line, until the response ends or breaks.
    pub async fn next(&mut self) -> Option<BytesMut> {
        let mut searched = 0;
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                return Some(self.buffer.split_to(searched + end + 1));
            }
            searched = self.buffer.len();
            match self.body.frame().await {
                Some(Ok(frame)) if searched < LINE_BYTES => {
                    self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default())
                }
                _ => return Some(self.buffer.split()).filter(|rest| !rest.is_empty()),
            }
        }
    }
}

/// Spaces requests evenly, after a first burst.
struct Pace {
    gap: Duration,
    burst: Duration,
    /// When the requests so far would have been sent with no burst.
    booked: Mutex<Instant>,
}

impl Pace {
    fn new(rate: f64, burst: usize) -> Self {
        let gap = Duration::from_secs_f64(1.0 / rate);
        Self {
            gap,
            burst: gap.saturating_mul(burst.try_into().unwrap_or(u32::MAX)),
            booked: Mutex::new(Instant::now()),
        }
    }

    fn next_turn(&self) -> Instant {
        let now = Instant::now();
        let mut booked = self.booked.lock().unwrap_or_else(PoisonError::into_inner);
        *booked = now.max(*booked) + self.gap;
        now + (*booked - now).saturating_sub(self.burst)
    }
}
