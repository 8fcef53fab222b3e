//! Bytes as strings and back. A string of Spark's may hold any bytes, but one of Arrow's must be UTF-8, so each byte that
//! is not is kept as one of 128 private-use characters.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::{ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::lift::{Bytes, Text, map_array};

/// The character that stands for the byte 0x80.
const FIRST: u32 = 0x10_FE00;
/// The byte that all these characters start with. Ordinary text does not have it.
const LEAD: u8 = 0xF4;

fn stand_in(byte: u8) -> char {
    char::from_u32(FIRST + u32::from(byte & 0x7F)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn hidden_byte(c: char) -> Option<u8> {
    u32::from(c).checked_sub(FIRST).filter(|place| *place < 0x80).map(|place| place as u8 | 0x80)
}

fn text_of(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            // A character that only looks like a stand-in is taken apart, so that it comes back as it was.
            match hidden_byte(c) {
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().map(stand_in)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text
}

fn bytes_of(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match hidden_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// The text as Java would decode its bytes, with U+FFFD for those that are not UTF-8.
pub(crate) fn readable(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&LEAD) {
        return text.into();
    }
    let bytes = bytes_of(text);
    let (mut rest, mut decoded) = (&bytes[..], String::new());
    while let Some(chunk) = rest.utf8_chunks().next() {
        decoded.push_str(chunk.valid());
        rest = &rest[chunk.valid().len()..];
        decoded.extend((!rest.is_empty()).then_some(char::REPLACEMENT_CHARACTER));
        // Half of a surrogate pair counts as one fault.
        let is_surrogate = matches!(rest, [0xED, 0xA0..=0xBF, 0x80..=0xBF, ..]);
        rest = &rest[if is_surrogate { 3 } else { chunk.invalid().len() }..];
    }
    decoded.into()
}

/// As Spark counts characters: a byte that could start one takes the next bytes with it, whatever they are.
pub(crate) fn length(text: &str) -> usize {
    if !text.as_bytes().contains(&LEAD) {
        return text.chars().count();
    }
    let bytes = bytes_of(text);
    let width = |byte: u8| if (0xC2..=0xF4).contains(&byte) { byte.leading_ones() as usize } else { 1 };
    std::iter::successors(Some(0), |at| Some(at + width(*bytes.get(*at)?))).count() - 1
}

fn may_hide_bytes(strings: &StringArray) -> bool {
    let offsets = strings.value_offsets();
    strings.value_data()[offsets[0] as usize..offsets[offsets.len() - 1] as usize].contains(&LEAD)
}

pub(super) fn to_text(array: &ArrayRef) -> Result<ArrayRef> {
    let bytes: &BinaryArray = array.as_binary();
    match StringArray::try_from_binary(bytes.clone()) {
        Ok(strings) if !may_hide_bytes(&strings) => Ok(Arc::new(strings)),
        _ => map_array::<Bytes, _>(array, text_of),
    }
}

/// Strings as the bytes that they stand for.
pub(crate) fn to_bytes(array: &ArrayRef) -> Result<ArrayRef> {
    if may_hide_bytes(array.as_string()) {
        map_array::<Text, _>(array, bytes_of)
    } else {
        Ok(cast(array, &DataType::Binary)?)
    }
}

pub(super) fn to_readable(array: ArrayRef) -> Result<ArrayRef> {
    if may_hide_bytes(array.as_string()) {
        map_array::<Text, _>(&array, |text| readable(text).into_owned())
    } else {
        Ok(array)
    }
}

/// With the high byte first.
pub(super) fn of_integers(array: &ArrayRef) -> Result<ArrayRef> {
    let width = array.data_type().primitive_width().unwrap_or(8);
    map_array::<i64, _>(&cast(array, &DataType::Int64)?, |number| number.to_be_bytes()[8 - width..].to_vec())
}
