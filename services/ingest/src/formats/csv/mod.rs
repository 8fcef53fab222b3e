//! CSV, and the CSV files of AWS DMS.

mod dialect;
mod layout;
mod settings;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::columns::{Misfit, Spelling};
use alluvium_pipeline::Format;
use dialect::{Cell, TOO_MANY_CELLS, Verdict};
use layout::Layout;

use super::blocks::{Block, Blocks};
use super::{Cutter, Opening};
use crate::decode::{Decoded, Fault, Guess, Members, Piece, Place, Reading, Sink, Target};
pub use settings::Settings;

/// So few that a run and its text stay in the nearest caches.
const RUN_CELLS: usize = 1024;

struct Rows {
    block: Option<Block>,
    shared: Arc<(Settings, Layout)>,
}

pub fn open(opening: Opening) -> Result<Cutter> {
    let (settings, mut blocks) = (Settings::new(&opening.reading)?, Blocks::open(&opening)?);
    let layout = layout::detect(blocks.head()?, &settings, &opening);
    warn_of_renamed_columns(&layout, &opening);
    blocks.skip_header(layout.body)?;
    let (shared, mut is_first) = (Arc::new((settings, layout)), true);
    Ok(Box::new(move || {
        let block = blocks.next(|bytes| shared.1.dialect.cut(bytes))?;
        // A header alone still tells the columns.
        let is_piece = std::mem::take(&mut is_first) || block.is_some();
        Ok(is_piece.then(|| Box::new(Rows { block, shared: shared.clone() }) as _))
    }))
}

/// A schema that names its columns otherwise than the header does would quietly give NULLs.
fn warn_of_renamed_columns(layout: &Layout, opening: &Opening) {
    let Some(given) = &opening.reading.given else { return };
    let in_file = |name: &str| layout.names.iter().any(|found| rows::same_name(found, name));
    let missing = given.iter().find(|field| !in_file(field.name()) && !opening.reading.is_reserved(field.name()));
    let spare = layout.names.iter().find(|name| rows::position(&opening.known, name).is_none());
    if let Some((missing, spare)) = missing.zip(spare) {
        opening.notes.warn(format!(
            "{} has no column `{}`, which is NULL, but has `{}`; columns match by name, so check `schema`",
            opening.location,
            missing.name(),
            crate::decode::excerpt(spare)
        ));
    }
}

impl Rows {
    fn text(&self) -> Result<&str> {
        self.block.as_ref().map_or(Ok(""), Block::text)
    }

    /// 1 if the rows start with the `Op` of DMS.
    fn op_fields(&self) -> usize {
        usize::from(self.shared.1.names.first().is_some_and(|name| name == "Op"))
    }

    /// Calls `visit` with each record that is not blank: its verdict, its cells, its text and where it starts.
    fn each(&self, text: &str, mut visit: impl FnMut(Verdict, &[Cell], &str, usize) -> Result<()>) -> Result<()> {
        let (mut at, mut cells) = (0, Vec::new());
        while at < text.len() {
            let (verdict, next) = self.shared.1.dialect.record(text.as_bytes(), at, &mut cells);
            if let (Verdict::Broken(why @ TOO_MANY_CELLS), Some(block)) = (verdict, &self.block) {
                return Err(Error::failed(format!("the record on line {} is too large: {why}", block.locate(at).1)));
            }
            let is_blank = |cell: &Cell| {
                cell.is_blank() || (!cell.quoted && text[cell.range()].trim_start_matches([' ', '\x1a']).is_empty())
            };
            if verdict != Verdict::Whole || !cells.iter().all(is_blank) {
                visit(verdict, &cells, &text[at..next], at)?;
            }
            at = next;
        }
        Ok(())
    }

