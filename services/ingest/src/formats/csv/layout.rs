//! Tells a CSV file's layout from its first rows. A guess is taken only where the header bears it out.

use std::collections::HashSet;

use alluvium_core::rows;
use alluvium_formats::columns::{Digits, plain_number, read_moment};
use alluvium_pipeline::Format;
use arrow::datatypes::{DataType, FieldRef, Fields};

use super::Settings;
use super::dialect::{Cell, Dialect, Rules, Verdict};
use crate::formats::Opening;

const SEPARATORS: [&str; 4] = [",", ";", "\t", "|"];
const SAMPLE_ROWS: usize = 100;
const MAX_TITLE_ROWS: usize = 20;

#[derive(Debug)]
pub struct Layout {
    pub dialect: Dialect,
    /// A name for each field of a row.
    pub names: Vec<String>,
    /// Where the data starts.
    pub body: usize,
    pub decimal_comma: bool,
    /// A space follows every separator.
    pub padded: bool,
}

/// The first rows, as one separator splits them.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
}

struct Row {
    /// Without the empty ones at its end.
    cells: Vec<String>,
    width: usize,
    next: usize,
    follows_blank: bool,
}

pub fn detect(head: &[u8], settings: &Settings, opening: &Opening) -> Layout {
    let mut start = (0..settings.skip_rows.min(head.len())).fold(0, |at, _| settings.dialect.next_line(head, at));
    // Excel reads a first line such as `sep=;`.
    let announced = match head[start..] {
        [b's', b'e', b'p', b'=', separator @ ..0x80, b'\r' | b'\n', ..] => Some(char::from(separator).to_string()),
        [b'"', b's', b'e', b'p', b'=', separator @ ..0x80, b'"', b'\r' | b'\n', ..] => {
            Some(char::from(separator).to_string())
        }
        _ => None,
    };
    if announced.is_some() {
        start = settings.dialect.next_line(head, start);
    }
    let separators = match settings.separator.as_ref().or(announced.as_ref()) {
        Some(separator) => vec![separator.as_str()],
        None => SEPARATORS
            .into_iter()
            .filter(|it| *it == "," || head[..head.len().min(1 << 16)].contains(&it.as_bytes()[0]))
            .collect(),
    };
    let samples: Vec<_> =
        separators.iter().map(|it| Sample::new(head, start, settings.dialect.with_separator(it))).collect();
    let (sample, header) = find_header(&samples, settings, opening);
    let header_row = header.map(|(row, _)| &sample.rows[row]);
    let mut data = &sample.rows[header.map_or(0, |(row, _)| row + 1)..];
    // sqlcmd underlines its header.
    let is_rule =
        |row: &&Row| row.cells.len() == row.width && row.cells.iter().all(|cell| cell.bytes().all(|byte| byte == b'-'));
    let rule =
        data.first().filter(|row| header.is_some() && row.cells.iter().any(|cell| cell.len() > 2)).filter(is_rule);
    data = &data[usize::from(rule.is_some())..];
    if header.is_none() {
        warn_of_names_in_data(sample, settings, opening);
    }
    let body = rule.or(header_row).map_or(start, |row| row.next);
    let width = header_row.or(data.first()).map_or(0, |row| row.width);
    let dialect = sample.dialect.clone().with_rules(Rules { width, ..sample.dialect.rules });
    let names = match header {
        Some((row, true)) => renamed(names_from(&sample.rows[row]), settings, opening),
        _ => names_by_position(data, opening),
    };
    Layout {
        dialect: with_its_escapes(dialect, &head[body..]),
        names,
        body,
        decimal_comma: settings
            .decimal_comma
            .unwrap_or_else(|| has_decimal_commas(&sample.dialect, data, opening.reading.traits.decimal_comma)),
        padded: header_row
            .is_some_and(|row| row.cells.len() > 1 && row.cells[1..].iter().all(|name| name.starts_with(' '))),
    }
}

