//! CSV, and the CSV files of AWS DMS.

mod dialect;
mod layout;

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_api::{Error, Result, rows};
use alluvium_pipeline::Format;
use alluvium_sql::columns::{Misfit, Spelling};
use dialect::{Cell, Dialect, Verdict};
use layout::Layout;

use super::blocks::{Block, Blocks};
use super::{Cutter, Opening};
use crate::decode::{Decoded, Fault, Guess, Members, Piece, Place, Reading, Sink, Target};

pub struct Settings {
    dialect: Dialect,
    separator: Option<String>,
    header: Option<bool>,
    skip_rows: usize,
    decimal_comma: Option<bool>,
    null_value: Option<String>,
    /// What `""` is read as. Like Spark, we take it for NULL unless something else stands for NULL.
    empty_value: Option<String>,
    trims_start: bool,
    trims_end: bool,
}

impl Settings {
    pub fn new(reading: &Reading) -> Result<Self> {
        let options = &reading.options;
        let byte = |name: &str, default: Option<u8>| match options.text(name).map(str::as_bytes) {
            None => Ok(default),
            Some([] | [0]) => Ok(None),
            Some([b'\n'] | [b'\r'] | [b'\r', b'\n']) if name == "lineSep" => Ok(None),
            Some([byte]) => Ok(Some(*byte)),
            Some(_) => Err(Error::invalid(format!("`{name}` must be one ASCII character"))),
        };
        let separator = options.text("sep").map(|separator| separator.replace("\\t", "\t"));
        if separator.as_ref().is_some_and(|separator| separator.is_empty() || separator.contains(['\n', '\r'])) {
            return Err(Error::invalid("`sep` cannot be empty or hold a line end"));
        }
        let null_value = options.text("nullValue").or((reading.format == Format::Dms).then_some("NULL"));
        let null_value = null_value.filter(|text| !text.is_empty());
        Ok(Self {
            dialect: Dialect::new(
                byte("quote", Some(b'"'))?,
                byte("escape", None)?,
                byte("comment", None)?,
                byte("lineSep", None)?,
            ),
            separator,
            header: options.flag("header")?,
            skip_rows: options.number("skipRows", 0)?.unwrap_or(0) as usize,
            decimal_comma: options.choice("decimalSeparator", &[(".", false), (",", true)])?,
            null_value: null_value.map(str::to_owned),
            empty_value: options.text("emptyValue").or(null_value.map(|_| "")).map(str::to_owned),
            trims_start: options.is_on("ignoreLeadingWhiteSpace")?,
            trims_end: options.is_on("ignoreTrailingWhiteSpace")?,
        })
    }
}

struct Rows {
    block: Option<Block>,
    shared: Arc<(Settings, Layout)>,
}

pub fn open(opening: Opening) -> Result<Cutter> {
    let (settings, mut blocks) = (Settings::new(&opening.reading)?, Blocks::open(&opening)?);
    let layout = layout::detect(blocks.head()?, &settings, &opening);
    warn_of_renamed_columns(&layout, &opening);
    blocks.skip(layout.body);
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
    /// Calls `visit` with each record that is not blank: its verdict, its cells, its text and where it starts.
    fn each(&self, text: &str, mut visit: impl FnMut(Verdict, &[Cell], &str, usize) -> Result<()>) -> Result<()> {
        let (mut at, mut cells) = (0, Vec::new());
        while at < text.len() {
            let (verdict, next) = self.shared.1.dialect.record(text.as_bytes(), at, &mut cells);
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

    /// Deals with a row that does not simply fill its columns. `misfits` are the places of the cells that did not fit.
    #[cold]
    fn rescue(&self, sink: &mut Sink, plan: &Plan, row: Unusual) -> Result<()> {
        let (names, index) = (&self.shared.1.names, sink.record.rows() - 1);
        let record = row.record.trim_end_matches(['\r', '\n']);
        for (place, cell) in row.cells.iter().enumerate() {
            let Some(value) = self.value(row.text, cell) else { continue };
            let (name, fault) = match plan.columns.get(place) {
                Some(Some(column)) if row.misfits.contains(&place) => {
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
    /// Some fields have no column, and are to be rescued.
    has_unknown: bool,
}

struct Unusual<'a> {
    text: &'a str,
    record: &'a str,
    cells: &'a [Cell],
    misfits: &'a [usize],
    at: usize,
}

impl Piece for Rows {
    fn guess(&self, reading: &Reading, found: &mut Members) {
        let layout = &self.shared.1;
        let spelling = Spelling { decimal_comma: layout.decimal_comma, ..reading.spelling.clone() };
        let mut guesses = vec![if reading.infers_types { Guess::Nothing } else { Guess::Text }; layout.names.len()];
        let text = self.block.as_ref().filter(|_| reading.infers_types).map(Block::text).unwrap_or_default();
        // Nothing here fails.
        let _ = self.each(&text, |verdict, cells, _, _| {
            // The fields of a row of another width may be out of place, as those of a footer are.
            let is_sound = verdict == Verdict::Whole && cells.len() >= guesses.len();
            for (guess, cell) in guesses.iter_mut().zip(cells).filter(|_| is_sound) {
                self.value(&text, cell).inspect(|value| guess.see_text(value, &spelling));
            }
            Ok(())
        });
        layout.names.iter().zip(guesses).for_each(|(name, guess)| found.add(name, guess, None));
    }

    fn decode(&self, target: &Target, place: &Place) -> Result<Decoded> {
        let layout = &self.shared.1;
        let columns: Vec<_> = layout.names.iter().map(|name| rows::position(&target.fields, name)).collect();
        let unknown =
            || layout.names.iter().zip(&columns).filter(|(_, column)| column.is_none() && target.heeds_unknown());
        unknown().try_for_each(|(name, _)| target.meet_unknown(name))?;
        let absent: Vec<_> = (0..target.fields.len()).filter(|index| !columns.contains(&Some(*index))).collect();
        let plan = Plan { target, has_unknown: unknown().next().is_some(), columns };
        let text = self.block.as_ref().map(Block::text).unwrap_or_default();
        let locate = |at| self.block.as_ref().map_or(("line", 1), |block| block.locate(&text, at));
        let mut sink = Sink::new(
            target,
            place,
            &locate,
            layout.decimal_comma,
            self.block.as_ref().map_or(0, |block| block.lines),
        )?;
        let mut misfits = Vec::new();
        self.each(&text, |verdict, cells, record, at| {
            match verdict {
                Verdict::Whole => misfits.clear(),
                Verdict::Unclosed => return sink.push_corrupt(record.trim_end(), "a quote is not closed", at),
                Verdict::Broken(why) => return sink.push_corrupt(record.trim_end(), why, at),
            }
            let builders = sink.record.columns();
            for (place, column) in plan.columns.iter().enumerate() {
                let Some(builder) = column.map(|column| &mut builders[column]) else { continue };
                match cells.get(place).and_then(|cell| self.value(&text, cell)) {
                    Some(value) if builder.push_text(&value) => {}
                    Some(_) => misfits.push(place),
                    None => builder.push_null(),
                }
            }
            absent.iter().for_each(|column| builders[*column].push_null());
            sink.record.end_row();
            if misfits.is_empty() && cells.len() == plan.columns.len() && !plan.has_unknown {
                return Ok(());
            }
            self.rescue(&mut sink, &plan, Unusual { text: &text, record, cells, misfits: &misfits, at })
        })?;
        sink.finish()
    }
}
