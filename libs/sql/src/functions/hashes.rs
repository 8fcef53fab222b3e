//! Digests, and Spark's two hashes of values.

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, IntervalUnit};
use datafusion_spark::function::hash as spark;
use hmac::{EagerHash, Hmac, KeyInit, Mac};

use super::{Call, Function, MANY, function};
use crate::Value;
use crate::cast::{longs, to_bytes};
use crate::compare::normalise_array;
use crate::lift::{Bytes, Text};
use crate::lists::Lists;

const SEED: u64 = 42;

pub(super) const FUNCTIONS: &[Function] = &[
    function("md5", 1..=1, |c| c.borrow(datafusion::functions::crypto::md5(), &[Binary], Utf8)),
    function("sha1, sha", 1..=1, |c| c.borrow(spark::sha1(), &[Binary], Utf8)),
    function("sha2", 2..=2, |c| c.borrow(spark::sha2(), &[Binary, Int32], Utf8)),
    function("crc32", 1..=1, |c| c.borrow(spark::crc32(), &[Binary], Int64)),
    function("hmac", 2..=3, |c| {
        let algorithms = c.clone().or(2, "SHA-256").prepared(2, algorithm)?;
        c.or(2, "SHA-256").map::<(Bytes, Bytes, Text), _>(move |(key, message, name)| {
            algorithms.with(name, |sign| sign(key, message))
        })
    }),
    function("hash", 1..=MANY, |c| {
        hash(&c, Int32, murmur3, |hashes| {
            Arc::new(Int32Array::from_iter_values(hashes.into_iter().map(|hash| hash as i32)))
        })
    }),
    function("xxhash64", 1..=MANY, |c| {
        let hasher: Hasher = |bytes, seed| twox_hash::XxHash64::oneshot(seed, bytes);
        hash(&c, Int64, hasher, |hashes| {
            Arc::new(Int64Array::from_iter_values(hashes.into_iter().map(|hash| hash as i64)))
        })
    }),
];

/// From a key and a message to their code.
type Signer = fn(&[u8], &[u8]) -> Result<Vec<u8>>;

fn algorithm(name: &str) -> Result<Signer> {
    Ok(match name.to_uppercase().replacen("SHA-", "SHA", 1).as_str() {
        "MD5" => sign::<md5::Md5>,
        "SHA1" => sign::<sha1::Sha1>,
        "SHA224" => sign::<sha2::Sha224>,
        "SHA256" => sign::<sha2::Sha256>,
        "SHA384" => sign::<sha2::Sha384>,
        "SHA512" => sign::<sha2::Sha512>,
        _ => return Err(Error::invalid("hmac takes the algorithm MD5, SHA-1, SHA-224, SHA-256, SHA-384 or SHA-512")),
    })
}

fn sign<D: EagerHash>(key: &[u8], message: &[u8]) -> Result<Vec<u8>> {
    let signer = Hmac::<D>::new_from_slice(key).ok().filter(|_| !key.is_empty());
    let signer = signer.ok_or_else(|| Error::failed("the key of hmac must not be empty"))?;
    Ok(signer.chain_update(message).finalize().into_bytes().to_vec())
}

/// From bytes and a seed to a hash.
type Hasher = fn(&[u8], u64) -> u64;

/// From a row and a seed to a hash.
type RowHasher = Box<dyn Fn(usize, u64) -> u64>;

/// Each value's hash is the seed of the next, and NULLs are passed over.
fn hash(call: &Call, returns: DataType, hasher: Hasher, finish: fn(Vec<u64>) -> ArrayRef) -> Result<Value> {
    if let Some(variant) = call.args.iter().find(|arg| rows::holds(&arg.data_type, &rows::is_variant)) {
        return Err(variant.mismatch("a value without variants").with_help("CAST the variant to another type"));
    }
    Ok(call.kernel(call.args.clone(), returns, move |args| {
        let hash_row = of_columns(&args.arrays()?, hasher)?;
        Ok(finish((0..args.rows).map(|row| hash_row(row, SEED)).collect()))
    }))
}

fn of_columns(columns: &[ArrayRef], hasher: Hasher) -> Result<RowHasher> {
    let columns = columns.iter().map(|column| of_column(column, hasher)).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, seed| columns.iter().fold(seed, |seed, column| column(row, seed))))
}

fn of_column(column: &ArrayRef, hasher: Hasher) -> Result<RowHasher> {
    let (nulls, column) = (column.logical_nulls(), normalise_array(column)?);
    let of_value: RowHasher = match column.data_type() {
        Null => Box::new(|_, seed| seed),
        Boolean | Int8 | Int16 | Int32 | Date32 | Interval(IntervalUnit::YearMonth) => {
            let ints = longs(&column)?;
            Box::new(move |row, seed| hasher(&(ints.value(row) as i32).to_le_bytes(), seed))
        }
        Int64 | Timestamp(..) | Duration(_) | Time64(_) => {
            // Spark holds a TIME in nanoseconds.
            let (longs, factor) = (longs(&column)?, if matches!(column.data_type(), Time64(_)) { 1000 } else { 1 });
            Box::new(move |row, seed| hasher(&longs.value(row).wrapping_mul(factor).to_le_bytes(), seed))
        }
        Float32 => {
            Box::new(move |row, seed| hasher(&column.as_primitive::<Float32Type>().value(row).to_le_bytes(), seed))
        }
        Float64 => {
            Box::new(move |row, seed| hasher(&column.as_primitive::<Float64Type>().value(row).to_le_bytes(), seed))
        }
        Decimal128(..=18, _) => Box::new(move |row, seed| {
            hasher(&(column.as_primitive::<Decimal128Type>().value(row) as i64).to_le_bytes(), seed)
        }),
        Decimal128(..) => Box::new(move |row, seed| {
            // As Java's BigInteger: the fewest bytes that hold the number and its sign.
            let digits = column.as_primitive::<Decimal128Type>().value(row);
            let spare = ((digits ^ (digits >> 127)).leading_zeros() - 1) / 8;
            hasher(&digits.to_be_bytes()[spare as usize..], seed)
        }),
        Utf8 | Binary => {
            let strings =
                if *column.data_type() == Utf8 { to_bytes(&column)? } else { column }.as_binary::<i32>().clone();
            Box::new(move |row, seed| hasher(strings.value(row), seed))
        }
        Struct(_) => of_columns(column.as_struct().columns(), hasher)?,
        List(_) => {
            let lists = Lists::new(&column);
            let element = of_column(&lists.values, hasher)?;
            Box::new(move |row, seed| lists.get(row).unwrap_or_default().fold(seed, |seed, index| element(index, seed)))
        }
        Interval(_) => return Err(Error::invalid("an interval of both months and days cannot be hashed")),
        _ => {
            return Err(Error::invalid("a map cannot be hashed").with_help("hash sort_array(map_entries(...)) instead"));
        }
    };
    Ok(match nulls {
        Some(nulls) => Box::new(move |row, seed| if nulls.is_valid(row) { of_value(row, seed) } else { seed }),
        None => of_value,
    })
}

/// Spark's variant of MurmurHash3, which takes each of the last bytes as a signed block of its own.
pub(super) fn murmur3(bytes: &[u8], seed: u64) -> u64 {
    let (whole, rest) = bytes.as_chunks::<4>();
    let blocks = whole.iter().map(|block| u32::from_le_bytes(*block)).chain(rest.iter().map(|byte| *byte as i8 as u32));
    let mix = |hash: u32, block: u32| {
        let block = block.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ block).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    };
    let hash = blocks.fold(seed as u32, mix) ^ bytes.len() as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    (hash ^ (hash >> 16)).into()
}
