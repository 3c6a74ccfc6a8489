//! What every function must do. Checks that need a working input use the author's first case that succeeds.

use std::time::Duration;

use futures::{StreamExt, future, stream};
use pkgfn_sdk::proto::{End, Observation};
use pkgfn_sdk::{ClusterAccess, Error, Result, ResultExt, capability};
use pkgfn_wire::{CHECK_CAPABILITY, Client, Description, select};
use serde_json::{Value, json};
use tonic::{Code, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::case::{Case, PADDING_FOLDER};
use crate::exchange::{Outcome, RequestPart, Response, exchange};

const CALL_TIME: Duration = Duration::from_secs(120);
const CHUNK_BYTES: usize = 256 << 10;
const PLANTED: &str = "planted-5ecret-value";

/// Hears the name and the verdict of each check as it ends.
pub type Report<'a> = &'a mut dyn FnMut(&str, Result<()>);

pub struct Suite {
    channel: Channel,
    client: Client,
    function: Description,
    cluster: Option<ClusterAccess>,
    cases: Vec<Case>,
    base: Case,
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(otherwise)) }
}

impl Suite {
    pub async fn new(channel: Channel, place: &str, cases: Vec<Case>, cluster: Option<ClusterAccess>) -> Result<Self> {
        let client = pkgfn_connect::over(channel.clone(), place);
        let function = client.describe().await?;
        let base = cases.iter().find(|case| case.must_succeed()).cloned().unwrap_or_default();
        Ok(Self { channel, client, function, cluster, cases, base })
    }

    pub async fn run(&self, report: Report<'_>) {
        report("describes itself", self.describes().await);
        report("serves health", self.serves_health().await);
        report("serves reflection", self.serves_reflection().await);
        for case in &self.cases {
            report(&format!("case {}", case.name), self.passes(case, CHUNK_BYTES).await);
        }
        report("refuses wrong options", self.refuses_wrong_options().await);
        report("does nothing for a request that is cut off", self.refuses_cut_requests().await);
        report("joins small chunks", self.passes(&self.base, 3).await);
        report("takes a large input", self.takes_a_large_input().await);
        report("ends a call at its deadline", self.keeps_deadlines().await);
        report("recovers from cancelled calls", self.recovers_from_cancelling().await);
        report("keeps concurrent calls apart", self.serves_concurrently().await);
    }

    async fn describes(&self) -> Result<()> {
        let Description { name, version, stages, schema, .. } = &self.function;
        let is_label = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        require(is_label && (1..=63).contains(&name.len()), "the name must be a lower-case DNS label")?;
        require(!version.is_empty(), "the version is empty")?;
        require(!stages.is_empty(), "it names no stage")?;
        schema.compile()?;
        require(self.client.describe().await?.to_json() == self.function.to_json(), "a second answer differs")
    }

    async fn serves_health(&self) -> Result<()> {
        let response = HealthClient::new(self.channel.clone()).check(HealthCheckRequest::default()).await?;
        require(response.get_ref().status() == ServingStatus::Serving, "the status is not SERVING")
    }

    async fn serves_reflection(&self) -> Result<()> {
        macro_rules! lists_function {
            ($version:ident) => {
                async {
                    use tonic_reflection::pb::$version::*;
                    let list = server_reflection_request::MessageRequest::ListServices(String::new());
                    let request = ServerReflectionRequest { host: String::new(), message_request: Some(list) };
                    let mut client = server_reflection_client::ServerReflectionClient::new(self.channel.clone());
                    let response = client.server_reflection_info(stream::iter([request])).await.ok()?;
                    match response.into_inner().message().await.ok()??.message_response? {
                        server_reflection_response::MessageResponse::ListServicesResponse(list) => {
                            list.service.into_iter().find(|service| service.name == "pkgfn.v1.Function")
                        }
                        _ => None,
                    }
                }
            };
        }
        let is_listed = lists_function!(v1).await.is_some() || lists_function!(v1alpha).await.is_some();
        require(is_listed, "neither v1 nor v1alpha lists pkgfn.v1.Function")
    }

    async fn refuses_wrong_options(&self) -> Result<()> {
        let schema = self.function.schema.as_json();
        let with = |key: &str| {
            let mut options = self.base.options.clone();
            options.insert(key.into(), PLANTED.into());
            Value::from(options).to_string()
        };
        let mut wrong = vec![("options that are not JSON", format!("{{{PLANTED}"))];
        if schema["additionalProperties"] == false {
            wrong.push(("an unknown option", with("pkgfnNoSuchOption")));
        }
        let mut properties = schema["properties"].as_object().into_iter().flatten();
        let not_text = properties.find(|(_, property)| property["type"].as_str().is_some_and(|kind| kind != "string"));
        wrong.extend(not_text.map(|(key, _)| ("an option of the wrong type", with(key))));
        for (what, options) in wrong {
            let mut parts = self.parts(&self.base, CHUNK_BYTES)?;
            if let Some(RequestPart::Call(call)) = parts.first_mut() {
                call.options = options.clone().into();
            }
            let response = self.call(&self.base, parts).await?;
            let Outcome::Failure(problems) = response.outcome().context(what)? else {
                return Err(Error::new(format!("{what} must end in a `failure`")));
            };
            let said = format!("{problems:?} {:?}", response.logs);
            require(!said.contains(PLANTED), "the error quotes a value, which may be a password").context(what)?;
            if let (true, Ok(options)) = (self.function.can(CHECK_CAPABILITY), serde_json::from_str(&options)) {
                require(self.client.check(&options).await.is_err(), "Check accepts it").context(what)?;
            }
        }
        Ok(())
    }

