//! `alluvium sql`, and the commands that are one query.

use std::io::{IsTerminal, Read};

use alluvium_api::{flight, v1};
use alluvium_core::{Error, Result};
use alluvium_pipeline::Settings;
use alluvium_sql::Env;
use alluvium_syntax::{Parameters, Step};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::connection::{Access, Connection};
use crate::arguments::{self, Context, Format};
use crate::{Exit, display, project};

/// SET and USE hold until it ends.
struct Session {
    connection: Connection,
    context: v1::Definition,
    format: Format,
}

pub(super) async fn sql(arguments: arguments::Sql) -> Result<Exit> {
    let script = match (arguments.statement, &arguments.file) {
        (Some(text), _) => Some(("statement".to_owned(), text)),
        (None, Some(file)) => Some((file.display().to_string(), project::text(file)?)),
        (None, None) if std::io::stdin().is_terminal() => None,
        (None, None) => Some(("input".to_owned(), std::io::read_to_string(std::io::stdin().take(64 << 20))?)),
    };
    let base_path = std::env::current_dir()?.display().to_string();
    let context = project::with_context(v1::Definition { base_path, ..Default::default() }, &arguments.context)?;
    context
        .configuration
        .keys()
        .filter_map(|key| Settings::warning(key))
        .for_each(|warning| display::warning(&warning));
    let connection = Connection::open(&arguments.target, Access::RunsStatements).await?;
    let mut session = Session { connection, context, format: arguments.output.format };
    let result = match script {
        Some((name, text)) => session.script(&name, &text).await,
        None => session.prompt().await,
    };
    session.connection.close(result).await.map(|()| Exit::Done)
}

pub(super) async fn report(arguments::Report { output, target }: arguments::Report, query: &str) -> Result<Exit> {
    sql(arguments::Sql { statement: Some(query.to_owned()), file: None, context: Context::default(), output, target })
        .await
}

impl Session {
    /// Stops at the first statement that fails.
    async fn script(&mut self, name: &str, text: &str) -> Result<()> {
        let steps = alluvium_syntax::steps(
            name,
            text,
            Parameters { values: self.context.configuration.clone(), lenient: false },
        )?;
        if steps.is_empty() {
            return Err(Error::invalid("there is no statement to run"));
        }
        for step in steps {
            match step {
                Step::Set(key, value) => {
                    let mut configuration = self.context.configuration.clone();
                    Settings::warning(&key).into_iter().for_each(|warning| display::warning(&warning));
                    configuration.insert(key, value);
                    Env::new(&Settings::from_configuration(&configuration)?)?;
                    self.context.configuration = configuration;
                }
                Step::UseCatalog(catalog) => self.context.default_catalog = catalog,
                Step::UseSchema(catalog, schema) => {
                    self.context.default_schema = schema;
                    self.context.default_catalog = catalog.unwrap_or_else(|| self.context.default_catalog.clone());
                }
                Step::Statement(sql) => self.statement(sql).await.map_err(|error| error.in_file("statement", name))?,
            }
        }
        Ok(())
    }

    async fn statement(&self, sql: String) -> Result<()> {
        let zone = Env::new(&Settings::from_configuration(&self.context.configuration)?)?.zone;
        let ticket = flight::ticket(&v1::RunStatement { sql, context: Some(self.context.clone()) });
        display::rows::print(self.connection.rows(ticket).await?, self.format, zone).await
    }

    async fn prompt(&mut self) -> Result<()> {
        display::result("End a statement with `;`. Ctrl-C cancels it, and Ctrl-D leaves.")?;
        let (mut editor, mut text) = (DefaultEditor::new()?, String::new());
        loop {
            match tokio::task::block_in_place(|| {
                editor.readline(if text.is_empty() { "alluvium> " } else { "        > " })
            }) {
                Ok(line) if text.is_empty() && matches!(line.trim().trim_end_matches(';'), "exit" | "quit") => {
                    return Ok(());
                }
                Ok(line) if text.is_empty() && line.trim().is_empty() => {}
                Ok(line) => text += &(line + "\n"),
                Err(ReadlineError::Interrupted) => text.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
            if text.trim_end().ends_with(';') {
                let (text, interrupted) = (std::mem::take(&mut text), super::interruption()?);
                editor.add_history_entry(text.trim_end())?;
                tokio::select! {
                    result = self.script("statement", &text) => result.unwrap_or_else(|error| display::error(&error)),
                    () = interrupted => display::warning("cancelled; a change was either committed whole or not at all"),
                }
            }
        }
    }
}