/// `"5\\", red"` is valid without escapes, as two fields. So backslashes escape if only that gives every row its width.
fn with_its_escapes(dialect: Dialect, body: &[u8]) -> Dialect {
    let is_even = |dialect: &Dialect| {
        let (mut at, mut cells, width) = (0, Vec::new(), dialect.rules.width);
        while at < body.len() {
            let (verdict, next) = dialect.record(body, at, &mut cells);
            if verdict != Verdict::Whole || (cells.len() != width && !cells.iter().all(Cell::is_blank)) {
                return false;
            }
            at = next;
        }
        true
    };
    let may_escape = dialect.rules.tries_backslash
        && memchr::memmem::find(body, b"\\\"").is_some()
        && !is_even(&dialect.clone().with_rules(Rules { tries_backslash: false, ..dialect.rules }));
    Some(dialect.with_backslashes()).filter(|escaping| may_escape && is_even(escaping)).unwrap_or(dialect)
}

/// Where every column is a string, a header with a renamed column looks just like data.
fn warn_of_names_in_data(sample: &Sample, settings: &Settings, opening: &Opening) {
    let first = sample
        .rows
        .first()
        .filter(|row| settings.header.is_none() && opening.reading.format != Format::Dms && row.looks_like_names());
    let is_name = |cell: &&String| rows::position(&opening.known, cell.trim()).is_some();
    if let Some(name) = first.and_then(|row| row.cells.iter().find(is_name)) {
        opening.notes.warn(format!(
            "the first row of {} is read as data, though it has the column's name `{}`; set `header` to be sure",
            opening.location,
            name.trim()
        ));
    }
}

/// The sample with the right separator, its header row if there is one, and whether that row names the columns.
fn find_header<'a>(
    samples: &'a [Sample],
    settings: &Settings,
    opening: &Opening,
) -> (&'a Sample, Option<(usize, bool)>) {
    let (known, is_given) = (&opening.known, opening.reading.given.is_some());
    let is_dms = opening.reading.format == Format::Dms;
    if settings.header == Some(false) || samples[0].rows.is_empty() {
        return (&samples[0], None);
    }
    let is_expected = settings.header == Some(true) || (!is_given && !is_dms);
    let named = samples.iter().filter_map(|sample| Some((sample, sample.repeats_names(known, is_expected)?)));
    if let Some((sample, (row, _))) = named.min_by_key(|(_, (row, matches))| (*row, usize::MAX - matches)) {
        return (sample, Some((row, true)));
    }
    if !is_expected {
        let first = &samples[0].rows[0];
        let is_new = is_dms
            && !is_given
            && known.len() <= 1
            && first.looks_like_names()
            && !starts_with_op(first)
            && samples[0].has_values_below(0);
        return (&samples[0], (is_new || (is_dms && first.cells[0] == "Op")).then_some((0, true)));
    }
    let fits = samples.iter().filter_map(|sample| Some((sample, sample.likely_header(settings.header == Some(true))?)));
    let best = fits.min_by_key(|(sample, row)| (sample.ragged_rows(*row), usize::MAX - sample.rows[*row].cells.len()));
    let (sample, row) = best.unwrap_or((&samples[0], 0));
    if settings.header.is_none()
        && known.len() == sample.rows[row].width
        && sample.rows[row].cells.iter().any(|cell| is_typed(cell))
    {
        opening.notes.warn(format!(
            "{} has no header, so its columns were taken in order; set `header` to be sure",
            opening.location
        ));
        return (sample, None);
    }
    (
        sample,
        Some((
            row,
            !is_given || !sample.rows[row].cells.iter().all(|name| rows::position(known, name.trim()).is_none()),
        )),
    )
}

impl Sample {
    fn new(head: &[u8], mut at: usize, dialect: Dialect) -> Self {
        let (mut rows, mut cells, mut follows_blank) = (Vec::new(), Vec::new(), false);
        while at < head.len() && rows.len() < SAMPLE_ROWS {
            let (verdict, next) = dialect.record(head, at, &mut cells);
            let values = cells
                .iter()
                .map(|cell| dialect.value(cell, &String::from_utf8_lossy(&head[cell.range()])).into_owned());
            let mut values: Vec<_> = values.collect();
            values.truncate(values.iter().rposition(|value| !value.trim().is_empty()).map_or(0, |last| last + 1));
            let is_blank = values.is_empty();
            if verdict == Verdict::Whole && !is_blank {
                rows.push(Row { cells: values, width: cells.len(), next, follows_blank });
            }
            (at, follows_blank) = (next, is_blank);
        }
        Self { dialect, rows }
    }

