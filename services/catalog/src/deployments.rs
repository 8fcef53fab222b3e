//! The definitions that have been deployed to a server, so that an earlier one can be brought back.

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::database::Entry;
use crate::{Catalog, Mode, history};

pub(crate) const KIND: &str = "deployments";
const KEPT: u32 = 20;

#[derive(Serialize, Deserialize)]
struct Deployment {
    number: u32,
    timestamp: String,
    summary: String,
    /// The deployment that first brought this definition. It is this one, unless this is a rollback.
    first: u32,
    definition: v1::Definition,
}

impl Catalog {
    /// Newest first. A pipeline from a release that kept none has its present definition as the first.
    async fn deployments(&self, pipeline: &str) -> Result<Vec<Deployment>> {
        let mut all: Vec<Deployment> = self.database.latest(KIND, pipeline, KEPT.into()).await?;
        if all.is_empty() {
            let first = |definition| Deployment {
                number: 1,
                timestamp: String::new(),
                summary: FIRST.to_owned(),
                first: 1,
                definition,
            };
            all.extend(self.database.pipeline(pipeline).await?.map(first));
        }
        Ok(all)
    }

    pub(crate) async fn list_deployed(&self, pipeline: &str) -> Result<v1::ListDeploymentsResponse> {
        let all = self.deployments(pipeline).await?;
        if all.is_empty() {
            self.deployed(pipeline).await?;
        }
        let shown = |Deployment { number, timestamp, summary, .. }| v1::Deployment { number, timestamp, summary };
        Ok(v1::ListDeploymentsResponse { deployments: all.into_iter().map(shown).collect() })
    }

    /// The number and the definition to go back to. With 0, the one before the present definition was first deployed.
    pub(crate) async fn earlier(&self, pipeline: &str, number: u32) -> Result<(u32, v1::Definition)> {
        self.list_deployed(pipeline).await?;
        let all = self.deployments(pipeline).await?;
        let wanted = if number > 0 { number } else { all.first().map_or(0, |last| last.first - 1) };
        let found = all.into_iter().find(|deployment| deployment.number == wanted).ok_or_else(|| {
            let which = if number > 0 { format!("deployment {number}") } else { "earlier deployment".to_owned() };
            Error::new(Kind::NotFound, format!("`{pipeline}` has no {which}"))
                .with_help(format!("`alluvium history {pipeline}` lists them"))
        })?;
        Ok((found.number, found.definition))
    }

    /// `restored` is the number that a rollback goes back to.
    pub(crate) async fn deploy_and_record(
        self,
        definition: v1::Definition,
        replaces: bool,
        restored: Option<u32>,
    ) -> Result<v1::DeployResponse> {
        if self.config.mode != Mode::Server {
            return self.deploy_and_switch(definition, replaces).await;
        }
        let (name, all) = (definition.name.clone(), self.deployments(&definition.name).await?);
        let answer = self.clone().deploy_and_switch(definition.clone(), replaces).await?;
        let changed = all.first().map_or(Some(FIRST.to_owned()), |last| changes(&last.definition, &definition));
        let Some(summary) = restored.map(|number| format!("rolled back to {number}")).or(changed) else {
            return Ok(answer);
        };
        let number = all.first().map_or(1, |last| last.number + 1);
        let first = all.iter().find(|earlier| Some(earlier.number) == restored).map_or(number, |earlier| earlier.first);
        let new = Deployment { number, timestamp: history::now(), summary, first, definition };
        let entry = |number: u32, content| Entry {
            kind: KIND,
            id: format!("deployment {number} of {name}"),
            pipeline: name.clone(),
            content,
        };
        let mut entries = vec![entry(number.saturating_sub(KEPT), serde_json::Value::Null)];
        for deployment in all.first().into_iter().chain([&new]) {
            entries.push(entry(deployment.number, serde_json::to_value(deployment)?));
        }
        self.database.append(&entries).await.map(|()| answer)
    }
}

const FIRST: &str = "the first definition";

/// `None` if nothing that a user gives has changed.
fn changes(old: &v1::Definition, new: &v1::Definition) -> Option<String> {
    fn files(definition: &v1::Definition) -> impl Iterator<Item = &v1::SourceFile> {
        definition.files.iter().chain(definition.program.iter().flat_map(|program| &program.files))
    }
    let name = |file: &v1::SourceFile| file.path.rsplit('/').next().unwrap_or_default().to_owned();
    let has = |definition, file: &v1::SourceFile| files(definition).any(|other| name(other) == name(file));
    let differs =
        |file: &&v1::SourceFile| !files(old).any(|other| name(other) == name(file) && other.text == file.text);
    let written = files(new)
        .filter(differs)
        .map(|file| format!("{} {}", if has(old, file) { "edited" } else { "added" }, name(file)));
    let removed = files(old).filter(|file| !has(new, file)).map(|file| format!("removed {}", name(file)));
    let keys = old.configuration.keys().chain(new.configuration.keys());
    let set = keys
        .filter(|key| old.configuration.get(*key) != new.configuration.get(*key))
        .map(|key| format!("changed {key}"));
    let all = written.chain(removed).chain(set).unique().collect_vec();
    let is_same = v1::Definition { found_tables: new.found_tables.clone(), ..old.clone() } == *new;
    match all.len() {
        0 => (!is_same).then(|| "changed its paths or its schema".to_owned()),
        1..=5 => Some(all.join(", ")),
        count => Some(format!("{} and {} more", all[..4].join(", "), count - 4)),
    }
}
