//! MySQL 8 and later, and MariaDB 10.5 and later. The binlog is read as a replica would.

mod catalog;
mod charsets;
mod copy;
mod json;
mod outlet;
mod places;
mod row_events;
mod session;
mod statements;
mod stream;

use alluvium_core::Result;
use async_trait::async_trait;

pub(crate) use self::session::MySql;
use crate::database::{Collector, Database, Handles, Lines, Snapshot};
use crate::log::{Log, Mark, Position};
use crate::table::{Column, Name, Table};

#[async_trait]
impl Database for MySql {
    async fn check(&mut self, _: &Handles) -> Result<()> {
        catalog::check(self).await
    }

    async fn tables(&mut self) -> Result<Vec<Name>> {
        catalog::tables(self).await
    }

    async fn look(&mut self, _: &Handles, names: &[Name]) -> Result<Vec<Result<Table>>> {
        let mut tables = Vec::new();
        for name in names {
            tables.push(catalog::look(self, name).await?);
        }
        Ok(tables)
    }

    async fn start(&mut self, _: &Handles) -> Result<Position> {
        places::end(self).await
    }

    async fn log(&mut self, handles: &Handles, from: &Position) -> Result<Box<dyn Log>> {
        Ok(Box::new(stream::Stream::open(&self.address, handles, from).await?))
    }

    async fn mark(&mut self) -> Result<Mark> {
        let time = self.value("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)").await?.parse()?;
        Ok(Mark { time, place: places::status(self).await?.place })
    }

    async fn snapshot(&mut self, table: &Table, after: &Position) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(copy::Ranges::take(&self.address, table, after).await?))
    }

    async fn describe(&mut self, query: &str) -> Result<Vec<Column>> {
        catalog::describe(self, query).await
    }

    fn query(mut self: Box<Self>, query: String, columns: Vec<Column>) -> Lines {
        Collector::run(async move |lines| {
            let list = copy::select_list(&columns.iter().map(Some).collect::<Vec<_>>());
            let query = format!("SELECT {list} FROM (\n{query}\n) q");
            // Only one whole statement can be prepared, so the query cannot reach beyond its parentheses.
            catalog::describe(&mut self, &query).await?;
            self.run("START TRANSACTION READ ONLY").await?;
            copy::read(&mut self, &query, columns.iter().map(|column| copy::is_bytes(&column.kind)).collect(), lines)
                .await
        })
    }
}
