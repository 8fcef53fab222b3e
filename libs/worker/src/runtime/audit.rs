//! Events about rights, which the catalog stores.

use std::sync::Arc;

use alluvium_api::access::Identity;
use alluvium_api::{Auditor, v1};
use alluvium_core::{Error, Kind, Result};

use crate::Worker;

impl Worker {
    pub async fn audit(&self, who: &Identity, event_type: &str, message: String) -> Result<()> {
        let (actor, role) = (who.name.as_deref().unwrap_or_default().to_owned(), who.role.name().to_owned());
        let request = v1::AuditRequest { event_type: event_type.to_owned(), actor, role, message };
        // It is not repeated, since each call is one event.
        alluvium_api::Scheduler::new(self.network.channel(&self.catalog)?).audit(request).await?;
        Ok(())
    }

    /// Passes the result on, and stores an event if it is a refusal.
    pub async fn audited<T>(&self, who: &Identity, result: Result<T>) -> Result<T> {
        let refusal = match result {
            Err(error) if error.kind == Kind::Forbidden => error,
            other => return other,
        };
        let message = refusal.clone().stored().without_secrets().message.clone();
        if let Err(error) = self.audit(who, "refused", message.clone()).await {
            tracing::warn!(
                token = who.name.as_deref(),
                "a refusal could not be stored as an event: {message}: {error}"
            );
        }
        Err(refusal)
    }

    pub fn auditor(&self) -> Auditor {
        let worker = self.clone();
        Arc::new(move |who, refusal: Error| {
            let worker = worker.clone();
            tokio::spawn(async move { worker.audited::<()>(&who, Err(refusal)).await });
        })
    }
}
