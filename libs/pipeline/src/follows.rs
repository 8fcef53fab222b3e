//! DEPENDS ON: flows that start only after others have run.

use alluvium_core::{Result, did_you_mean};
use alluvium_syntax::Name;

use crate::{Table, TableName};

/// The flow that a name means. One without a name of its own is called after its table.
fn find(tables: &[Table], name: &Name) -> Result<(TableName, String)> {
    let (wanted, all) = (name.to_string().to_lowercase(), || {
        tables.iter().flat_map(|table| table.flows.iter().map(move |flow| (table, flow)))
    });
    let is_called = |own: &str| own == wanted || own.ends_with(&format!(".{wanted}"));
    let mut found: Vec<_> = all().filter(|(_, flow)| is_called(&flow.name)).collect();
    if found.is_empty() {
        found = all().filter(|(table, _)| table.flows.len() == 1 && is_called(table.name.as_str())).collect();
    }
    match found[..] {
        [(table, flow)] => Ok((table.name.clone(), flow.name.clone())),
        [] => {
            let help = did_you_mean(&wanted, all().map(|(_, flow)| &flow.name));
            Err(name.span.error(format!("the pipeline has no flow `{name}`")).or_help(help))
        }
        _ => Err(name
            .span
            .error(format!("several tables have a flow called `{name}`"))
            .with_help("give each its own name")),
    }
}

/// `written` has each flow that depends on others, as the places of its table and of itself, with their names.
/// Afterwards every flow comes behind those of its table that it follows.
pub(crate) fn link(tables: &mut [Table], written: Vec<(usize, usize, &[Name])>) -> Result<()> {
    for (table, flow, names) in written {
        tables[table].flows[flow].follows = names.iter().map(|name| find(tables, name)).collect::<Result<_>>()?;
    }
    for table in tables {
        let mut waiting = std::mem::take(&mut table.flows);
        while let Some(first) = waiting.first() {
            let is_waiting = |(owner, name): &(TableName, String)| {
                *owner == table.name && waiting.iter().any(|flow| flow.name == *name)
            };
            let Some(next) = waiting.iter().position(|flow| !flow.follows.iter().any(is_waiting)) else {
                return Err(first.span.error(format!("the flows of `{}` depend on each other in a cycle", table.name)));
            };
            table.flows.push(waiting.remove(next));
        }
    }
    Ok(())
}
