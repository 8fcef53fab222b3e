//! Logs, traces and metrics. A trace crosses services as a W3C `traceparent`, in a gRPC header or inside a task.

mod json;
pub mod metrics;
mod otlp;

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

/// The name of the header that carries a trace.
pub const TRACEPARENT: &str = "traceparent";

/// A collector that is down must not hold up the end of the process.
const EXPORT_TIME: Duration = Duration::from_secs(2);

pub struct Settings {
    /// What spans and metrics are said to come from.
    pub service: String,
    /// For logs, unless `ALLUVIUM_LOG` is set.
    pub filter: &'static str,
    pub json: bool,
    /// Takes secrets out of a line of the log. Libraries log what they send.
    pub blank_out: fn(String) -> String,
    /// A collector's address, in place of that in the `OTEL_*` variables.
    pub otlp: Option<String>,
}

pub struct Telemetry(SdkTracerProvider, SdkMeterProvider);

/// Sends logs to standard error, and spans and metrics to the collector. It needs a tokio runtime, and is called once.
pub fn init(settings: Settings) -> Result<Telemetry, Box<dyn std::error::Error + Send + Sync>> {
    let instance = format!("{}-{}", host_name(), std::process::id());
    let ours = [KeyValue::new("service.name", settings.service), KeyValue::new("service.instance.id", instance)];
    let named = otlp::variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name));
    let detectors = [Box::new(TelemetryResourceDetector) as _, Box::new(EnvResourceDetector::new()) as _];
    let resource =
        Resource::builder_empty().with_attributes(ours).with_detectors(&detectors).with_attributes(named).build();
    let mut spans = SdkTracerProvider::builder().with_resource(resource.clone());
    let mut meters = metrics::with_prometheus(SdkMeterProvider::builder().with_resource(resource));
    if let Some(route) = otlp::Route::of("TRACES", settings.otlp.as_deref())? {
        spans = spans.with_batch_exporter(route.spans()?);
    }
    if let Some(route) = otlp::Route::of("METRICS", settings.otlp.as_deref())? {
        meters = meters.with_periodic_exporter(route.metrics()?);
    }
    let (spans, meters) = (spans.build(), meters.build());
    opentelemetry::global::set_meter_provider(meters.clone());

    let filter = EnvFilter::try_from_env("ALLUVIUM_LOG").unwrap_or_else(|_| EnvFilter::new(settings.filter));
    let logs = fmt::layer().with_writer(move || Blanking(settings.blank_out)).with_ansi(false);
    let logs = if settings.json { logs.event_format(json::Lines).boxed() } else { logs.boxed() };
    let ours = Targets::new().with_target("alluvium", Level::INFO);
    let traces = tracing_opentelemetry::layer().with_tracer(spans.tracer("alluvium")).with_filter(ours);
    let _ = tracing_subscriber::registry().with(logs.with_filter(filter)).with(traces).try_init();
    Ok(Telemetry(spans, meters))
}

impl Telemetry {
    /// Sends what has not been sent yet. It blocks.
    pub fn close(self) {
        let (done, wait) = std::sync::mpsc::channel();
        std::thread::spawn(move || done.send((self.0.shutdown(), self.1.shutdown())));
        let _ = wait.recv_timeout(EXPORT_TIME);
    }
}

/// This machine's name, or a container's.
pub fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
    name.map_or_else(|_| "localhost".to_owned(), |name| name.trim().to_owned())
}

/// The current span's place in its trace, if it is in one.
pub fn traceparent() -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(TRACEPARENT)
}

/// Makes `span` a child of the span that `traceparent` names. A malformed value starts a new trace.
pub fn continue_trace(span: &Span, traceparent: &str) {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
}

/// Standard error. It is given one whole line at a time.
struct Blanking(fn(String) -> String);

impl std::io::Write for Blanking {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(self.0(String::from_utf8_lossy(line).into_owned()).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