    /// The first row that repeats the known names, and how many of them.
    fn repeats_names(&self, known: &Fields, is_expected: bool) -> Option<(usize, usize)> {
        let places: std::collections::HashMap<_, _> =
            known.iter().map(|field| (field.name().to_lowercase(), field.data_type())).collect();
        self.rows.iter().take(MAX_TITLE_ROWS).enumerate().find_map(|(index, row)| {
            let matches: Vec<_> = row.cells.iter().filter_map(|name| places.get(&name.trim().to_lowercase())).collect();
            // Where there need be no header, a value such as `D` may also be the name of a column.
            let is_stray = |cell: &String| is_typed(cell) && !places.contains_key(&cell.trim().to_lowercase());
            let width = if is_expected { row.cells.len() } else { row.width };
            let is_most = matches.len() * 2 > width.min(known.len());
            // In a column of numbers or dates, its own name cannot be a value.
            let is_own_name = |(cell, field): (&String, &FieldRef)| {
                *field.data_type() != DataType::Utf8 && rows::same_name(cell.trim(), field.name())
            };
            let has_typed_name = matches.iter().any(|data_type| ***data_type != DataType::Utf8);
            let is_full_of_names = row.cells.len() == row.width && row.looks_like_names();
            let is_no_data = index == 0
                && (is_expected
                    || row.cells.iter().zip(known.iter()).any(is_own_name)
                    || (has_typed_name && is_full_of_names && !starts_with_op(row)));
            let may_be_names = is_expected || is_no_data || !row.cells.iter().any(is_stray);
            let is_below_titles =
                self.rows[..index].iter().all(|above| is_expected || above.cells.len() < row.cells.len());
            let is_title = self
                .rows
                .get(index + 1)
                .is_some_and(|below| row.cells.len() == 1 && below.cells.len() > 1 && known.len() > 1);
            (!matches.is_empty() && !is_title && may_be_names && is_below_titles && (is_most || is_no_data))
                .then_some((index, matches.len()))
        })
    }

    /// With no names to go by: the first row that is as wide as those below it.
    fn likely_header(&self, is_promised: bool) -> Option<usize> {
        let is_below_title = |index: &usize| {
            let (above, row, below) = (&self.rows[..*index], &self.rows[*index], &self.rows[index + 1..]);
            let is_set_apart = above[1..].iter().chain([row]).any(|row| row.follows_blank);
            // Otherwise the row above could be a header that is too short, or that of one column whose values hold commas.
            let is_title = |title: &Row| {
                title.cells.len() == 1
                    || title.cells[0].starts_with('#')
                    || title.width >= row.width
                    || (!is_promised && title.cells.len() + 1 < row.cells.len())
            };
            let is_plain = above.iter().all(is_title) && self.ragged_rows(*index) * 4 <= below.len();
            let is_usual = !is_promised
                && self.dialect.separator() == b","
                && above.iter().all(|title| title.cells.len() == 1)
                && !row.cells.iter().any(|cell| cell.starts_with(' '))
                && !below.is_empty();
            above.iter().all(|title| title.cells.len() < row.cells.len())
                && row.looks_like_names()
                && self.ragged_rows(*index) * 2 <= below.len()
                && (is_set_apart || (is_plain && (self.has_values_below(*index) || is_usual)))
        };
        let titled = (1..self.rows.len().min(MAX_TITLE_ROWS)).find(is_below_title);
        titled.or((self.rows.first()?.width > 1).then_some(0))
    }

    /// Numbers or dates, which set the rows apart from a header.
    fn has_values_below(&self, header: usize) -> bool {
        self.rows[header + 1..].iter().take(5).any(|row| row.cells.iter().any(|cell| is_typed(cell)))
    }

    fn ragged_rows(&self, header: usize) -> usize {
        let header_row = &self.rows[header];
        let fits = |row: &Row| row.width >= header_row.cells.len() && row.cells.len() <= header_row.width;
        self.rows[header + 1..].iter().filter(|row| !fits(row)).count()
    }
}

impl Row {
    fn looks_like_names(&self) -> bool {
        self.cells.iter().skip(1).all(|cell| !cell.trim().is_empty()) && !self.cells.iter().any(|cell| is_typed(cell))
    }
}

fn is_typed(cell: &str) -> bool {
    plain_number(cell, true).is_some() || Digits::of(cell.trim()).is_some() || read_moment(cell).is_some()
}

