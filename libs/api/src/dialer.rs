//! Opening the TCP connection to a service.
//!
//! A channel makes one attempt for each call that is waiting, one after another. With a host that is gone, the last of a
//! dozen calls would learn of it only after a dozen timeouts. So a slow failure also stands for the attempts right after it.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use futures::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};

const TIMEOUT: Duration = Duration::from_secs(3);
/// A failure that took longer than this stands for as long.
const MOMENT: Duration = Duration::from_millis(250);

type Dialed = Result<TokioIo<TcpStream>, BoxError>;

pub(crate) fn tcp()
-> impl Service<Uri, Response = TokioIo<TcpStream>, Error = BoxError, Future = BoxFuture<'static, Dialed>> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(TIMEOUT));
    remembering(move |uri: Uri| {
        let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let place = format!("{}{port}", uri.host().unwrap_or_default());
        connector.clone().oneshot(uri).map_err(move |error| {
            format!("cannot connect to {place}: {}", std::error::Error::source(&error).unwrap_or(&error)).into()
        })
    })
}

fn remembering<T, F: Future<Output = Result<T, BoxError>> + Send + 'static>(
    dial: impl Fn(Uri) -> F,
) -> impl Service<Uri, Response = T, Error = BoxError, Future = BoxFuture<'static, Result<T, BoxError>>> {
    let failure = Arc::new(Mutex::new(None::<(Instant, String)>));
    tower::service_fn(move |uri| -> BoxFuture<'static, _> {
        let recent = failure.lock().clone().filter(|(at, _)| at.elapsed() < MOMENT);
        let (attempt, failure, started) = (recent.map_or_else(|| Ok(dial(uri)), Err), failure.clone(), Instant::now());
        Box::pin(async move {
            let outcome = attempt.map_err(|(_, why)| io::Error::other(why))?.await;
            if let Some(error) = outcome.as_ref().err().filter(|_| started.elapsed() > MOMENT) {
                *failure.lock() = Some((Instant::now(), error.to_string()));
            }
            outcome
        })
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn a_slow_failure_answers_the_waiting_calls_and_is_then_forgotten() {
        let attempts = AtomicUsize::new(0);
        let mut dialer = remembering(|_| {
            attempts.fetch_add(1, Ordering::Relaxed);
            async {
                tokio::time::sleep(2 * MOMENT).await;
                Err::<(), _>("no route".into())
            }
        });
        for round in 1..=2 {
            for _ in 0..12 {
                assert_eq!(dialer.call(Uri::default()).await.unwrap_err().to_string(), "no route");
            }
            assert_eq!(attempts.load(Ordering::Relaxed), round);
            tokio::time::sleep(MOMENT).await;
        }
    }
}
