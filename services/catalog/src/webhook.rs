//! Telling an outside address of the events that someone has to act on. The address often holds a secret, and is never shown.

use std::time::Duration;

use alluvium_api::v1;
use alluvium_core::{Error, Result, retry};
use reqwest::{Client, StatusCode, Url};

/// The pauses between this many attempts add up to about six seconds.
const ATTEMPTS: u32 = 5;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Webhook(Client, Url);

impl Webhook {
    pub fn new(address: &str) -> Result<Self> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Error::invalid("a webhook must be an http or https URL"))?;
        Ok(Self(Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?, url))
    }

    pub async fn post(self, event: v1::Event) {
        let mut body = serde_json::json!(event);
        body.as_object_mut().map(|fields| fields.shift_remove("position"));
        // Chat services show this field, and would take `<` for the start of a link or a mention.
        let text = [&event.pipeline, &event.dataset, &event.message].map(String::as_str);
        let text = itertools::join(text.iter().filter(|part| !part.is_empty()), ": ");
        body["text"] = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").into();
        let mut problem = String::new();
        for attempt in 0..ATTEMPTS {
            let request = self.0.post(self.1.clone()).header("content-type", "application/json").body(body.to_string());
            let status = request.send().await.map(|response| response.status());
            problem = match status {
                Ok(status) if status.is_success() => return,
                Ok(status) if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS => {
                    return tracing::warn!("the webhook refused an event: {status}");
                }
                Ok(status) => status.to_string(),
                Err(error) => error.without_url().to_string(),
            };
            tokio::time::sleep(retry::pause_before(attempt + 2)).await;
        }
        tracing::warn!("the webhook did not take an event: {problem}");
    }
}
