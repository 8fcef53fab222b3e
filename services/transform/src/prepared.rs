//! What is known of a statement before it runs: the types of its parameters, and its columns.

use std::collections::BTreeMap;

use alluvium_core::{Result, rows};
use alluvium_sql::Binder;
use alluvium_sql::markers::{MARKER, marker};
use alluvium_syntax::{Body, Command, Expr, Insert, Item, Literal, Name, Query, Relation, Select, Verb, Walker};
use arrow::datatypes::{DataType, SchemaRef};

use crate::answer::Answer;
use crate::context::Statement;

/// By the parameters' numbers. One is left out if nothing tells its type.
pub(crate) type Types = BTreeMap<usize, DataType>;

/// What stands in SQL for a parameter that has no value yet.
pub(crate) fn marker_in_sql(number: usize) -> String {
    format!("`{MARKER}`({number})")
}

impl Statement {
    /// None for a statement that changes something.
    pub(crate) async fn columns(&self) -> Result<SchemaRef> {
        self.prepare().await?.1
    }

    /// The types are found even if the columns cannot be, as when a function needs a parameter's value.
    pub(crate) async fn prepare(&self) -> Result<(Types, Result<SchemaRef>)> {
        let (mut types, none) = (Types::new(), Ok(rows::schema([])));
        let query = match &self.command {
            Command::Query(query) => {
                let columns = self.probe(query.clone(), &mut types).await?;
                return Ok((types, columns.map(|schema| Answer::for_clients(&schema))));
            }
            command if command.only_reads() => {
                return Ok((types, Box::pin(self.run()).await.map(|answer| answer.schema)));
            }
            Command::On(table, verb) => match &**verb {
                Verb::Insert(insert) => {
                    self.note_values(table, insert, &mut types).await?;
                    insert.query.clone()
                }
                Verb::Create { query: Some(query), .. } => query.clone(),
                Verb::Merge(source, _) => Query::all_of(source.clone()),
                Verb::Edit { alias, assignments, filter } => {
                    let equal = |(name, value): &(Name, Expr)| {
                        Expr::call("=", vec![Expr::column(name), value.clone()], value.span.clone())
                    };
                    let items = assignments
                        .iter()
                        .flatten()
                        .map(equal)
                        .chain(filter.clone())
                        .map(|value| Item { value, aliases: Vec::new() });
                    let alias = alias.clone().map(|name| alluvium_syntax::Alias { name, columns: Vec::new() });
                    let from = Some(Relation { alias, ..Relation::named(table.clone()) });
                    Query::new(
                        Body::Select(Box::new(Select { items: items.collect(), from, ..Select::default() })),
                        table.span.clone(),
                    )
                }
                _ => return Ok((types, none)),
            },
            _ => return Ok((types, none)),
        };
        // Its mistakes are told when it runs.
        if self.sql.contains(MARKER) {
            let _ = self.probe(query, &mut types).await;
        }
        Ok((types, none))
    }

    async fn probe(&self, mut query: Query, types: &mut Types) -> Result<Result<SchemaRef>> {
        Limits(types).query(&mut query)?;
        let opened = self.open_all(query, BTreeMap::new()).await?;
        let binder = Binder::new(self.env, &opened.inputs);
        let columns = binder.bind(&opened.resolved.query).map(|bound| bound.schema);
        *types = binder.marker_types().into_iter().chain(std::mem::take(types)).collect();
        Ok(columns)
    }

    /// A parameter that is a whole value in the VALUES of an INSERT has the type of its column.
    async fn note_values(&self, table: &Name, insert: &Insert, types: &mut Types) -> Result<()> {
        let Body::Select(select) = &*insert.query.body else { return Ok(()) };
        let Some(alluvium_syntax::RelationKind::Query { query, .. }) = select.from.as_ref().map(|from| &*from.kind)
        else {
            return Ok(());
        };
        let (Body::Values(values), true) = (&*query.body, self.sql.contains(MARKER)) else { return Ok(()) };
        let schema = self.bind(Query::all_of(Relation::named(table.clone())), None).await?.0.schema;
        for (index, value) in values.iter().flat_map(|row| row.iter().enumerate()) {
            let place = insert
                .columns
                .get(index)
                .map_or(Some(index), |name| rows::position(schema.fields(), &name.to_string()));
            types.extend(
                marker(value).zip(place.and_then(|place| Some(schema.fields().get(place)?.data_type().clone()))),
            );
        }
        Ok(())
    }
}

/// Gives a value to the parameters of LIMIT and OFFSET, which cannot be NULL.
struct Limits<'a>(&'a mut Types);

impl Walker for Limits<'_> {
    fn query(&mut self, query: &mut Query) -> Result<()> {
        for count in [&mut query.limit, &mut query.offset].into_iter().flatten() {
            if let Some(number) = marker(count) {
                self.0.insert(number, DataType::Int32);
                *count = Expr::literal(Literal::Number("0".to_owned()), count.span.clone());
            }
        }
        query.descend(self)
    }
}
