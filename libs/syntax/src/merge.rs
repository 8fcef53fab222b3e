//! The two statements that change rows by key: APPLY CHANGES and MERGE.

use alluvium_core::Result;

use crate::*;

const CLAUSES: &[&str] = &[
    "KEYS",
    "SEQUENCE BY",
    "WHERE",
    "IGNORE NULL UPDATES",
    "APPLY AS DELETE WHEN",
    "APPLY AS TRUNCATE WHEN",
    "COLUMNS",
    "STORED AS SCD TYPE",
    "TRACK HISTORY ON",
    "VERSION BY",
    "WITH VERSION",
];

impl Parser {
    /// What follows REPLACE, up to the query.
    pub(super) fn replace(&mut self) -> Result<Box<crate::Replace>> {
        self.expect("USING")?;
        let keys = self.parenthesised(|p| p.list(Self::name))?;
        self.expect("SEQUENCE BY")?;
        Ok(Box::new(crate::Replace { keys, sequence: self.name()? }))
    }

    /// From the word FROM on.
    pub(super) fn apply_changes(&mut self) -> Result<FlowBody> {
        let start = self.here();
        self.expect("FROM")?;
        let from_snapshot =
            self.is("SNAPSHOT") && !self.is_at(1, "KEYS") && !self.is_at(1, ".") && self.eat("SNAPSHOT");
        let source = self.relation()?;
        let mut cdc = ApplyChanges { from_snapshot, ..ApplyChanges::default() };
        let mut seen = Vec::new();
        while let (span, Some(clause)) = (self.here(), self.eat_any(CLAUSES)) {
            if seen.contains(&clause) {
                return Err(span.error(format!("{clause} is given twice")));
            }
            let is_version = clause.contains("VERSION");
            let for_both = ["KEYS", "COLUMNS", "STORED AS SCD TYPE", "TRACK HISTORY ON", "WHERE"];
            if is_version && cdc.version_by.is_some() {
                return Err(span.error("a flow has either VERSION BY or WITH VERSION"));
            } else if !for_both.contains(&clause) && from_snapshot != is_version {
                let with = if from_snapshot { "with" } else { "without" };
                return Err(span.error(format!("{clause} cannot be used {with} FROM SNAPSHOT")));
            }
            seen.push(clause);
            self.cdc_clause(clause, &mut cdc)?;
        }
        self.finish()?;
        let problem = if cdc.keys.is_empty() {
            "APPLY CHANGES needs KEYS (columns)"
        } else if cdc.sequence.is_none() && !from_snapshot {
            "APPLY CHANGES needs SEQUENCE BY, the order of the events"
        } else if cdc.history && cdc.truncate_when.is_some() {
            "APPLY AS TRUNCATE works with SCD TYPE 1 only"
        } else if !cdc.history && cdc.track.is_some() {
            "TRACK HISTORY needs STORED AS SCD TYPE 2"
        } else {
            return Ok(FlowBody::Changes(source, Box::new(cdc)));
        };
        Err(self.since(&start).error(problem))
    }

    fn cdc_clause(&mut self, clause: &str, cdc: &mut ApplyChanges) -> Result<()> {
        let start = self.here();
        match clause {
            "KEYS" => cdc.keys = self.loose_list(Self::name)?,
            "SEQUENCE BY" => {
                let mut parts = self.list(Self::expr)?;
                cdc.sequence =
                    Some(if parts.len() == 1 { parts.remove(0) } else { self.operator("struct", parts, &start)? });
            }
            "WHERE" => cdc.filter = Some(self.expr()?),
            "IGNORE NULL UPDATES" => {
                cdc.ignore_nulls = Some(self.after("ON", Self::columns)?.unwrap_or(Columns::Except(Vec::new())));
            }
            "APPLY AS DELETE WHEN" => cdc.delete_when = Some(self.expr()?),
            "APPLY AS TRUNCATE WHEN" => cdc.truncate_when = Some(self.expr()?),
            "COLUMNS" => cdc.columns = Some(self.columns()?),
            "TRACK HISTORY ON" => cdc.track = Some(self.columns()?),
            "VERSION BY" => cdc.version_by = Some(self.name()?),
            "WITH VERSION" => {
                cdc.next_version = Some(self.parenthesised(Self::query)?);
                cdc.version_by = Some(Name { parts: vec![crate::VERSION_COLUMN.to_owned()], span: self.since(&start) });
            }
            _ => cdc.history = self.keeps_history()?,
        }
        Ok(())
    }

