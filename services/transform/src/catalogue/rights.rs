//! GRANT and REVOKE, and the checks of what a statement reads and changes.

use alluvium_api::access::{Caller, Identity};
use alluvium_core::Result;
use alluvium_flow::{Grant, Privilege};
use alluvium_pipeline::{Origin, Resolved, TableName, TableRef};
use alluvium_syntax::{Level, Name, Verb};
use itertools::Itertools;
use serde_json::json;

use crate::answer::Answer;
use crate::context::Statement;

const LEVELS: [&str; 3] = ["CATALOG", "SCHEMA", "TABLE"];

impl Statement {
    pub(crate) fn check_reads(&self, Resolved { sources, names, .. }: &Resolved) -> Result<()> {
        if !self.rights.are_limited() {
            return Ok(());
        }
        names.views.iter().try_for_each(|view| self.rights.check(Privilege::Select, view))?;
        names.sources.iter().try_for_each(|index| match &sources[*index].origin {
            Origin::Table { table: TableRef::Named(name), .. }
            | Origin::Changes { table: TableRef::Named(name), .. } => self.rights.check(Privilege::Select, name),
            Origin::System(name) => match name.split(' ').next().unwrap_or_default() {
                // These heed the rights themselves.
                "statement" | "information_schema" if name.contains(' ') => Ok(()),
                "event_log" => self.rights.check(Privilege::Select, &TableName::parse("system.events")?),
                _ => self.rights.check(Privilege::Select, &TableName::new(&["system", name])?),
            },
            _ => self.caller.require_all_tables("paths and other sources"),
        })
    }

    /// Fails unless the caller may do that. Returns the statement with more rights, if other tables change together with this one.
    pub(crate) async fn allowed_on(&self, table: &TableRef, verb: &Verb) -> Result<Option<Self>> {
        let TableRef::Named(name) = table else { return self.caller.require_all_tables("paths").map(|()| None) };
        self.rights.check(if self.command.only_reads() { Privilege::Select } else { Privilege::Modify }, name)?;
        if !self.rights.are_limited()
            || !matches!(verb, Verb::Edit { .. } | Verb::Merge(..) | Verb::Purge { .. } | Verb::Insert(_))
        {
            return Ok(None);
        }
        let mut statement = self.clone();
        statement.rights.extend_to(&self.worker.lake.made_for(name).await?);
        Ok(Some(statement))
    }

    fn place_of(&self, (level, name): &(Level, Name)) -> Result<Vec<String>> {
        let length = *level as usize + 1;
        if name.parts.len() > length {
            return Err(name
                .span
                .error(format!("`{name}` has too many parts for a {}", LEVELS[length - 1].to_lowercase())));
        }
        let mut inside = name.clone();
        inside.parts.extend(std::iter::repeat_n("any".to_owned(), 3 - length));
        Ok(TableName::qualified(&inside, &self.context)?.whole()[..length]
            .iter()
            .map(|part| (*part).to_owned())
            .collect())
    }

    /// The event comes first, so that no change is without one.
    pub(super) async fn grant(
        &self,
        is_given: bool,
        privileges: &[Privilege],
        on: &(Level, Name),
        to: &[Name],
    ) -> Result<Answer> {
        self.caller.role.require(Caller::Admin)?;
        let (lake, place) = (&self.worker.lake, self.place_of(on)?);
        let names =
            to.iter().map(|name| Identity::check_name(&name.to_string()).map_err(|error| name.span.blame(error)));
        let (names, object) =
            (names.collect::<Result<Vec<_>>>()?, format!("{} {}", LEVELS[on.0 as usize], place.join(".")));
        if is_given && on.0 == Level::Table && place[1] != "system" {
            let name = TableName::new(&place)?;
            if lake.spelling_of(&name).await?.is_none() && self.find_saved(&name, false).await?.is_none() {
                self.notes.warn(format!("there is no table `{}` yet; the right holds once there is", on.1));
            }
        }
        for to in names {
            for privilege in privileges {
                let grant = Grant { to: to.clone(), place: place.clone(), privilege: *privilege };
                let (event, words) =
                    if is_given { ("granted", ("GRANT", "TO")) } else { ("revoked", ("REVOKE", "FROM")) };
                self.worker
                    .audit(&self.caller, event, format!("{} {privilege} ON {object} {} `{to}`", words.0, words.1))
                    .await?;
                if is_given { lake.grant(&grant).await? } else { lake.revoke(&grant).await? }
            }
            let reaches = |grant: &Grant| {
                place.starts_with(&grant.place) && privileges.iter().any(|revoked| grant.privilege >= *revoked)
            };
            if let Some(left) = lake.grants(Some(&to)).await?.into_iter().find(reaches).filter(|_| !is_given) {
                self.notes.warn(format!(
                    "`{to}` keeps that right through its {} on `{}`",
                    left.privilege,
                    left.place.join(".")
                ));
            }
        }
        Ok(Answer::nothing())
    }

    /// Only an admin sees those of others.
    pub(super) async fn show_grants(&self, to: Option<&Name>, on: Option<&(Level, Name)>) -> Result<Answer> {
        let to = to
            .map(|name| Identity::check_name(&name.to_string()))
            .transpose()?
            .or(self.caller.grantee().map(str::to_owned));
        if to.is_none() || to.as_deref() != self.caller.grantee() {
            self.caller.role.require(Caller::Admin)?;
        }
        let place = on.map(|on| self.place_of(on)).transpose()?;
        let grants = self.worker.lake.grants(to.as_deref()).await?;
        let grants =
            grants.into_iter().filter(|grant| place.as_ref().is_none_or(|place| place.starts_with(&grant.place)));
        let line = |Grant { to, place, privilege }| json!({"principal": to, "actionType": privilege.to_string(), "objectType": LEVELS.get(place.len() - 1), "objectKey": place.iter().join(".")});
        Answer::of("principal STRING, actionType STRING, objectType STRING, objectKey STRING", grants.map(line))
    }
}
