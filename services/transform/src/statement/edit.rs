//! UPDATE and DELETE. A query finds the rows and their new values, and the merge service changes them by position.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result, rows};
use alluvium_delta::{Commit, FILE, POSITION, Scan, Snapshot};
use alluvium_flow::checkpoint::STAGED;
use alluvium_flow::{Change, Isolation};
use alluvium_syntax::{
    Alias, AsOf, Body, Command, DatasetKind, Expr, ExprKind, Item, Literal, Name, Query, Reference, Relation,
    RelationKind, Select, Verb,
};
use alluvium_worker::{FlowJob, Job, Outcome};
use arrow::datatypes::DataType;
use futures::StreamExt;

use super::follow::Deed;
use super::quoted;
use crate::context::Statement;

impl Statement {
    /// The table's own change. What follows from it for the tables that were made for this one is committed by then.
    pub(super) async fn edit_family(
        &self,
        job: &Job,
        snapshot: &Snapshot,
        expired_by: Option<&str>,
    ) -> Result<Outcome> {
        let Command::On(table, verb) = &self.command else { return Err(Error::internal("an edit names no table")) };
        let Verb::Edit { alias, assignments, filter } = &**verb else { return Err(Error::internal("this is no edit")) };
        let (assignments, filter) = (assignments.as_deref(), filter.as_ref());
        let operation = |change: &mut Change| {
            if expired_by.is_some() {
                (change.operation, change.isolation) = (Commit::RETENTION.to_owned(), Isolation::BlindAppends);
            } else if self.erases {
                Commit::ERASE.clone_into(&mut change.operation);
            }
        };
        let mut outcome = self.edit(job, snapshot, table, alias.as_deref(), assignments, filter).await?;
        if outcome.more {
            return Ok(outcome);
        }

        let (known_as, everything) =
            (alias.as_deref().unwrap_or(&table.parts), Expr::literal(Literal::Boolean(true), table.span.clone()));
        let assigned: Option<Vec<_>> =
            assignments.map(|pairs| pairs.iter().filter_map(|(name, _)| name.parts.last().cloned()).collect());
        let condition = assignments.is_none().then_some((filter.unwrap_or(&everything), known_as));
        let mut change = outcome.change.take().unwrap_or_else(|| Change::new("DELETE", Isolation::Rows));
        self.follow(
            job,
            snapshot,
            Deed { condition, assigned: assigned.as_deref(), expired_by, is_hidden: false },
            &mut change,
        )
        .await?;
        operation(&mut change);
        outcome.change = Some(change).filter(Change::does_something);

        // Only an update that blanks values is an erasure, and it alone can be repeated after a conflict.
        let blanks =
            assignments.is_none_or(|pairs| pairs.iter().all(|(_, value)| matches!(&*value.kind, ExprKind::Literal(_))));
        let Some(own) = job.name() else { return Ok(outcome) };
        let quarantine = self.worker.lake.quarantine_of(&own).await?;
        let Some(name) = quarantine.filter(|_| blanks) else { return Ok(outcome) };
        let other = Job::on_latest(&self.worker, &name).await?;
        let Some(latest) = &other.snapshot else { return Ok(outcome) };
        if job.checkpoint.staged.as_ref().is_some_and(|staged| latest.transaction(STAGED) != Some(staged.id.0)) {
            // Any commit publishes the rows that a kill has left on their way there.
            return Ok(Outcome {
                change: Some(Change::new("SET TBLPROPERTIES", Isolation::Files)),
                more: true,
                ..Outcome::default()
            });
        }
        let mut written = table.clone();
        written.parts.last_mut().into_iter().for_each(|last| last.push_str(&name.as_str()[job.table.name.len()..]));
        match self.edit(&other, latest, &written, Some(known_as), assignments, filter).await {
            Ok(Outcome { change: Some(mut change), .. }) => {
                operation(&mut change);
                self.propose(&other, &change).await?;
            }
            Err(error) if error.kind == Kind::Invalid => {
                self.notes.warn(format!("`{name}` keeps its rows: {}", error.message))
            }
            other => drop(other?),
        }
        Ok(outcome)
    }

