//! Every metric that a trueup process may serve. No label takes its value from an object, so all are bounded.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, TextEncoder};

const SECONDS: [f64; 13] = [0.0025, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.5, 5.0, 15.0, 60.0];

macro_rules! metrics {
    ($($constant:ident: $sort:ident($name:literal $(, $label:literal)*) $help:literal;)*) => {$(
        #[doc = $help]
        pub static $constant: LazyLock<metrics!(@type $sort)> =
            LazyLock::new(|| register(<metrics!(@type $sort)>::new(metrics!(@options $sort, $name, $help), &[$($label),*])));
    )*};
    (@type counter) => { IntCounterVec };
    (@type gauge) => { IntGaugeVec };
    (@type histogram) => { HistogramVec };
    (@options histogram, $name:literal, $help:literal) => { HistogramOpts::new($name, $help).buckets(SECONDS.into()) };
    (@options $sort:ident, $name:literal, $help:literal) => { Opts::new($name, $help) };
}

metrics! {
    READY: gauge("trueup_ready") "1 while the process has all that it needs.";
    LACKING: gauge("trueup_lacking", "need") "1 for each thing that the process has tried to get and lacks, and 0 once it has it.";
    TASKS: gauge("trueup_tasks") "Asynchronous tasks that are alive.";
    API_REQUESTS: counter("trueup_api_requests_total", "verb", "code") "Requests to the API server. Code 0 is no reply.";
    API_DURATION: histogram("trueup_api_request_duration_seconds", "verb") "Time until the API server starts to reply.";
    QUEUE_DEPTH: gauge("trueup_queue_depth", "queue") "Work that is waiting or under way.";
    WATCHER_ACTIVE: gauge("trueup_watcher_active") "1 on the watcher that is active.";
    WATCHED_KINDS: gauge("trueup_watched_kinds") "Kinds that are watched for Bundles.";
    PARTITIONS: gauge("trueup_partitions") "Partitions that the differ has and is up to date on, of 16.";
    RESYNCS: counter("trueup_resyncs_total", "cause") "Times that a partition had to be told anew.";
    BUNDLES: gauge("trueup_bundles", "condition", "reason") "Bundles, by the reason of each condition.";
    OBJECTS: gauge("trueup_objects", "condition", "reason") "Objects, by the reason of each condition.";
    CHANGES: counter("trueup_object_changes_total", "change") "What has been done to objects.";
    REPAIR_DURATION: histogram("trueup_repair_duration_seconds") "Time from seeing drift to the server's taking its repair.";
    FIGHTS: counter("trueup_fights_total") "Times that repairs of an object began to back off.";
    EVENTS: counter("trueup_kubernetes_events_total", "result") "Kubernetes Events: written, limited or failed.";
    FETCHER_ACTIVE: gauge("trueup_fetcher_active") "1 on the fetcher that is active.";
    SOURCE_POLLS: counter("trueup_source_polls_total", "result") "Polls of a repository: ok or failed.";
    SOURCE_PUBLISHES: counter("trueup_source_publishes_total") "Revisions that sources have given.";
    GIT_COMMANDS: counter("trueup_git_commands_total", "command") "Times that git has asked a server: ls-remote or fetch.";
    REGISTRY_REQUESTS: counter("trueup_registry_requests_total") "Requests to registries and Helm repositories.";
    HELM_RUNS: counter("trueup_helm_runs_total") "Times that helm has been run.";
    RENDERS: counter("trueup_renders_total", "result") "Requests to render: objects, unchanged, needs (a chart asks for the cluster) or failed.";
    RENDER_DURATION: histogram("trueup_render_duration_seconds") "Time to answer a request to render.";
    GATEWAY_REQUESTS: counter("trueup_gateway_requests_total", "method", "code") "Calls to the gateway, by gRPC code.";
}

/// For a metric that has no labels.
pub const PLAIN: &[&str] = &[];

fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("the names above are valid");
    prometheus::register(Box::new(metric.clone())).expect("the names above are distinct");
    metric
}

/// The Prometheus text format. A metric appears once its process has used it.
pub(crate) fn render(is_ready: bool) -> String {
    READY.with_label_values(PLAIN).set(is_ready.into());
    TASKS.with_label_values(PLAIN).set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}

/// A part of a gauge's value, which is taken back when this is dropped.
pub struct Share {
    gauge: IntGauge,
    value: i64,
}

impl Share {
    pub fn new(gauge: &IntGaugeVec, labels: &[&str], value: usize) -> Self {
        let mut share = Self { gauge: gauge.with_label_values(labels), value: 0 };
        share.set(value);
        share
    }

    pub fn set(&mut self, value: usize) {
        let value = value as i64;
        self.gauge.add(value - self.value);
        self.value = value;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
