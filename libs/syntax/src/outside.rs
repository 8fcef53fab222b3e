//! The statements that reach beyond the lake: connections, mirrors, sinks, and writing a query's rows to files.

use alluvium_core::Result;

use crate::lexer::Token;
use crate::{
    Command, CreateConnection, CreateMirror, CreateSink, Export, Expr, Mirrored, Name, Parser, SinkTarget, Statement,
};

impl Parser {
    /// What follows CREATE, if it is one of these.
    pub(super) fn outside(&mut self) -> Result<Option<Statement>> {
        let Some(word) = self.eat_any(&["CONNECTION", "MIRROR", "SINK"]) else { return Ok(None) };
        self.eat("IF NOT EXISTS");
        let name = self.name()?;
        Ok(Some(match word {
            "CONNECTION" => Statement::Connection(Box::new(self.connection(name)?)),
            "MIRROR" => Statement::Mirror(Box::new(self.mirror(name)?)),
            _ => Statement::Sink(Box::new(self.sink(name)?)),
        }))
    }

    fn connection(&mut self, name: Name) -> Result<CreateConnection> {
        self.expect("TYPE")?;
        let kind = self.option_name()?;
        self.expect("OPTIONS")?;
        let options = self.properties()?;
        self.after("COMMENT", Self::string)?;
        Ok(CreateConnection { name, kind, options, text: self.so_far() })
    }

    fn mirror(&mut self, name: Name) -> Result<CreateMirror> {
        self.expect("FROM CONNECTION")?;
        let connection = self.name()?;
        let one = |p: &mut Self| {
            Ok(Mirrored { table: p.name()?, alias: p.after("AS", Self::identifier)?, history: p.scd_type()? })
        };
        let tables = self.after("TABLES", |p| p.parenthesised(|p| p.list(one)))?;
        let except = if tables.is_none() { self.after("EXCEPT", |p| p.tuple(Self::name))? } else { None };
        Ok(CreateMirror {
            name,
            connection,
            tables,
            except: except.unwrap_or_default(),
            history: self.scd_type()?.unwrap_or(false),
            properties: self.after("TBLPROPERTIES", Self::properties)?.unwrap_or_default(),
            text: self.so_far(),
        })
    }

    fn scd_type(&mut self) -> Result<Option<bool>> {
        self.after("STORED AS SCD TYPE", Self::keeps_history)
    }

    fn sink(&mut self, name: Name) -> Result<CreateSink> {
        let source = self.after("FROM TABLE", |p| {
            let table = p.name()?;
            p.expect("KEYS")?;
            Ok((table, p.parenthesised(|p| p.list(Self::name))?))
        })?;
        let to = if source.is_none() && self.eat_any(&["FORMAT", "USING"]).is_some() {
            SinkTarget::Format(self.option_name()?, self.after("OPTIONS", Self::properties)?.unwrap_or_default())
        } else {
            self.expect("TO CONNECTION")?;
            let connection = self.name()?;
            self.expect("TABLE")?;
            SinkTarget::Database { connection, table: self.name()? }
        };
        Ok(CreateSink { name, source, to, text: self.so_far() })
    }

    /// What follows COPY.
    pub(super) fn copy(&mut self) -> Result<Command> {
        if self.eat("INTO") {
            return self.copy_into();
        }
        let query = if self.is("(") { self.parenthesised(Self::query)? } else { self.whole_table()? };
        self.expect("TO")?;
        let path = (self.here(), self.string()?);
        let mut options = self.export_format(&["FORMAT", "USING"])?;
        self.eat_any(&["OPTIONS", "WITH"]);
        if self.is("(") {
            options.extend(self.properties()?);
        }
        Ok(Command::Export(Box::new(Export { query, at: path.0, path: Some(path.1), options, is_folder: false })))
    }

    fn whole_table(&mut self) -> Result<crate::Query> {
        let name = self.name()?;
        let span = name.span.clone();
        Ok(crate::Query::all_of(crate::Relation::new(crate::RelationKind::Named(crate::Reference::new(name)), span)))
    }

    /// Whether what follows INSERT writes to a folder. A table may be called `directory`.
    pub(super) fn is_insert_into_folder(&self) -> bool {
        let word = 1 + usize::from(self.is_at(1, "LOCAL"));
        let has_place = matches!(self.peek(word + 1), Token::String(_)) || self.is_at(word + 1, "USING");
        self.is_at(0, "OVERWRITE") && self.is_at(word, "DIRECTORY") && has_place
    }

    pub(super) fn insert_into_folder(&mut self) -> Result<Command> {
        self.eat_any(&["OVERWRITE LOCAL DIRECTORY", "OVERWRITE DIRECTORY"]);
        let (at, path) = (self.here(), (!self.is("USING")).then(|| self.string()).transpose()?);
        let mut options = self.export_format(&["USING", "STORED AS"])?;
        options.extend(self.after("OPTIONS", Self::properties)?.unwrap_or_default());
        Ok(Command::Export(Box::new(Export { query: self.query()?, at, path, options, is_folder: true })))
    }

    /// As an option.
    fn export_format(&mut self, words: &[&'static str]) -> Result<Vec<(Name, Expr)>> {
        let format = self.eat_any(words).map(|_| self.option_name()).transpose()?;
        let option = |format: Name| {
            (
                Name { parts: vec!["format".to_owned()], span: format.span.clone() },
                Expr::string(format.to_string(), format.span),
            )
        };
        Ok(format.map(option).into_iter().collect())
    }
}
