//! An update as it runs, and its summary.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use alluvium_api::v1::{State, TableProgress, WatchUpdateResponse};
use alluvium_core::Result;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::Exit;

/// More tables than this would scroll, so only the busy ones are shown.
const LIVE_LINES: usize = 20;

/// On a terminal, a block that is redrawn. Elsewhere, a line for each batch of a continuous update.
pub(crate) struct Live {
    block: Option<ProgressBar>,
    logs_batches: bool,
    update_id: String,
    before: HashMap<String, TableProgress>,
}

impl Live {
    pub fn new(is_continuous: bool) -> Self {
        let style = ProgressStyle::with_template("{msg}\n{spinner} {elapsed}  Ctrl-C stops")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let block = std::io::stderr().is_terminal().then(|| ProgressBar::new_spinner().with_style(style));
        block.iter().for_each(|block| block.enable_steady_tick(Duration::from_millis(250)));
        Self { logs_batches: is_continuous && block.is_none(), block, update_id: String::new(), before: HashMap::new() }
    }

    pub fn show(&mut self, update: &WatchUpdateResponse) {
        if std::mem::replace(&mut self.update_id, update.update_id.clone()) != update.update_id {
            self.before.clear();
        }
        let report = || {
            update.warnings.iter().for_each(|warning| super::warning(warning));
            for table in &update.tables {
                let before = self.before.get(&table.name).cloned().unwrap_or_default();
                if before.problem.is_none() {
                    failure(table);
                }
                if self.logs_batches && table.batches > before.batches {
                    let rows = super::counted(table.output_rows - before.output_rows, "row");
                    let _ = writeln!(
                        std::io::stderr(),
                        "{}: {rows} written in {} ms",
                        table.name,
                        table.duration_ms - before.duration_ms
                    );
                }
            }
        };
        match &self.block {
            Some(block) => {
                block.suspend(report);
                let is_shown = |table: &&TableProgress| {
                    update.tables.len() <= LIVE_LINES || matches!(table.state(), State::Running | State::Failed)
                };
                block.set_message(grid(update.tables.iter().filter(is_shown).take(LIVE_LINES), false));
            }
            None => report(),
        }
        self.before = update.tables.iter().map(|table| (table.name.clone(), table.clone())).collect();
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.block.iter().for_each(ProgressBar::finish_and_clear);
    }
}

pub(crate) fn failure(table: &TableProgress) {
    if let Some(problem) = table.problem.clone() {
        super::error(&problem.into_error().context(format!("`{}` failed", table.name)));
    }
}

pub(crate) fn word(state: State) -> &'static str {
    match state {
        State::Unspecified => "idle",
        State::Queued => "queued",
        State::Running => "running",
        State::Done => "done",
        State::Waiting => "waiting",
        State::Failed => "failed",
        State::Skipped => "skipped",
        State::Stopped => "stopped",
    }
}

fn grid<'a>(tables: impl Iterator<Item = &'a TableProgress>, with_reasons: bool) -> String {
    let line = |table: &TableProgress| {
        let counts = [table.input_rows, table.output_rows, table.deleted_rows, table.dropped_rows]
            .map(|count| HumanCount(count).to_string());
        let how = match (table.strategy.as_str(), table.reason.as_str()) {
            ("", _) if table.state() == State::Done => "nothing new".to_owned(),
            (strategy, reason) if reason.is_empty() || !with_reasons => strategy.to_owned(),
            (strategy, reason) => format!("{strategy}: {}", super::one_line(reason)),
        };
        let time = format!("{:.2} s", table.duration_ms as f64 / 1000.0);
        [table.name.clone(), word(table.state()).to_owned()].into_iter().chain(counts).chain([time, how]).collect()
    };
    super::columns(
        &["table", "state", "rows in", "written", "removed", "dropped", "time", "strategy"],
        tables.map(line).collect(),
        2..7,
    )
}

pub(crate) fn summary(update: &WatchUpdateResponse, took: Option<Duration>) -> Result<Exit> {
    let is_ours = |table: &&TableProgress| table.name.starts_with("__staging.") && table.problem.is_none();
    if super::is_json() {
        let table = |table: &TableProgress| {
            let mut fields = serde_json::json!(table);
            (fields["state"], fields["problem"]) = (word(table.state()).into(), super::problem_json(&table.problem));
            fields
        };
        let tables: Vec<_> = update.tables.iter().filter(|table| !is_ours(table)).map(table).collect();
        return super::answer(
            "",
            serde_json::json!({"update_id": update.update_id, "state": word(update.state()), "tables": tables}),
        );
    }
    let took = took.map(|took| format!(" after {:.2} s", took.as_secs_f64())).unwrap_or_default();
    let verdict = match update.state() {
        State::Unspecified => return super::result("The pipeline has had no update."),
        State::Failed => format!("The update failed{took}."),
        State::Stopped => format!("The update was stopped{took}. The next one goes on from here."),
        state => format!("The update is {}{took}.", word(state)),
    };
    super::result(&format!("{}\n{verdict}", grid(update.tables.iter().filter(|table| !is_ours(table)), true)))
}

pub(crate) fn last_batches(update: &WatchUpdateResponse) -> Result<Exit> {
    let line = |table: &TableProgress| {
        let (rate, backlog) =
            (HumanCount(table.rows_per_second as u64).to_string(), HumanCount(table.backlog).to_string());
        vec![table.name.clone(), table.last_batch_time.clone(), format!("{} ms", table.last_batch_ms), rate, backlog]
    };
    let lines: Vec<_> = update.tables.iter().filter(|table| table.batches > 0).map(line).collect();
    if lines.is_empty() || super::is_json() {
        return Ok(Exit::Done);
    }
    super::result(&format!("\n{}", super::columns(&["table", "last batch", "took", "rows/s", "backlog"], lines, 2..5)))
}