    /// `None` for NULL.
    #[inline]
    fn value<'a>(&'a self, text: &'a str, cell: &Cell) -> Option<Cow<'a, str>> {
        let (settings, layout) = &*self.shared;
        let mut content = &text[cell.range()];
        if !cell.quoted && (settings.trims_start || layout.padded) {
            content = content.trim_start();
        }
        if !cell.quoted && settings.trims_end {
            content = content.trim_end();
        }
        if content.is_empty() {
            return settings.empty_value.as_deref().filter(|_| cell.quoted).map(Cow::Borrowed);
        }
        (settings.null_value.as_deref() != Some(content)).then(|| layout.dialect.value(cell, content))
    }

    /// Adds the rows of a run, and empties it. It goes column by column, so that a type is looked at once for many values.
    fn fill(&self, sink: &mut Sink, plan: &Plan, text: &str, run: &mut Run) -> Result<()> {
        let (settings, layout) = &*self.shared;
        let is_literal =
            !(settings.trims_start || settings.trims_end || layout.padded || settings.null_value.is_some());
        let value = |cell: &Cell| match &text[cell.range()] {
            content if is_literal && !cell.quoted => (!content.is_empty()).then_some(Cow::Borrowed(content)),
            _ => self.value(text, cell),
        };
        let (builders, mut misfits) = (sink.record.columns(), Vec::new());
        for (place, column) in plan.columns.iter().enumerate() {
            let Some(column) = column else { continue };
            let values = run.records.iter().map(|(cells, _)| run.cells[cells.clone()].get(place).and_then(value));
            builders[*column].push_texts(values, |row| misfits.push((row, place)));
        }
        for column in &plan.absent {
            run.records.iter().for_each(|_| builders[*column].push_null());
        }
        misfits.sort_unstable();
        let mut misfits = &misfits[..];
        for (row, (cells, span)) in run.records.drain(..).enumerate() {
            sink.record.end_row();
            let own;
            (own, misfits) = misfits.split_at(misfits.iter().take_while(|misfit| misfit.0 == row).count());
            if !own.is_empty() || cells.len() != plan.columns.len() || plan.has_unknown {
                let (at, record, cells) = (span.start, &text[span], &run.cells[cells]);
                self.rescue(sink, plan, Unusual { text, record, cells, misfits: own, at })?;
            }
        }
        run.cells.clear();
        Ok(())
    }

    /// Deals with a row that does not simply fill its columns.
    #[cold]
    fn rescue(&self, sink: &mut Sink, plan: &Plan, row: Unusual) -> Result<()> {
        let (names, index) = (&self.shared.1.names, sink.record.rows() - 1);
        let record = row.record.trim_end_matches(['\r', '\n']);
        for (place, cell) in row.cells.iter().enumerate() {
            let Some(value) = self.value(row.text, cell) else { continue };
            let (name, fault) = match plan.columns.get(place) {
                Some(Some(column)) if row.misfits.iter().any(|misfit| misfit.1 == place) => {
                    let field = &plan.target.fields[*column];
                    let misfit = Misfit {
                        path: field.name().clone(),
                        text: value.to_string(),
                        wanted: field.data_type().clone(),
                    };
                    (field.name().clone(), Fault::Misfit(misfit))
                }
                Some(None) if plan.has_unknown => (names[place].clone(), Fault::Unknown(names[place].clone())),
                None => (format!("_c{place}"), Fault::Width(row.cells.len(), names.len())),
                Some(_) => continue,
            };
            sink.rescue(index, &name, &value);
            sink.note(index, fault, record, row.at)?;
        }
        if row.cells.len() < names.len() {
            sink.note(index, Fault::Width(row.cells.len(), names.len()), record, row.at)?;
        }
        Ok(())
    }
}

/// How a file's fields map to the target's.
struct Plan<'a> {
    target: &'a Target,
    columns: Vec<Option<usize>>,
    /// The target's columns that the file lacks.
    absent: Vec<usize>,
    /// Some fields have no column, and are to be rescued.
    has_unknown: bool,
}

/// Records that are split, and not yet in the columns.
#[derive(Default)]
struct Run {
    cells: Vec<Cell>,
    /// Where each one's cells and text are.
    records: Vec<(Range<usize>, Range<usize>)>,
}

