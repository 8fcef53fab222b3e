//! The flow that pushed rows take into a streaming table. No statement declares it.

use alluvium_api::v1::Definition;
use alluvium_core::{Error, Result};

use crate::{Action, Flow, FlowKeys, Origin, Pipeline, Settings, Source, TableName, compile_with_keys, staging};

/// The pipeline, with one more flow into `table` that passes its one source on as it is.
pub fn compile_with_push(definition: &Definition, keys: &FlowKeys, table: &TableName, flow: &str) -> Result<Pipeline> {
    let mut pipeline = compile_with_keys(definition, keys)?;
    let index = pipeline.find(table.as_str())?;
    let table = &mut pipeline.tables[index];
    if table.name.is_hidden() || !table.flows.iter().all(|flow| matches!(flow.action, Action::Append)) {
        let error = Error::failed(format!("rows cannot be pushed to `{}`, which is not only appended to", table.name));
        return Err(error.with_help("push to a streaming table of their own, and read that one here"));
    }
    let own = table.flows.first().map(|flow| Ok(flow.input.settings.clone()));
    let settings = own.unwrap_or_else(|| Settings::from_configuration(&definition.configuration))?;
    let (name, span) = (flow.to_owned(), table.span.clone());
    let source = Source { stream: true, ..Source::new(Origin::System(name.clone()), span.clone()) };
    let input = staging::read_all(source, false, &settings);
    table.flows.push(Flow::unwritten(name, span, input, Action::Append));
    Ok(pipeline)
}
