//! Sequences that are strings. They are compared as text, which must not contradict the numbers or times that they spell.

use alluvium_cdc::Events;
use alluvium_core::{Error, Result, private};
use alluvium_formats::columns::{Moment, read_moment};
use alluvium_formats::time::{DAY, Zone};
use alluvium_pipeline::sequence;
use alluvium_syntax::ApplyChanges;
use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::DataType;
use itertools::Itertools;

pub(super) fn has_text(sequence: &DataType) -> bool {
    match sequence {
        DataType::Struct(fields) => fields.iter().any(|field| *field.data_type() == DataType::Utf8),
        other => *other == DataType::Utf8,
    }
}

/// `stored` are the sequences of the keys' stored rows, and `keys` has the place of each one's key.
pub(super) fn check(clauses: &ApplyChanges, events: &Events, stored: &ArrayRef, keys: &[usize]) -> Result<()> {
    let all = concat(&[events.sequences(), stored])?;
    let parts = all.as_struct_opt().map_or(vec![all.clone()], |record| record.columns().to_vec());
    let comparator = |values: &ArrayRef| make_comparator(values, values, SortOptions::default());
    let (order, orders) = (comparator(&all)?, parts.iter().map(comparator).collect::<Result<Vec<_>, _>>()?);

    let new = (0..events.key_count()).flat_map(|key| events.rows_of(key).map(move |row| (key, row)));
    let old = keys.iter().enumerate().map(|(row, key)| (*key, events.sequences().len() + row));
    let mut rows = new.chain(old).filter(|(_, row)| all.is_valid(*row)).collect_vec();
    rows.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| order(a.1, b.1)));

    for ((_, a), (_, b)) in rows.into_iter().tuple_windows().filter(|(a, b)| a.0 == b.0) {
        let Some(part) = orders.iter().position(|order| order(a, b).is_ne()) else { continue };
        let Some(texts) = parts[part].as_string_opt::<i32>().filter(|texts| texts.is_valid(a)) else { continue };
        let (first, second) = (texts.value(a), texts.value(b));
        if let Some(conversion) = conversion_needed(first, second) {
            return Err(misordered(clauses, part, first, second, &conversion));
        }
    }
    Ok(())
}

/// For two texts in their order as text: the conversion to write, with `{}` for its argument, if the first may be later.
fn conversion_needed(first: &str, second: &str) -> Option<String> {
    if let (Some(a), Some(b)) = (number(first), number(second)) {
        let is_small = |text: &str| text.parse::<i64>().is_ok();
        let scale = if first.contains('.') || second.contains('.') { 9 } else { 0 };
        let wide = format!("DECIMAL(38, {scale})");
        let data_type = if is_small(first) && is_small(second) { "BIGINT" } else { &wide };
        return (a > b).then(|| format!("CAST({{}} AS {data_type})"));
    }
    let (a, b) = (instants(first), instants(second));
    let reading = (0..2).find(|reading| a[*reading].zip(b[*reading]).is_some_and(|(a, b)| a > b))?;
    Some(match date_parts(first) {
        Some((separator, _, rest)) => {
            let date = [["M", "d", "yyyy"], ["d", "M", "yyyy"]][reading].join(&separator.to_string());
            let time = ["", " H:mm", " H:mm:ss"][rest.matches(':').count().min(2)];
            let time =
                if rest.ends_with(['M', 'm']) { format!("{} a", time.replace('H', "h")) } else { time.to_owned() };
            format!("to_timestamp({{}}, '{date}{time}')")
        }
        None if first.starts_with(|c: char| c.is_ascii_digit()) && first.get(4..5) == Some("-") => {
            "CAST({} AS TIMESTAMP)".to_owned()
        }
        None => "to_timestamp({}, 'its pattern')".to_owned(),
    })
}

/// A decimal number, as its whole part and its fraction. Exponents are left out, since hexadecimal text looks like them.
fn number(text: &str) -> Option<(i128, i128)> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let digits = if fraction.is_empty() { 0 } else { format!("{fraction:0<30.30}").parse::<i128>().ok()? };
    Some((whole.parse().ok()?, if whole.starts_with('-') { -digits } else { digits }))
}

/// With the month first, and with the day first.
fn instants(text: &str) -> [Option<i64>; 2] {
    let instant = |text: &str| match read_moment(text)? {
        Moment::Day(days) => Some(i64::from(days) * DAY),
        Moment::Time(time, _) => Some(time.instant(Zone::UTC)),
        Moment::Ambiguous => None,
    };
    match date_parts(text) {
        Some((_, [a, b, year], rest)) => {
            [(a, b), (b, a)].map(|(month, day)| instant(&format!("{year}-{month:0>2}-{day:0>2}{rest}")))
        }
        None => [instant(text); 2],
    }
}

/// Of a date with the year last: its separator, its three numbers, and what follows them.
fn date_parts(text: &str) -> Option<(char, [&str; 3], &str)> {
    let separator = text.chars().take(3).find(|c| "/-.".contains(*c))?;
    let (a, b, rest) = text.splitn(3, separator).collect_tuple()?;
    let (year, rest) = rest.split_at_checked(4)?;
    [a, b, year].iter().all(|part| part.parse::<u16>().is_ok()).then_some((separator, [a, b, year], rest))
}

fn misordered(clauses: &ApplyChanges, part: usize, first: &str, second: &str, conversion: &str) -> Error {
    let written = |mut sequence| sequence::parts(&mut sequence).get(part).map(|part| part.span.source().to_owned());
    let written = clauses.sequence.clone().and_then(written).unwrap_or("the sequence".to_owned());
    let (first, second) = (private::value(first), private::value(second));
    let error = Error::failed(format!(
        "`{written}` is a string, and as text '{first}' comes before '{second}', so two events of one key would be applied in the wrong order"
    ));
    error.with_help(format!("write {} in SEQUENCE BY; that needs no full refresh", conversion.replace("{}", &written)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_checked_against_what_it_spells() {
        for (first, second, wanted) in [
            ("10", "9", Some("CAST({} AS BIGINT)")),
            ("-1", "-2", Some("CAST({} AS BIGINT)")),
            ("10.5", "9.25", Some("CAST({} AS DECIMAL(38, 9))")),
            ("09", "10", None),
            ("1", "10", None),
            ("2e10", "3e01", None),
            ("01-15-2024 10:00:00", "12-31-2023 10:00:00", Some("to_timestamp({}, 'M-d-yyyy H:mm:ss')")),
            ("01/02/2024", "31/01/2024", Some("to_timestamp({}, 'd/M/yyyy')")),
            ("03/01/2024", "03/02/2024", None),
            ("2024-03-01T09:00:00Z", "2024-03-01T10:00:00+02:00", Some("CAST({} AS TIMESTAMP)")),
            ("2024-03-01 09:00:00", "2024-03-01 10:00:00", None),
        ] {
            assert_eq!(conversion_needed(first, second).as_deref(), wanted, "{first} and {second}");
        }
    }
}
