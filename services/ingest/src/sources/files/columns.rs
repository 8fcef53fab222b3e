//! Finds the columns of some files: those in their records, and those in their folders' names.

use std::sync::Arc;

use alluvium_core::{Kind, Result, rows};
use alluvium_pipeline::Format;
use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt, stream};

use super::Listed;
use super::scan::{FileScan, folder_values};
use crate::decode::{Evolution, Guess, Members, Reading, excerpt};

/// A sample is the first piece of this many files.
const SAMPLED_FILES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// Only the folders' names are looked at.
    Outside,
    Sample,
    /// The first piece of every file.
    Starts,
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
                (excerpt(name), &self.folder.files.path, alluvium_core::private::value(excerpt(text)));
            self.notes.warn(format!(
                "the column `{name}` in {path} is read as strings because of values such as `{text}`; \
                 set {options} to give it a type"
            ));
        }
        let rescues = found.has_corrupt && self.reading.rescued_column.is_some();
        let is_supplied = |name: &str| {
            (name == "Op" && self.reading.format == Format::Dms)
                || self.files.iter().flat_map(Listed::folder_values).any(|(folder, _)| rows::same_name(&folder, name))
        };
        self.reading.warn_of_absences(&self.fields, &found, is_supplied, &self.notes);
        if look != Look::Outside {
            self.fields = Arc::make_mut(&mut self.reading).evolve(&self.fields, found)?;
        }
        let has_content = rescues || !self.fields.is_empty();
        if is_first || self.reading.given.is_some() || self.reading.evolution == Evolution::Add {
            let own = self.fields.len();
            self.fields = with_folders(&self.fields, &self.files, &self.reading)?;
            let from_folders = self.fields[own..].iter().map(|field| field.name().to_lowercase());
            Arc::make_mut(&mut self.reading).traits.optional.extend(from_folders);
        }
        self.fields = self.reading.apply_hints(self.fields.clone())?;
        Ok(has_content)
    }

    async fn guess(&self, look: Look) -> Result<Members> {
        let (step, pieces) = match look {
            Look::Sample => (self.files.len().div_ceil(SAMPLED_FILES).max(1), 1),
            Look::Starts => (1, 1),
            _ => (1, usize::MAX),
        };
        let scan = self.clone();
        let files = stream::iter((0..self.files.len()).step_by(step))
            .map(move |index| scan.open(index, None).take(pieces).boxed());
        let (reading, value_tag) = (self.reading.clone(), self.reading.spelling.value_tag.as_deref());
        let seed = reading.seed(&self.fields);
        let guesses = self.work_on(files, move |_, piece| {
            let mut found = seed.clone();
            piece.guess(&reading, &mut found).map(|()| found)
        });
        let merge = |mut all: Members, found| {
            all.merge(found, value_tag);
            std::future::ready(Ok(all))
        };
        guesses.try_fold(self.reading.seed(&self.fields), merge).await
    }

    /// With `ignoreCorruptFiles`, leaves out the files that cannot be read to their end, so that none gives a part of its rows.
    pub async fn leave_out_corrupt(&mut self) -> Result<()> {
        if !self.reading.options.is_on("ignoreCorruptFiles")? {
            return Ok(());
        }
        let (quiet, mut sound) = (FileScan { notes: Default::default(), ..self.clone() }, Vec::new());
        for (index, file) in self.files.iter().enumerate() {
            let (reading, pieces) = (self.reading.clone(), stream::iter([quiet.open(index, Some(Arc::default()))]));
            let checks = quiet.work_on(pieces, move |_, piece| piece.guess(&reading, &mut Members::default()));
            match checks.try_collect::<()>().await {
                Ok(()) => sound.push(file.clone()),
                Err(error) if error.kind == Kind::Failed => {
                    self.notes.warn(format!("{}; it is passed over, as `ignoreCorruptFiles` asks", error.message))
                }
                Err(error) => return Err(error),
            }
        }
        self.files = sound.into();
        Ok(())
    }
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
    // Folders come in the order of their depth, whatever the format.
    found.fields(known, &Reading { format: Format::Csv, ..reading.clone() }, |name| !reading.is_reserved(name))
}
