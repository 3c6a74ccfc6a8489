//! Sends requests: paced, fenced, with a time limit, and again when the server is busy.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::{Bytes, BytesMut};
use http::header::{ACCEPT, HeaderValue, USER_AGENT, WARNING};
use http::{Method, Response};
use http_body_util::{BodyExt, Limited};
use kube::api::GetParams;
use kube::client::Body;
use parking_lot::Mutex;
use pkgfn_memory::Reservation;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::error::ApiError;
use super::fence::Fence;
use super::reads::Reads;
use crate::error::shorten;
use crate::memory::Memory;
use crate::options::Settings;
use crate::output::Output;

/// A little more than the API server's own limit.
const REQUEST_TIME: Duration = Duration::from_secs(70);
const RESPONSE_BYTES: usize = 512 << 20;
const LINE_BYTES: usize = 16 << 20;
const IN_FLIGHT: usize = 64;
const ATTEMPTS: u32 = 6;
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_millis(1600))
    .without_max_times()
    .with_jitter();
/// How often a call that only waits looks whether it still has the app.
const IDLE_CHECK: Duration = Duration::from_secs(5);
const FENCE_READS: usize = 3;

pub struct Request {
    pub http: http::Request<Bytes>,
    pub attempts: u32,
    pub is_list: bool,
}

impl From<http::Request<Vec<u8>>> for Request {
    fn from(request: http::Request<Vec<u8>>) -> Self {
        Self { http: request.map(Bytes::from), attempts: ATTEMPTS, is_list: false }
    }
}

/// One call's use of a cluster.
pub struct Api {
    client: kube::Client,
    output: Arc<Output>,
    pub(super) memory: Arc<Memory>,
    in_flight: Semaphore,
    rate_limiter: Option<RateLimiter>,
    fence: tokio::sync::Mutex<Option<Fence>>,
    pub(super) reads: Mutex<Reads>,
}

impl Api {
    pub fn new(client: kube::Client, settings: &Settings, output: Arc<Output>, memory: Arc<Memory>) -> Self {
        let rate_limiter = settings.requests_per_second.map(|rate| RateLimiter::new(rate, settings.request_burst));
        Self {
            client,
            output,
            memory,
            in_flight: Semaphore::new(IN_FLIGHT),
            rate_limiter,
            fence: tokio::sync::Mutex::default(),
            reads: Mutex::default(),
        }
    }

    pub(super) async fn send(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        let kept = self.reads.lock().kept_answer(&request.http);
        let answer = match kept {
            Some(answer) => answer,
            None => self.send_until_answered(request).await,
        };
        self.reads.lock().note(&request.http, request.is_list, &answer);
        answer
    }

    pub(super) async fn send_until_answered(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        let (mut attempt, mut pauses) = (1, BACKOFF.build());
        loop {
            let permit = self.in_flight.acquire().await;
            let outcome = self.attempt(request).await;
            drop(permit);
            match outcome {
                Err(error) if attempt < error.attempts(request.attempts) => {
                    sleep(pauses.next().unwrap_or_default() + error.retry_after.unwrap_or_default()).await;
                }
                outcome => return outcome,
            }
            attempt += 1;
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        self.throttle().await;
        if request.http.method() != Method::GET {
            self.pass_fence().await?;
        }
        let outcome = self.exchange(request).await;
        if outcome.as_ref().is_err_and(|error| error.code == 409)
            && let Some(fence) = self.fence.lock().await.as_mut()
        {
            fence.expire();
        }
        outcome
    }

    /// Puts every later write behind `fence`, or behind none.
    pub async fn set_fence(&self, fence: Option<Fence>) {
        *self.fence.lock().await = fence;
    }

    /// Ends only if the app is taken from this call.
    pub async fn until_fenced_off(&self) -> ApiError {
        loop {
            sleep(IDLE_CHECK).await;
            if let Err(error) = self.pass_fence().await
                && error.is_stop()
            {
                return error;
            }
        }
    }

    async fn pass_fence(&self) -> Result<(), ApiError> {
        let mut fence = self.fence.lock().await;
        // An answer that comes late is out of date already. If all do, the write's precondition has to do alone.
        for _ in 0..FENCE_READS {
            let Some(fence) = fence.as_mut().filter(|fence| fence.has_expired()) else { break };
            let (asked, read) = (Instant::now(), fence.config_maps.get(&fence.name, &GetParams::default())?);
            let record = match self.exchange(&read.into()).await {
                Err(error) if error.is_not_found() => Value::Null,
                answer => serde_json::from_slice(answer?.body())
                    .map_err(|_| ApiError::local("the API server's answer is not JSON"))?,
            };
            fence.renew(&record, asked).map_err(ApiError::stop)?;
        }
        Ok(())
    }

    /// One request, at once.
    async fn exchange(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        collect(self.start(request).await?, &self.memory).await
    }

    /// Starts a watch or a log.
    pub async fn follow(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Lines, ApiError> {
        *self.reads.lock() = Reads::default();
        self.throttle().await;
        let response = self.start(&request?.into()).await?;
        if !response.status().is_success() {
            return Err(collect(response, &self.memory)
                .await
                .err()
                .unwrap_or_else(|| ApiError::local("unexpected answer")));
        }
        Ok(Lines { body: response.into_body(), buffer: BytesMut::new() })
    }

    async fn throttle(&self) {
        if let Some(rate_limiter) = &self.rate_limiter {
            sleep_until(rate_limiter.next_slot()).await;
        }
    }

    async fn start(&self, request: &Request) -> Result<Response<Body>, ApiError> {
        let mut built = request.http.clone().map(Body::from);
        let headers = built.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("pkgfn/", env!("CARGO_PKG_VERSION"))));
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json, */*"));
        let answer = timeout(REQUEST_TIME, self.client.send(built)).await;
        let response =
            answer.map_err(|late| ApiError::unanswered(&late))?.map_err(|cause| ApiError::unanswered(&cause))?;
        // Reads scan kinds that the app never chose, and warnings about a Secret may quote it.
        if request.http.method() != Method::GET && !request.http.uri().path().contains("/secrets") {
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
struct RateLimiter {
    gap: Duration,
    burst: Duration,
    /// When the requests so far would have been sent with no burst.
    booked: Mutex<Instant>,
}

impl RateLimiter {
    fn new(rate: f64, burst: usize) -> Self {
        let gap = Duration::from_secs_f64(1.0 / rate);
        Self {
            gap,
            burst: gap.saturating_mul(burst.try_into().unwrap_or(u32::MAX)),
            booked: Mutex::new(Instant::now()),
        }
    }

    fn next_slot(&self) -> Instant {
        let now = Instant::now();
        let mut booked = self.booked.lock();
        *booked = now.max(*booked) + self.gap;
        now + (*booked - now).saturating_sub(self.burst)
    }
}
