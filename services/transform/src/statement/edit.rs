//! UPDATE and DELETE. A query finds the rows and their new values, and the merge service changes them by position.

use std::sync::Arc;

use alluvium_api::{Error, Result, rows, v1};
use alluvium_lake::{Commit, FILE, POSITION, Scan, Snapshot};
use alluvium_pipeline::syntax::{
    Alias, AsOf, Body, Command, Expr, ExprKind, Item, Literal, Name, Query, Reference, Relation, RelationKind, Select,
    Verb,
};
use alluvium_worker::{FlowJob, Job, Outcome};
use arrow::datatypes::DataType;

use super::Statement;

impl Statement {
    pub(super) async fn edit(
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
        self.send(
            job,
            self.query(Query::new(Body::Select(Box::new(select)), span.clone()), Some(Arc::new(scan))).await?,
        )
        .await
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
    let Some((column, period)) =
        column.zip(properties.duration("alluvium.retention.period")).filter(|_| !job.checkpoint.is_view)
    else {
        return Err(job.dataset().span.error("the retention rule cannot be applied").with_help(help));
    };
    let cutoff = job.task.update_start.saturating_sub(period.as_micros().try_into().unwrap_or(i64::MAX));
    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let table = job.table.name.split('.').map(quoted).collect::<Vec<_>>().join(".");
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
    let Command::On(written, verb) = &statement.command else { return Err(Error::internal("a DELETE names no table")) };
    let Verb::Edit { filter, .. } = &**verb else { return Err(Error::internal("a DELETE is not an edit")) };
    let mut outcome = statement.edit(job, snapshot, written, None, None, filter.as_ref()).await?;
    outcome.change.iter_mut().for_each(|change| Commit::RETENTION.clone_into(&mut change.operation));
    Ok(outcome)
}