    async fn edit(
        &self,
        job: &Job,
        snapshot: &Snapshot,
        table: &Name,
        alias: Option<&[String]>,
        assignments: Option<&[(Name, Expr)]>,
        filter: Option<&Expr>,
    ) -> Result<Outcome> {
        let span = &table.span;
        // Naming the version makes this a source of its own, so a subquery on the same table sees no extra columns.
        let as_of = Some(AsOf::Version(Expr::literal(Literal::Number(snapshot.version.to_string()), span.clone())));
        let mut from =
            Relation::new(RelationKind::Named(Reference { as_of, ..Reference::new(table.clone()) }), span.clone());
        from.alias = alias.map(|name| Alias { name: name.to_vec(), columns: Vec::new() });
        let places = [FILE, POSITION].map(|name| Item {
            value: Expr::new(ExprKind::Column(vec![name.to_owned()]), span.clone()),
            aliases: Vec::new(),
        });
        let values = assignments.into_iter().flatten().enumerate();
        let items = places.into_iter().chain(values.map(|(index, (_, value))| Item {
            value: value.clone(),
            aliases: vec![format!("{}value_{index}", rows::HIDDEN_PREFIX)],
        }));
        let select = Select { items: items.collect(), from: Some(from), filter: filter.cloned(), ..Select::default() };

        let mut scan = Scan::of(&job.table.root, snapshot, &job.read);
        scan.parts = scan.parts.into_iter().enumerate().map(|(index, part)| part.with(FILE, index as i64)).collect();
        let own = scan.schema.fields().iter().map(|field| field.as_ref().clone());
        scan.schema = rows::schema(own.chain([FILE, POSITION].map(|name| rows::field(name, DataType::Int64))));
        let query = Query::new(Body::Select(Box::new(select)), span.clone());
        let remembered = self.remembered(job, &query, &scan).await?;
        let mut found = self.query(query, Some(Arc::new(scan))).await?;
        let remembered = rows::conform_batch(&remembered, &found.schema);
        found.rows = found.rows.chain(futures::stream::iter([remembered])).boxed();
        self.send(job, found).await
    }
}

/// Applies a table's retention rule.
pub(crate) async fn expire(job: &FlowJob) -> Result<Outcome> {
    let Some(snapshot) = &job.snapshot else { return Ok(job.nothing()) };
    let properties = snapshot.shape.properties();
    let help = "set alluvium.retention.column to a DATE or TIMESTAMP column of a streaming table, and alluvium.retention.period to an age";
    let column = properties
        .get("alluvium.retention.column")
        .and_then(|name| rows::position(snapshot.shape.schema.fields(), name));
    let column = column
        .map(|index| snapshot.shape.schema.field(index))
        .filter(|field| matches!(field.data_type(), DataType::Date32 | DataType::Timestamp(..)));
    let Some((column, period)) = column
        .zip(properties.duration("alluvium.retention.period"))
        .filter(|_| job.dataset().kind == DatasetKind::StreamingTable)
    else {
        return Err(job.dataset().span.error("the retention rule cannot be applied").with_help(help));
    };
    let cutoff = job.task.update_start.saturating_sub(period.as_micros().try_into().unwrap_or(i64::MAX));
    let table = super::quoted_table(&job.table.name);
    let sql = format!(
        "DELETE FROM {table} WHERE {} < CAST(timestamp_micros({cutoff}L) AS {})",
        quoted(column.name()),
        rows::type_name(column.data_type())
    );
    let configuration = [("spark.sql.session.timeZone".to_owned(), job.flow().input.settings.time_zone.clone())].into();
    let statement = Statement::parse(
        &job.worker,
        v1::RunStatement { sql, context: Some(v1::Definition { configuration, ..Default::default() }) },
    )?;
    let mut outcome = statement.edit_family(job, snapshot, Some(column.name())).await?;
    outcome.report.warnings.extend(statement.notes.warnings());
    Ok(outcome)
}
