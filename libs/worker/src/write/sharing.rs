//! A large append, shared among the ingest replicas. Each writes the files of its part, and all are proposed as one change.

use alluvium_api::{flight, v1};
use alluvium_core::Result;
use alluvium_delta::schema;
use alluvium_flow::Change;
use alluvium_pipeline::Origin;
use alluvium_syntax::{Expr, ExprKind, Walker};

use crate::{Declared, FlowJob, Intake, Outcome};

/// What a batch's report says when so many replicas worked on it.
pub fn reason(replicas: usize) -> String {
    format!("shared among {replicas} replicas")
}

/// The parts of the batch, if writing them apart gives the same table.
pub(crate) fn shares<'a>(job: &FlowJob, declared: &Declared, intakes: &'a [Intake]) -> Option<&'a [(String, String)]> {
    let sources = &job.flow().input.sources;
    // Tables are pinned, but files that are read whole could change between one replica's look and the next.
    let others_are_pinned =
        sources.iter().filter(|source| source.stream || !matches!(source.origin, Origin::Table { .. })).count() == 1;
    let counts_rows = declared.shape.columns.iter().any(|column| column.text(schema::IDENTITY).is_some())
        || Counters.query(&mut job.flow().input.query.clone()).is_err();
    let shares = intakes.iter().map(|intake| &intake.shares[..]).find(|shares| !shares.is_empty());
    shares.filter(|_| others_are_pinned && !counts_rows && declared.is_reproducible(job))
}

/// Fails at a call whose values follow from each other, so that every replica would give the same ones.
struct Counters;

impl Walker for Counters {
    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        match &*expr.kind {
            ExprKind::Call(call)
                if call.name == "monotonically_increasing_id"
                    || (call.name.starts_with("rand") && !call.args.is_empty()) =>
            {
                Err(expr.span.error("this counts rows"))
            }
            _ => expr.descend(self),
        }
    }
}

pub(crate) async fn append(job: &FlowJob, shares: &[(String, String)]) -> Result<Outcome> {
    let ask = |(address, share): &(String, String)| {
        let request = v1::AppendShare { task: Some(job.task.clone()), share: share.clone(), now: job.env.now };
        let peer = job.worker.network.flight(address);
        async move { Outcome::from_message(flight::ask(peer?, tonic::Request::new(flight::ticket(&request))).await?) }
    };
    let asked: Vec<_> = shares.iter().map(ask).collect();
    let mut whole: Option<Change> = None;
    let mut report = v1::Report { strategy: "append".to_owned(), reason: reason(shares.len()), ..Default::default() };
    for part in futures::future::try_join_all(asked).await? {
        job.absorb(&part.report);
        report.input_rows += part.report.input_rows;
        report.dropped_rows += part.report.dropped_rows;
        match (&mut whole, part.change) {
            (Some(whole), Some(change)) => whole.append(change),
            (whole, change) => *whole = whole.take().or(change),
        }
    }
    Ok(job.outcome(whole, report))
}
