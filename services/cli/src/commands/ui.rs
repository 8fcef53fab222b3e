//! `alluvium ui`. Its catalog takes no lock, so pipelines can be run on the storage while the page is open.

use std::process::Stdio;

use alluvium_core::Result;

use super::connection::{self, Access};
use crate::host::Host;
use crate::{Exit, arguments, display};

pub(super) async fn ui(arguments: arguments::Ui) -> Result<Exit> {
    let interrupted = super::interruption()?;
    let mut host = Host::start(connection::setup(&arguments.storage, Access::RunsStatements)?).await?;
    let address = host.open_page().await?;
    display::answer(&format!("page {address}"), serde_json::json!({"page": address}))?;
    if !arguments.no_browser {
        let mut browser = tokio::process::Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
        if browser.arg(&address).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_err() {
            display::warning("no browser could be started; open the address yourself");
        }
    }
    let result = tokio::select! {
        () = interrupted => Ok(Exit::Done),
        failure = host.failure() => failure.map(|()| Exit::Failed),
    };
    host.close().await;
    result
}
