//! Running a user's statement.

use std::collections::BTreeMap;

use alluvium_api::flight::Batches;
use alluvium_api::{Error, Result, v1};
use alluvium_lake::{Meter, exec};
use alluvium_pipeline::syntax::{Parameters, Query, Script};
use alluvium_pipeline::{Origin, resolve_alone};
use alluvium_sql::{Binder, Env, Input};
use alluvium_worker::inputs::Inputs;
use alluvium_worker::{Notes, Worker};
use arrow::datatypes::SchemaRef;

use crate::system;

pub(crate) async fn run(worker: &Worker, sql: &str, context: &v1::Definition) -> Result<(SchemaRef, Batches)> {
    let parameters = Parameters { values: context.configuration.clone(), lenient: false };
    let mut script = Script::whole("statement", sql)?;
    let mut parser = script.statement(&parameters)?.ok_or_else(|| Error::invalid("there is no statement to run"))?;
    let parsed = parser.query()?;
    parser.finish()?;
    if let Some(second) = script.statement(&parameters)? {
        return Err(second.here().error("only one statement can be run at a time"));
    }
    query(worker, parsed, context).await
}

async fn query(worker: &Worker, query: Query, context: &v1::Definition) -> Result<(SchemaRef, Batches)> {
    let resolved = resolve_alone(query, context)?;
    let (env, read, notes, pins) = (Env::new(&resolved.settings)?, Meter::default(), Notes::default(), BTreeMap::new());
    let opener = Inputs { worker, pins: &pins, zone: env.zone, read: &read, notes: &notes };
    let (mut inputs, mut bytes) = (Vec::new(), 0);
    for source in &resolved.sources {
        let open = async {
            match &source.origin {
                _ if source.stream => {
                    Err(Error::invalid("a stream can only be read in a pipeline").with_help("leave STREAM out"))
                }
                Origin::System(name) => system::table(worker, name).await,
                _ => {
                    let intake = opener
                        .whole(source)
                        .await?
                        .ok_or_else(|| Error::failed("there are no files there to take columns from"))?;
                    bytes += intake.bytes;
                    Ok(intake.provider)
                }
            }
        };
        inputs.push(Input {
            provider: open.await.map_err(|error| source.span.blame(error))?,
            has_metadata: source.has_metadata(),
        });
    }
    let bound = Binder::new(env, &inputs).bind(&resolved.query)?;
    // A small query is quicker in one partition, and its rows then keep their order.
    let partitions = if bytes < 1 << 20 { 1 } else { exec::cores() };
    let rows = worker.resources.engine.session(partitions, bytes).run(&bound.plan, bound.schema.clone()).await?;
    Ok((bound.schema, rows))
}
