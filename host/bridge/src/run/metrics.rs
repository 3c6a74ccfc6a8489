//! Commands by tool, calls, errors and latency by function, and drift by App, for Prometheus.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pkgfn_planner::Step;
use pkgfn_runner::{Progress, Update, reuse::Cache};
use pkgfn_sdk::{App, ResourceId, proto::Drift};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family};
use prometheus_client::{encoding::text::encode, registry::Registry};

use crate::request::invocation::Tool;

/// Tenants choose the names, and each costs a dozen series.
const MAX_FUNCTIONS: usize = 200;
/// They choose these labels too.
const MAX_DRIFT_SERIES: usize = 2000;

type Labels = [(&'static str, String); 2];
type DriftLabels = [(&'static str, String); 5];

/// How a command that the host took has ended.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Succeeded,
    Failed,
    InProgress,
    Cancelled,
}

pub struct Metrics {
    registry: Mutex<Registry>,
    commands: Family<Labels, Counter>,
    calls: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    functions: Mutex<BTreeSet<String>>,
    drift: Family<DriftLabels, Counter>,
    drift_series: Mutex<BTreeSet<DriftLabels>>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("pkgfn");
        let commands = Family::<Labels, Counter>::default();
        registry.register("host_commands", "Commands of kapp-controller that the host has answered", commands.clone());
        // A counter that starts at 1 shows no increase.
        for outcome in [Outcome::Succeeded, Outcome::Failed, Outcome::InProgress, Outcome::Cancelled] {
            Tool::ALL.into_iter().for_each(|tool| _ = commands.get_or_create(&command_labels(tool, outcome)));
        }
        let (calls, errors) = (Family::default(), Family::default());
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 11));
        let seconds = Family::new_with_constructor(histogram);
        registry.register("function_calls", "Steps that ended, well or not", calls.clone());
        registry.register("function_errors", "Steps that failed, or that could not start", errors.clone());
        registry.register("function_duration_seconds", "How long steps ran", seconds.clone());
        let drift = Family::default();
        registry.register("drifted_fields", "Fields that others changed, and that a deploy put back", drift.clone());
        let registry = Mutex::new(registry);
        Self {
            registry,
            commands,
            calls,
            errors,
            seconds,
            functions: Mutex::default(),
            drift,
            drift_series: Mutex::default(),
        }
    }

    pub fn record_command(&self, tool: Tool, outcome: Outcome) {
        self.commands.get_or_create(&command_labels(tool, outcome)).inc();
    }

    /// Adds a metric that is counted elsewhere.
    pub fn register(&self, name: &str, help: &str, metric: impl prometheus_client::registry::Metric) {
        self.registry.lock().register(name, help, metric);
    }

    pub fn register_reuse(&self, cache: &Cache) {
        self.register("reuse_hits", "Template steps that gave their last result again", cache.hits.clone());
        self.register("reuse_misses", "Template steps that had to run", cache.misses.clone());
        self.register("reuse_bytes", "Memory that the kept results take", cache.bytes.clone());
    }

    /// Counts each field. An object that was deleted counts as one.
    pub fn record_drift(&self, app: &App, resource: &ResourceId, drift: &Drift) {
        let managers = drift.managers.join(",");
        for field in drift.fields.iter().map(String::as_str).chain(drift.deleted.then_some("(deleted)")) {
            let (namespace, name, kind) = (&*app.namespace, &*app.name, &*resource.kind);
            let labels =
                [("namespace", namespace), ("app", name), ("kind", kind), ("field", field), ("manager", &managers)];
            // The encoder writes a label's value as it is.
            let plain =
                |text: &str| text.chars().filter(|it| !it.is_control() && !"\"\\".contains(*it)).take(200).collect();
            let (mut labels, mut known) = (labels.map(|(key, value)| (key, plain(value))), self.drift_series.lock());
            if known.len() < MAX_DRIFT_SERIES {
                known.insert(labels.clone());
            } else if !known.contains(&labels) {
                labels[2..].iter_mut().for_each(|(_, value)| *value = "(other)".into());
            }
            self.drift.get_or_create(&labels).inc();
        }
    }

    /// Counts a step. One that could not start has no duration.
    pub fn record(&self, step: &Step, has_failed: bool, duration: Option<Duration>) {
        let labels = [("function", self.name(step, duration.is_some())), ("stage", step.stage.to_string())];
        self.calls.get_or_create(&labels).inc();
        self.errors.get_or_create(&labels).inc_by(has_failed.into());
        duration.into_iter().for_each(|took| self.seconds.get_or_create(&labels).observe(took.as_secs_f64()));
    }

    /// Only a function that has run takes a label, since a step can name any number that do not exist.
    fn name(&self, step: &Step, has_run: bool) -> String {
        let name = step.function.to_string();
        let is_plain =
            name.len() < 400 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@".contains(&byte));
        let mut known = self.functions.lock();
        if has_run && is_plain && known.len() < MAX_FUNCTIONS {
            known.insert(name.clone());
        }
        if known.contains(&name) { name } else { "(other)".into() }
    }

    /// Appends them as OpenMetrics text.
    pub fn encode(&self, text: &mut String) {
        // Writing to memory cannot fail.
        let _ = encode(text, &self.registry.lock());
    }
}

fn command_labels(tool: Tool, outcome: Outcome) -> Labels {
    let outcome = match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::InProgress => "in_progress",
        Outcome::Cancelled => "cancelled",
    };
    [("tool", tool.to_string()), ("outcome", outcome.into())]
}

/// Times the steps of one command, which run one after another.
pub struct Timed<'a> {
    metrics: &'a Metrics,
    inner: &'a dyn Progress,
    started: Mutex<Instant>,
}

impl<'a> Timed<'a> {
    pub fn new(metrics: &'a Metrics, inner: &'a dyn Progress) -> Self {
        Self { metrics, inner, started: Mutex::new(Instant::now()) }
    }
}

impl Progress for Timed<'_> {
    fn update(&self, step: &Step, update: Update<'_>) {
        let mut started = self.started.lock();
        match update {
            Update::Started => *started = Instant::now(),
            Update::Finished => self.metrics.record(step, false, Some(started.elapsed())),
            Update::Failed => self.metrics.record(step, true, Some(started.elapsed())),
            _ => {}
        }
        self.inner.update(step, update);
    }
}
