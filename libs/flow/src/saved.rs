//! Views and SQL functions that belong to no pipeline. Each is a file of JSON, `_saved/views/<name>` or `_saved/functions/<name>`.

use alluvium_api::v1::{Definition, Saved};
use alluvium_core::Result;
use alluvium_pipeline::{Pipeline, TableName};
use alluvium_store::Location;

use crate::Lake;

impl Lake {
    pub fn place_of_saved(&self, name: &TableName, is_function: bool) -> Result<Location> {
        self.root.child(&format!("_saved/{}/{name}", if is_function { "functions" } else { "views" }))
    }

    pub async fn saved(&self, name: &TableName, is_function: bool) -> Result<Option<Saved>> {
        Ok(self
            .place_of_saved(name, is_function)?
            .read()
            .await?
            .map(|text| serde_json::from_slice(&text))
            .transpose()?)
    }

    /// In order, each with whether it is a function.
    pub async fn saved_names(&self) -> Result<Vec<(TableName, bool)>> {
        let folder = self.root.child("_saved")?;
        let name = |path: &str| {
            path.split_once('/').and_then(|(kind, name)| Some((TableName::parse(name).ok()?, kind == "functions")))
        };
        let mut names: Vec<_> = folder.list().await?.iter().filter_map(|file| name(folder.relative(file))).collect();
        names.sort();
        Ok(names)
    }

    /// Those whose own name stands in these texts, or in another of them. A few too many do no harm.
    pub async fn saved_in(&self, texts: impl IntoIterator<Item = &str>) -> Result<Vec<Saved>> {
        let (mut names, mut found) = (self.saved_names().await?, Vec::new());
        let mut texts: Vec<_> = texts.into_iter().filter(|_| !names.is_empty()).map(str::to_lowercase).collect();
        while !texts.is_empty() {
            let is_meant = |(name, _): &mut (TableName, bool)| texts.iter().any(|text| text.contains(name.whole()[2]));
            let read = |(name, is_function): (TableName, bool)| async move {
                // A pipeline may have made a table of that name since.
                let is_hidden = !is_function && self.has_table(&name).await?;
                if is_hidden { Ok(None) } else { self.saved(&name, is_function).await }
            };
            let reads: Vec<_> = names.extract_if(.., is_meant).map(read).collect();
            let more: Vec<_> = futures::future::try_join_all(reads).await?.into_iter().flatten().collect();
            texts = more.iter().map(|saved| saved.sql.to_lowercase()).collect();
            found.extend(more);
        }
        Ok(found)
    }

    /// The definition with those that it uses, as they are now. `None` if it uses none.
    pub async fn with_saved(&self, definition: &Definition, pipeline: &Pipeline) -> Result<Option<Definition>> {
        if !pipeline.may_use_saved() {
            return Ok(None);
        }
        let texts: Vec<_> = definition
            .files
            .iter()
            .map(|file| &file.text)
            .chain(definition.configuration.values())
            .map(String::as_str)
            .collect();
        let saved = self.saved_in(texts).await?;
        Ok((!saved.is_empty()).then(|| Definition { saved, ..definition.clone() }))
    }

    /// The spelling under which there is a table, if there is one.
    pub async fn spelling_of(&self, name: &TableName) -> Result<Option<TableName>> {
        for spelling in name.spellings() {
            if self.has_table(&spelling).await? {
                return Ok(Some(spelling));
            }
        }
        Ok(None)
    }
}
