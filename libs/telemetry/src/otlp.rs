//! Sending spans and metrics to a collector. The exporter heeds most `OTEL_*` variables itself; the others are read here.

use std::error::Error;

use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Where one kind of signal goes.
pub(crate) struct Route {
    /// `TRACES` or `METRICS`.
    signal: &'static str,
    address: String,
    is_http: bool,
}

macro_rules! exporter {
    ($route:expr, $exporter:ty) => {{
        let builder = <$exporter>::builder();
        Ok(if $route.is_http {
            let builder = builder.with_http().with_protocol(Protocol::HttpBinary);
            builder.with_endpoint(&$route.address).with_http_client($route.http_client()?).build()?
        } else {
            let builder = builder.with_tonic().with_protocol(Protocol::Grpc).with_endpoint(&$route.address);
            $route.tls()?.into_iter().fold(builder, WithTonicConfig::with_tls_config).build()?
        })
    }};
}

impl Route {
    /// `None` if the signal is not to be sent. `flag` is the address from the command line.
    pub fn of(signal: &'static str, flag: Option<&str>) -> Result<Option<Self>> {
        let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable(&format!("OTEL_{signal}_EXPORTER"))
                .is_some_and(|list| !list.split(',').any(|name| name.trim() == "otlp"));
        let whole = variable(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")).filter(|_| flag.is_none());
        let base = flag.map(str::to_owned).or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
        let Some(address) = whole.clone().or(base).filter(|_| !is_off) else { return Ok(None) };
        if !address.starts_with("http://") && !address.starts_with("https://") {
            return Err("the collector's address must start with http:// or https://".into());
        }
        let mut route = Self { signal, address, is_http: false };
        route.is_http = match route.setting("PROTOCOL").as_deref() {
            Some("grpc") => false,
            Some("http/protobuf") => true,
            None => route.address.trim_end_matches('/').ends_with(":4318") || route.address.contains("/v1/"),
            Some(other) => {
                return Err(format!("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf, not `{other}`").into());
            }
        };
        if route.is_http && whole.is_none() {
            route.address = format!("{}/v1/{}", route.address.trim_end_matches('/'), signal.to_lowercase());
        }
        Ok(Some(route))
    }

    pub fn spans(&self) -> Result<SpanExporter> {
        exporter!(self, SpanExporter)
    }

    pub fn metrics(&self) -> Result<MetricExporter> {
        exporter!(self, MetricExporter)
    }

    fn setting(&self, name: &str) -> Option<String> {
        variable(&format!("OTEL_EXPORTER_OTLP_{}_{name}", self.signal))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    fn file(&self, setting: &str) -> Result<Option<Vec<u8>>> {
        let read = |path: String| {
            std::fs::read(&path).map_err(|error| format!("cannot read {path}, the OTLP {setting}: {error}"))
        };
        Ok(self.setting(setting).map(read).transpose()?)
    }

    fn identity(&self) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        Ok(self.file("CLIENT_CERTIFICATE")?.zip(self.file("CLIENT_KEY")?))
    }

    fn tls(&self) -> Result<Option<ClientTlsConfig>> {
        let config = match self.file("CERTIFICATE")? {
            Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let config = self
            .identity()?
            .into_iter()
            .fold(config, |config, (chain, key)| config.identity(Identity::from_pem(chain, key)));
        Ok(self.address.starts_with("https://").then_some(config))
    }

    fn http_client(&self) -> Result<reqwest_otlp::blocking::Client> {
        let millis = self.setting("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000);
        let mut builder = reqwest_otlp::blocking::Client::builder().timeout(std::time::Duration::from_millis(millis));
        if let Some(authority) = self.file("CERTIFICATE")? {
            builder = builder.tls_certs_only(reqwest_otlp::Certificate::from_pem_bundle(&authority)?);
        }
        if let Some((chain, key)) = self.identity()? {
            builder = builder.identity(reqwest_otlp::Identity::from_pem(&[chain, b"\n".to_vec(), key].concat())?);
        }
        // A blocking client cannot be made on a thread of tokio's.
        Ok(std::thread::spawn(|| builder.build()).join().map_err(|_| "the OTLP client could not be made")??)
    }
}
