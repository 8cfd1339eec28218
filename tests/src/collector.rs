//! An OTLP receiver on loopback, for gRPC and for `http/protobuf`, on OpenTelemetry's own definitions of both.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;
use tokio::task::JoinSet;

#[derive(Debug, Clone)]
pub struct Span {
    pub protocol: &'static str,
    pub service: String,
    pub trace: String,
    pub id: Vec<u8>,
    pub parent: Vec<u8>,
    pub name: String,
    pub attributes: HashMap<String, String>,
}

#[derive(Clone, Default)]
struct Received {
    spans: Arc<Mutex<Vec<Span>>>,
    transcript: Arc<Mutex<String>>,
}

pub struct Collector {
    pub url: String,
    received: Received,
    _server: JoinSet<std::io::Result<()>>,
}

fn attributes(pairs: &[KeyValue]) -> HashMap<String, String> {
    let plain = |pair: &KeyValue| match pair.value.as_ref().and_then(|value| value.value.clone()) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    };
    pairs.iter().map(|pair| (pair.key.clone(), plain(pair))).collect()
}

impl Received {
    fn routes(&self) -> axum::Router {
        let sink = self.clone();
        let export =
            move |body: Bytes| async move { sink.take("http/protobuf", Message::decode(body).expect("it is OTLP")) };
        let routes = tonic::service::Routes::new(TraceServiceServer::new(self.clone())).into_axum_router();
        routes.route("/v1/traces", post(export))
    }

    fn take(&self, protocol: &'static str, request: ExportTraceServiceRequest) {
        *self.transcript.lock().unwrap() += &format!("{request:?}");
        let mut spans = self.spans.lock().unwrap();
        for batch in request.resource_spans {
            let service =
                attributes(&batch.resource.unwrap_or_default().attributes).remove("service.name").unwrap_or_default();
            spans.extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                protocol,
                service: service.clone(),
                trace: span.trace_id.iter().map(|byte| format!("{byte:02x}")).collect(),
                attributes: attributes(&span.attributes),
                id: span.span_id,
                parent: span.parent_span_id,
                name: span.name,
            }));
        }
    }
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        self.take("grpc", request.into_inner());
        Ok(tonic::Response::new(Default::default()))
    }
}

impl Collector {
    pub async fn start() -> anyhow::Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let received = Received::default();
        let url = format!("http://{}", listener.local_addr()?);
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, received.routes()).into_future());
        Ok(Self { url, received, _server: server })
    }

    /// What it serves, for serving that with TLS too.
    pub fn routes(&self) -> axum::Router {
        self.received.routes()
    }

    pub fn spans(&self) -> Vec<Span> {
        self.received.spans.lock().unwrap().clone()
    }

    /// All that has been received, as text.
    pub fn transcript(&self) -> String {
        self.received.transcript.lock().unwrap().clone()
    }
}
