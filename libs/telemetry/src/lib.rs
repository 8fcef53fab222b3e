//! Logs and traces. A trace crosses services as a W3C `traceparent`, in a gRPC header or inside a task.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

/// The name of the header that carries a trace.
pub const TRACEPARENT: &str = "traceparent";

/// Sends logs to standard error, filtered by `ALLUVIUM_LOG` or else by `default_filter`. Later calls do nothing.
pub fn init(default_filter: &str) {
    let filter = EnvFilter::try_from_env("ALLUVIUM_LOG").unwrap_or_else(|_| EnvFilter::new(default_filter));
    let logs = fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_filter(filter);
    let tracer = SdkTracerProvider::builder().build().tracer("alluvium");
    let ours = Targets::new().with_target("alluvium", Level::INFO);
    let traces = tracing_opentelemetry::layer().with_tracer(tracer).with_filter(ours);
    let _ = tracing_subscriber::registry().with(logs).with(traces).try_init();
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