    /// What follows STORED AS SCD TYPE.
    pub(super) fn keeps_history(&mut self) -> Result<bool> {
        let start = self.here();
        match self.integer()? {
            kind @ (1 | 2) => Ok(kind == 2),
            _ => Err(start.error("the SCD type must be 1 or 2")),
        }
    }

    fn columns(&mut self) -> Result<Columns> {
        if self.eat("*") {
            Ok(Columns::Except(self.except()?))
        } else {
            Ok(Columns::Only(self.loose_list(Self::name)?))
        }
    }

    fn except(&mut self) -> Result<Vec<Name>> {
        Ok(self.after("EXCEPT", |p| p.loose_list(Self::name))?.unwrap_or_default())
    }

    /// What follows the word MERGE: the target, the source and the rest.
    pub(super) fn merge(&mut self) -> Result<(Name, Relation, Merge)> {
        let evolve_schema = self.eat("WITH SCHEMA EVOLUTION");
        self.expect("INTO")?;
        let target = self.name()?;
        let target_alias = self.alias()?.map_or_else(|| target.parts.clone(), |alias| alias.name);
        self.expect("USING")?;
        let source = self.relation()?;
        self.expect("ON")?;
        let on = self.expr()?;
        let mut clauses: Vec<MergeClause> = Vec::new();
        while self.is("WHEN") || clauses.is_empty() {
            let clause = self.merge_clause()?;
            if clauses.iter().any(|earlier| earlier.when == clause.when && earlier.condition.is_none()) {
                return Err(clause.span.error("this clause is never reached: one before it has no condition"));
            }
            clauses.push(clause);
        }
        Ok((target, source, Merge { target_alias, evolve_schema, replaces: false, on, clauses }))
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        let start = self.here();
        self.expect("WHEN")?;
        let when = match self.eat_any(&["MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED BY TARGET", "NOT MATCHED"]) {
            Some("MATCHED") => Matching::Both,
            Some("NOT MATCHED BY SOURCE") => Matching::TargetOnly,
            Some(_) => Matching::SourceOnly,
            None => return self.expected("MATCHED or NOT MATCHED"),
        };
        let condition = self.after("AND", Self::expr)?;
        self.expect("THEN")?;
        let action = if when == Matching::SourceOnly {
            self.expect("INSERT")?;
            if self.eat("*") { MergeAction::Star(self.except()?) } else { self.inserted_values()? }
        } else if self.eat("DELETE") {
            MergeAction::Delete
        } else {
            self.expect("UPDATE SET")?;
            let star = when == Matching::Both && self.eat("*");
            if star { MergeAction::Star(self.except()?) } else { MergeAction::Assign(self.list(Self::assignment)?) }
        };
        Ok(MergeClause { when, condition, action, span: self.since(&start) })
    }

    fn inserted_values(&mut self) -> Result<MergeAction> {
        let start = self.here();
        let columns = self.tuple(Self::name)?;
        self.expect("VALUES")?;
        let values = self.tuple(Self::expr)?;
        if columns.len() != values.len() {
            return Err(self.since(&start).error(format!("{} columns get {} values", columns.len(), values.len())));
        }
        Ok(MergeAction::Assign(columns.into_iter().zip(values).collect()))
    }

    pub(super) fn assignment(&mut self) -> Result<(Name, Expr)> {
        let column = self.name()?;
        self.expect("=")?;
        Ok((column, self.expr()?))
    }
}