    async fn refuses_cut_requests(&self) -> Result<()> {
        for (what, parts) in
            [("no `end`", self.parts(&self.base, CHUNK_BYTES)?), ("no `call`", vec![RequestPart::End(End {})])]
        {
            let response = self.send(&self.base, stream::iter(parts).boxed(), CALL_TIME).await?;
            let is_refused = response.status.is_some_and(|status| status.code() == Code::InvalidArgument);
            require(is_refused && response.outcomes.is_empty(), "it must end with INVALID_ARGUMENT alone")
                .context(what)?;
        }
        Ok(())
    }

    /// Adds data that changes no result, in every place that can be over gRPC's 4 MiB.
    async fn takes_a_large_input(&self) -> Result<()> {
        let (mut case, megabyte) = (self.base.clone(), format!("#!{}\n", "x".repeat(1021)).repeat(1024));
        case.files.extend((0..20).map(|index| (format!("{PADDING_FOLDER}{index}.bin"), megabyte.clone())));
        case.references.extend((0..6).map(|index| {
            let metadata = json!({"name": format!("pkgfn-conformance-{index}")});
            json!({"kind": "ConfigMap", "metadata": metadata, "data": {"padding": megabyte}})
        }));
        case.documents = case.documents.map(|documents| megabyte.repeat(8) + &documents);
        self.passes(&case, CHUNK_BYTES).await
    }

    async fn keeps_deadlines(&self) -> Result<()> {
        let endless = stream::iter(self.parts(&self.base, CHUNK_BYTES)?).chain(stream::pending()).boxed();
        let response = self.send(&self.base, endless, Duration::from_millis(300)).await?;
        require(response.status.is_some() && response.outcomes.is_empty(), "it must end with an error, and no outcome")
    }

    /// A server that keeps a slot or a thread for each cancelled call runs out of them here.
    async fn recovers_from_cancelling(&self) -> Result<()> {
        let parts = self.parts(&self.base, CHUNK_BYTES)?;
        for round in 0..50 {
            let call = self.call(&self.base, parts.clone());
            let _ = tokio::time::timeout(Duration::from_millis(round % 10), call).await;
        }
        self.passes(&self.base, CHUNK_BYTES).await
    }

    async fn serves_concurrently(&self) -> Result<()> {
        let cases = self.cases.iter().chain([&self.base]).cycle().take(16);
        future::try_join_all(cases.map(|case| self.passes(case, 64))).await.map(drop)
    }

    async fn passes(&self, case: &Case, size: usize) -> Result<()> {
        case.judge(&self.call(case, self.parts(case, size)?).await?)
    }

    fn parts(&self, case: &Case, size: usize) -> Result<Vec<RequestPart>> {
        case.parts(&self.function, self.cluster.as_ref(), size)
    }

    /// Does as a host does: ends the request, retries a busy server, and answers queries.
    async fn call(&self, case: &Case, mut parts: Vec<RequestPart>) -> Result<Response> {
        let (give_up, mut rounds) = (tokio::time::Instant::now() + CALL_TIME, 0);
        loop {
            let whole = stream::iter(parts.clone()).chain(stream::iter([RequestPart::End(End {})])).boxed();
            let response = self.send(case, whole, CALL_TIME).await?;
            let is_busy = response.status.as_ref().is_some_and(|status| status.code() == Code::ResourceExhausted);
            match response.outcome() {
                Err(_) if is_busy && tokio::time::Instant::now() < give_up => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                Ok(Outcome::Observe(queries)) if rounds < 10 => {
                    require(self.function.can(capability::OBSERVE), "it observes without the `observe` capability")?;
                    rounds += 1;
                    for query in queries {
                        let found: Vec<_> =
                            select(&case.observed, query, "default").iter().map(Value::to_string).collect();
                        let objects = if found.is_empty() { vec![String::new()] } else { found };
                        let observation =
                            |json: String| Observation { query: Some(query.clone()), object: json.into() };
                        parts.extend(objects.into_iter().map(observation).map(RequestPart::Observation));
                    }
                }
                _ => return Ok(response),
            }
        }
    }

    async fn send(
        &self,
        case: &Case,
        parts: stream::BoxStream<'static, RequestPart>,
        deadline: Duration,
    ) -> Result<Response> {
        let call = exchange(self.channel.clone(), case.method(&self.function), parts, deadline);
        let response = tokio::time::timeout(deadline + Duration::from_secs(20), call).await;
        response.map_err(|_| Error::new("the call went on long after its deadline"))
    }
}
