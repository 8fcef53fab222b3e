//! The stream of events: those that are stored, and then each as it is stored.

use std::time::Duration;

use alluvium_api::v1;
use alluvium_core::{Messages, Result};
use futures::StreamExt;

use crate::Catalog;

/// For events that another process stores.
const POLL: Duration = Duration::from_secs(2);
/// Well within what gRPC clients accept unless they are told otherwise.
const MAX_BYTES: usize = 1 << 20;

impl Catalog {
    pub(crate) async fn events(
        &self,
        mut request: v1::WatchEventsRequest,
    ) -> Result<Messages<v1::WatchEventsResponse>> {
        self.history.flush().await;
        if request.last > 0 {
            request.after =
                request.after.max(self.database.position_before("events", &request.pipeline, request.last).await?);
        }
        let next = async |(catalog, mut request): (Self, v1::WatchEventsRequest)| {
            let events = catalog.next_events(&request).await?;
            let Some(last) = events.last() else { return Ok(None) };
            request.after = last.position;
            Ok(Some((v1::WatchEventsResponse { events }, (catalog, request))))
        };
        Ok(futures::stream::try_unfold((self.clone(), request), next).boxed())
    }

    /// Empty at the end of the stream.
    async fn next_events(&self, request: &v1::WatchEventsRequest) -> Result<Vec<v1::Event>> {
        loop {
            let stored = self.history.stored.notified();
            self.office.check_leads()?;
            let (page, mut bytes) = (self.database.page("events", &request.pipeline, request.after).await?, 0);
            if !page.is_empty() || !request.follow {
                let has_room = |(_, row): &(i64, String)| {
                    bytes += row.len();
                    bytes - row.len() < MAX_BYTES
                };
                return page.into_iter().take_while(has_room).map(event).collect();
            }
            let _ = tokio::time::timeout(POLL, stored).await;
        }
    }
}

fn event((position, row): (i64, String)) -> Result<v1::Event> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_str(&row)?;
    fields.retain(|_, value| !value.is_null());
    Ok(v1::Event { position, ..serde_json::from_value(fields.into())? })
}