impl Run {
    fn push(&mut self, cells: &[Cell], span: Range<usize>) {
        self.records.push((self.cells.len()..self.cells.len() + cells.len(), span));
        self.cells.extend_from_slice(cells);
    }
}

struct Unusual<'a> {
    text: &'a str,
    record: &'a str,
    cells: &'a [Cell],
    /// The cells that did not fit: the row's place in its run, and the cell's in the row.
    misfits: &'a [(usize, usize)],
    at: usize,
}

impl Piece for Rows {
    fn guess(&self, reading: &Reading, found: &mut Members) -> Result<()> {
        let layout = &self.shared.1;
        let spelling = Spelling { decimal_comma: layout.decimal_comma, ..reading.spelling.clone() };
        let first = |name: &String| if reading.infers_types { found.guess(name) } else { Guess::Text };
        let (mut guesses, mut width): (Vec<_>, _) = (layout.names.iter().map(first).collect(), 0);
        let text = self.text()?;
        self.each(text, |verdict, cells, _, _| {
            // The fields of a row of another width may be out of place, as those of a footer are.
            let is_sound = verdict == Verdict::Whole && cells.len() >= guesses.len();
            for (guess, cell) in guesses.iter_mut().zip(cells).filter(|_| is_sound && reading.infers_types) {
                self.value(text, cell).inspect(|value| guess.see_text(value, &spelling));
            }
            width = width.max(cells.len().min(guesses.len()));
            Ok(())
        })?;
        found.merge(Members::of_header(layout.names.iter().zip(guesses)), None);
        found.decimal_comma = layout.decimal_comma;
        found.width = if reading.format == Format::Dms { width.saturating_sub(self.op_fields()) } else { 0 };
        Ok(())
    }

    fn decode(&self, target: &Target, place: &Place) -> Result<Decoded> {
        let layout = &self.shared.1;
        let place_of = |(index, name): (usize, &String)| rows::position_near(&target.fields, name, index);
        let columns: Vec<_> = layout.names.iter().enumerate().map(place_of).collect();
        let mut is_present = vec![false; target.fields.len()];
        columns.iter().flatten().for_each(|column| is_present[*column] = true);
        let unknown =
            || layout.names.iter().zip(&columns).filter(|(_, column)| column.is_none() && target.heeds_unknown());
        unknown().try_for_each(|(name, _)| target.meet_unknown(name))?;
        target.meet_absence(|index| is_present[index])?;
        let absent = (0..target.fields.len()).filter(|index| !is_present[*index]).collect();
        let plan = Plan { target, has_unknown: unknown().next().is_some(), columns, absent };
        let text = self.text()?;
        // A row of DMS that is narrower than earlier ones has lost a column, and nothing says which.
        let least = if layout.body == 0 {
            (target.reading.traits.width.0 + self.op_fields()).min(layout.names.len())
        } else {
            0
        };
        let least = if target.reading.format == Format::Dms && target.reading.given.is_some() { least } else { 0 };
        let locate = |at| self.block.as_ref().map_or(("line", 1), |block| block.locate(at));
        let mut sink = Sink::new(
            target,
            place,
            &locate,
            layout.decimal_comma,
            self.block.as_ref().map_or(0, |block| block.lines),
        )?;
        let mut run = Run::default();
        self.each(text, |verdict, cells, record, at| {
            let why = match verdict {
                Verdict::Whole if cells.len() < least => {
                    Some("it has fewer fields than earlier rows; if a column was dropped, take it out of `schema`")
                }
                Verdict::Whole => None,
                Verdict::Unclosed => Some("a quote is not closed"),
                Verdict::Broken(why) => Some(why),
            };
            if why.is_some() || run.cells.len() >= RUN_CELLS {
                self.fill(&mut sink, &plan, text, &mut run)?;
            }
            match why {
                Some(why) => sink.push_corrupt(record.trim_end(), why, at)?,
                None => run.push(cells, at..at + record.len()),
            }
            Ok(())
        })?;
        self.fill(&mut sink, &plan, text, &mut run)?;
        sink.finish()
    }
}
