//! Every metric, in one place. Dashboards rely on these names, so they may be added to and never changed.

use std::sync::LazyLock;

pub use opentelemetry::KeyValue as Label;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter};
use opentelemetry_sdk::metrics::MeterProviderBuilder;
use prometheus::{Registry, TextEncoder};

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::new);

pub struct Metrics {
    pub rows: Counter<u64>,
    pub bytes: Counter<u64>,
    pub expectation_failures: Counter<u64>,
    pub batch_duration: Histogram<f64>,
    pub backlog: Gauge<u64>,
    pub lag: Gauge<f64>,
    pub failed: Gauge<u64>,
    pub last_success: Gauge<f64>,
    pub workers: Gauge<u64>,
    pub retained_log: Gauge<u64>,
    pub leader: Gauge<u64>,
}

/// Must not be used before [`crate::init`].
pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let meter = meter();
    let counter = |name, text| meter.u64_counter(name).with_description(text).build();
    let gauge = |name, text| meter.u64_gauge(name).with_description(text).build();
    let durations = meter.f64_histogram("alluvium.batch.duration").with_unit("s");
    let lag = meter.f64_gauge("alluvium.lag").with_unit("s");
    let success = meter.f64_gauge("alluvium.last.success.timestamp").with_unit("s");
    let retained = meter.u64_gauge("alluvium.retained.log").with_unit("By");
    Metrics {
        rows: counter("alluvium.rows", "Rows of committed batches"),
        bytes: counter("alluvium.bytes", "Bytes that committed batches read and wrote"),
        expectation_failures: counter("alluvium.expectation.failures", "Rows that broke an expectation"),
        batch_duration: durations
            .with_description("From a batch's lease to its result")
            .with_boundaries(vec![0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0])
            .build(),
        backlog: gauge("alluvium.backlog", "Files or messages that are known and not yet read"),
        lag: lag
            .with_description("How long ago a table and all above it were last known to have all their input")
            .build(),
        failed: gauge("alluvium.failed", "1 if the table has failed in its pipeline's latest update"),
        last_success: success.with_description("When a table was last up to date").build(),
        workers: gauge("alluvium.workers", "The replicas of a service that have reported lately"),
        retained_log: retained.with_description("The log that a database keeps for a connection").build(),
        leader: gauge("alluvium.leader", "1 on the catalog that leads"),
    }
});

fn meter() -> Meter {
    opentelemetry::global::meter("alluvium")
}

/// Reports the memory of this process from now on, beside its limit.
pub fn watch_memory(limit: usize) {
    let gauge = meter();
    let gauge = gauge.u64_observable_gauge("alluvium.memory").with_unit("By").with_description("This process's memory");
    gauge
        .with_callback(move |observer| {
            observer.observe(limit as u64, &[Label::new("kind", "limit")]);
            resident_bytes().into_iter().for_each(|bytes| observer.observe(bytes, &[Label::new("kind", "resident")]));
        })
        .build();
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

pub(crate) fn with_prometheus(builder: MeterProviderBuilder) -> MeterProviderBuilder {
    let exporter = opentelemetry_prometheus::exporter().with_registry(REGISTRY.clone()).scope_info_enabled(false);
    exporter.build().into_iter().fold(builder, MeterProviderBuilder::with_reader)
}

/// In Prometheus's text format.
pub fn exposition() -> String {
    TextEncoder::new().encode_to_string(&REGISTRY.gather()).unwrap_or_default()
}