fn starts_with_op(row: &Row) -> bool {
    matches!(row.cells[0].as_str(), "I" | "U" | "D")
}

/// As in Spark, a missing name is `_c` and the position, and a repeated one gets its position appended.
fn names_from(header: &Row) -> Vec<String> {
    let (mut seen, mut repeated) = (HashSet::new(), HashSet::new());
    for name in header.cells.iter().map(|name| name.trim().to_lowercase()) {
        repeated.extend(seen.replace(name));
    }
    let name = |(index, cell): (usize, &String)| {
        let mut name = match cell.trim() {
            "" => format!("_c{index}"),
            name if repeated.contains(&name.to_lowercase()) => format!("{name}{index}"),
            name => return name.to_owned(),
        };
        while !seen.insert(name.to_lowercase()) {
            name.push('_');
        }
        name
    };
    header.cells.iter().enumerate().map(name).collect()
}

/// With `header => true` Spark takes a schema by position, so pipelines rename columns that way. We follow if nothing
/// speaks against it: there are as many names, those that the schema has are in its order, and none would be rescued.
fn renamed(names: Vec<String>, settings: &Settings, opening: &Opening) -> Vec<String> {
    let reading = &opening.reading;
    let given = reading.given.iter().flatten().map(|field| field.name()).filter(|name| !reading.is_reserved(name));
    let given: Vec<_> = given.cloned().collect();
    let is_in_place = |(name, own): (&String, &String)| {
        rows::same_name(name, own) || !given.iter().any(|other| rows::same_name(name, other))
    };
    let may_rename = settings.header == Some(true) && reading.format == Format::Csv && !reading.spelling.keeps_unknown;
    if settings.is_by_position && !given.is_empty() {
        return given;
    } else if !may_rename || names.len() != given.len() || !names.iter().zip(&given).all(is_in_place) {
        return names;
    }
    if let Some((name, own)) = names.iter().zip(&given).find(|(name, own)| !rows::same_name(name, own)) {
        opening.notes.warn(format!(
            "the header of {} has other names than `schema`, so they are matched by position: `{}` is read as `{own}`",
            opening.location,
            crate::decode::excerpt(name)
        ));
    }
    given
}

fn names_by_position(data: &[Row], opening: &Opening) -> Vec<String> {
    let (reading, widest) = (&opening.reading, data.iter().map(|row| row.width).max().unwrap_or(0));
    let is_dms = reading.format == Format::Dms;
    let in_folders: Vec<_> = opening.file.folder_values().map(|(name, _)| name).collect();
    let mut names: Vec<String> = match &reading.given {
        Some(given) => given.iter().map(|field| field.name().clone()).collect(),
        None => opening.known.iter().map(|field| field.name().clone()).collect(),
    };
    names.retain(|name| !(reading.is_reserved(name) || is_dms && rows::same_name(name, "Op")));
    if widest < names.len() || reading.given.is_none() {
        names.retain(|name| !in_folders.iter().any(|folder| rows::same_name(folder, name)));
    }
    let may_be_data = opening.file.is_full_load() && widest <= names.len();
    let has_op = is_dms && !may_be_data && data.iter().filter(|row| starts_with_op(row)).count() * 2 > data.len();
    if reading.given.is_none() {
        let count = widest.saturating_sub(usize::from(has_op));
        if reading.options.flag("header").ok().flatten() == Some(false) {
            names.clear();
        }
        names = (0..count).map(|index| names.get(index).cloned().unwrap_or_else(|| format!("_c{index}"))).collect();
    }
    has_op.then(|| "Op".to_owned()).into_iter().chain(names).collect()
}

/// Whether the numbers show that, as `7,25` does and `1,200` does not, or those of an earlier file did.
fn has_decimal_commas(dialect: &Dialect, data: &[Row], were_shown: bool) -> bool {
    let shows = |mark: char| {
        let is_last = |cell: &&String| cell.rfind([',', '.']).is_some_and(|at| cell[at..].starts_with(mark));
        let is_clear = |cell: &String| cell.matches(mark).count() == 1 && plain_number(cell, mark == '.').is_some();
        data.iter().flat_map(|row| &row.cells).filter(is_last).any(is_clear)
    };
    dialect.separator() != b"," && !shows('.') && (were_shown || shows(','))
}
