//! Finds the columns of some files: those in their records, and those in their folders' names.

use alluvium_api::{Result, rows};
use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt, stream};

use super::Listed;
use super::scan::FileScan;
use crate::decode::{Evolution, Guess, Members, Reading, excerpt};

/// A sample is the first piece of this many files.
const SAMPLED_FILES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// Only the folders' names are looked at.
    Outside,
    Sample,
    Everything,
}

impl FileScan {
    /// Extends the scan's columns. `is_first` says that none are remembered from an earlier batch.
    /// Returns whether there is anything to make rows of, be it only records to rescue.
    pub async fn find_columns(&mut self, look: Look, is_first: bool) -> Result<bool> {
        let mut found = if look == Look::Outside { Members::default() } else { self.guess(look).await? };
        // A column with no values in the sample would become a string, and no later value could show that to be wrong.
        if look == Look::Sample && found.has_gaps() {
            found = self.guess(Look::Everything).await?;
        }
        let is_new = |name: &str| rows::position(&self.fields, name).is_none() && !self.reading.is_declared(name);
        for (name, text, options) in found.mixed().filter(|(name, ..)| is_new(name)) {
            let (name, path, text) =
                (excerpt(name), &self.folder.files.path, alluvium_api::private::value(excerpt(text)));
            self.notes.warn(format!(
                "the column `{name}` in {path} is read as strings because of values such as `{text}`; \
                 set {options} to give it a type"
            ));
        }
        let rescues = found.has_corrupt && self.reading.rescued_column.is_some();
        self.fields = self.reading.evolve(&self.fields, found)?;
        let has_content = rescues || !self.fields.is_empty();
        if is_first || self.reading.given.is_some() || self.reading.evolution == Evolution::Add {
            self.fields = with_folders(&self.fields, &self.files, &self.reading)?;
        }
        self.fields = self.reading.apply_hints(self.fields.clone())?;
        Ok(has_content)
    }

    async fn guess(&self, look: Look) -> Result<Members> {
        let (step, pieces) = match look {
            Look::Sample => (self.files.len().div_ceil(SAMPLED_FILES).max(1), 1),
            _ => (1, usize::MAX),
        };
        let scan = self.clone();
        let files = stream::iter((0..self.files.len()).step_by(step))
            .map(move |index| scan.open(index, None).take(pieces).boxed());
        let (reading, value_tag) = (self.reading.clone(), self.reading.spelling.value_tag.as_deref());
        let guesses = self.work_on(files, move |_, piece| {
            let mut found = Members::default();
            piece.guess(&reading, &mut found);
            Ok(found)
        });
        let merge = |mut all: Members, found| {
            all.merge(found, value_tag);
            std::future::ready(Ok(all))
        };
        guesses.try_fold(Members::default(), merge).await
    }
}

/// The folders of a file that are columns.
pub fn folder_values(file: &Listed, reading: &Reading) -> impl Iterator<Item = (String, Option<String>)> {
    let chosen = reading.options.text("partitionColumns");
    let is_chosen =
        move |name: &str| chosen.is_none_or(|names| names.split(',').any(|it| rows::same_name(it.trim(), name)));
    file.folder_values().filter(move |(name, _)| is_chosen(name))
}

fn with_folders(known: &Fields, files: &[Listed], reading: &Reading) -> Result<Fields> {
    let mut found = Members::default();
    let chosen = reading.options.text("partitionColumns").into_iter().flat_map(|names| names.split(','));
    chosen.for_each(|name| found.add(name, Guess::Nothing, None));
    for (name, value) in files.iter().flat_map(|file| folder_values(file, reading)) {
        let mut guess = Guess::Nothing;
        value.filter(|_| reading.infers_types).inspect(|value| guess.see_text(value, &reading.spelling));
        found.add(&name, guess, None);
    }
    found.fields(known, |name| !reading.is_reserved(name))
}
