//! The gRPC services of one function.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use pkgfn_memory::{Budget, Reservation, parsed_size};
use pkgfn_proto::*;
use tonic::{Request, Response, Status, Streaming, service::Routes};

use super::call::{Replies, crashed, problems};
use super::slots::Slots;
use crate::{Handler, Method};

/// Serves a function, in a server or embedded in its host.
#[derive(Clone)]
pub(crate) struct Services {
    pub(super) function: Handler,
    pub(super) slots: Slots,
    pub(super) max_call_time: Duration,
    pub(super) budget: Budget,
}

impl Services {
    pub(crate) fn new(function: Handler, max_calls: usize, max_call_time: Duration, budget: Budget) -> Self {
        Self { function, slots: Slots::new(max_calls), max_call_time, budget }
    }

    pub(crate) fn routes(self) -> Routes {
        let routes = Routes::new(function_server::FunctionServer::new(self.clone()));
        match self.function.stage() {
            Stage::Fetch => routes.add_service(fetch_server::FetchServer::new(self)),
            Stage::Template => routes.add_service(template_server::TemplateServer::new(self)),
            Stage::Deploy | Stage::Unspecified => routes.add_service(deploy_server::DeployServer::new(self)),
        }
    }
}

pub(super) fn service_name(stage: Stage) -> &'static str {
    match stage {
        Stage::Fetch => fetch_server::SERVICE_NAME,
        Stage::Template => template_server::SERVICE_NAME,
        Stage::Deploy | Stage::Unspecified => deploy_server::SERVICE_NAME,
    }
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl function_server::Function for Services {
    async fn describe(&self, _: Request<DescribeRequest>) -> Answer<DescribeResponse> {
        Ok(Response::new(self.function.describe()))
    }

    async fn check(&self, request: Request<CheckRequest>) -> Answer<CheckResponse> {
        let options = &request.get_ref().options;
        let mut room = Reservation::of(&self.budget.open("", Instant::now() + self.max_call_time, ()));
        let prepare = |()| catch_unwind(AssertUnwindSafe(|| self.function.prepare(options)));
        let prepared = room.add(parsed_size(options)).await.map(prepare);
        let error =
            prepared.map_or_else(|refused| Some(refused.into()), |it| it.unwrap_or_else(|_| Err(crashed())).err());
        let problems = error.as_ref().map(problems).unwrap_or_default();
        Ok(Response::new(CheckResponse { problems, instance: self.function.instance() }))
    }
}

#[tonic::async_trait]
impl fetch_server::Fetch for Services {
    type FetchStream = Replies<FetchResponse>;

    async fn fetch(&self, request: Request<Streaming<FetchRequest>>) -> Answer<Self::FetchStream> {
        self.start(Method::Fetch, request)
    }
}

#[tonic::async_trait]
impl template_server::Template for Services {
    type TemplateStream = Replies<TemplateResponse>;

    async fn template(&self, request: Request<Streaming<TemplateRequest>>) -> Answer<Self::TemplateStream> {
        self.start(Method::Template, request)
    }
}

#[tonic::async_trait]
impl deploy_server::Deploy for Services {
    type DeployStream = Replies<DeployResponse>;
    type DeleteStream = Replies<DeployResponse>;
    type InspectStream = Replies<DeployResponse>;

    async fn deploy(&self, request: Request<Streaming<DeployRequest>>) -> Answer<Self::DeployStream> {
        self.start(Method::Deploy, request)
    }

    async fn delete(&self, request: Request<Streaming<DeployRequest>>) -> Answer<Self::DeleteStream> {
        self.start(Method::Delete, request)
    }

    async fn inspect(&self, request: Request<Streaming<DeployRequest>>) -> Answer<Self::InspectStream> {
        self.start(Method::Inspect, request)
    }
}
