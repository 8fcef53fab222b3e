//! Making variants, out of JSON, of typed values and of other variants.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, NullBufferBuilder};
use arrow::datatypes::*;
use parquet_variant::{
    EMPTY_VARIANT_METADATA_BYTES, ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4,
    VariantDecimal8, VariantDecimal16,
};

use super::node::too_deep;
use super::{Node, Nodes, View};
use crate::json::{Json, Kind, MAX_DEPTH};
use crate::limits::check_batch_size;
use crate::{decimal, time};

const MAX_BYTES: usize = 128 << 20;

/// A value that is to be encoded.
pub enum Tree<'a> {
    Scalar(Variant<'a, 'a>),
    Text(Cow<'a, str>),
    Array(Vec<Tree<'a>>),
    Object(Vec<(Cow<'a, str>, Tree<'a>)>),
    Stored(Node<'a>),
    Json(Json<'a>),
    /// A row of a column.
    Cell(&'a ArrayRef, usize),
}

impl<'a> Tree<'a> {
    pub const NULL: Self = Self::Scalar(Variant::Null);

    /// In as few bytes as hold it.
    pub fn integer(value: i64) -> Self {
        let small = || i8::try_from(value).map(Variant::from).or_else(|_| i16::try_from(value).map(Variant::from));
        Self::Scalar(small().or_else(|_| i32::try_from(value).map(Variant::from)).unwrap_or(Variant::Int64(value)))
    }

    fn decimal(digits: i128, scale: u8) -> Option<Self> {
        let four = || VariantDecimal4::try_new(digits.try_into().ok()?, scale).ok().map(Variant::from);
        let eight = || VariantDecimal8::try_new(digits.try_into().ok()?, scale).ok().map(Variant::from);
        let sixteen = || VariantDecimal16::try_new(digits, scale).ok().map(Variant::from);
        four().or_else(eight).or_else(sixteen).map(Self::Scalar)
    }

    /// An integer or a decimal, if one holds every digit.
    pub fn exact(number: &str) -> Option<Self> {
        number.parse().ok().map(Self::integer).or_else(|| {
            let (digits, scale) = decimal::parse(number)?;
            let digits = decimal::rescale(digits, scale, scale.max(0), decimal::Rounding::Down)?;
            Self::decimal(digits.to_i128()?, scale.max(0).try_into().ok()?)
        })
    }

    /// The same value as a scalar, a text, an array or an object.
    pub(super) fn open(self) -> Result<Self> {
        Ok(match self {
            Self::Stored(node) => match node.view()? {
                View::Scalar(scalar) => Self::Scalar(scalar),
                View::Array(items) => Self::Array(items.into_iter().map(Self::Stored).collect()),
                View::Object(members) => {
                    Self::Object(members.into_iter().map(|(name, value)| (name.into(), Self::Stored(value))).collect())
                }
            },
            Self::Json(json) => match json.kind() {
                Kind::Null => Self::NULL,
                Kind::Boolean => Self::Scalar((json.raw() == "true").into()),
                Kind::Number => (!json.raw().contains(['e', 'E']))
                    .then(|| Self::exact(json.raw()))
                    .flatten()
                    .unwrap_or_else(|| Self::Scalar(json.raw().parse().unwrap_or(f64::NAN).into())),
                Kind::String => Self::Text(json.text()),
                Kind::Array => Self::Array(json.items().map(Self::Json).collect()),
                Kind::Object => Self::Object(json.members().map(|(name, value)| (name, Self::Json(value))).collect()),
            },
            Self::Cell(array, row) => {
                let misfit =
                    || Error::failed(format!("a VARIANT cannot hold this {}", rows::type_name(array.data_type())));
                Self::of_cell(array, row).ok_or_else(misfit)?.open()?
            }
            open => open,
        })
    }

    fn of_cell(array: &'a ArrayRef, row: usize) -> Option<Self> {
        use DataType::*;
        let range = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        Some(match array.data_type() {
            data_type if data_type.is_null() || array.is_null(row) => Self::NULL,
            data_type if rows::is_variant(data_type) => Nodes::new(array).get(row).map_or(Self::NULL, Self::Stored),
            Boolean => Self::Scalar(array.as_boolean().value(row).into()),
            Int8 => Self::integer(array.as_primitive::<Int8Type>().value(row).into()),
            Int16 => Self::integer(array.as_primitive::<Int16Type>().value(row).into()),
            Int32 => Self::integer(array.as_primitive::<Int32Type>().value(row).into()),
            Int64 => Self::integer(array.as_primitive::<Int64Type>().value(row)),
            Float32 => Self::Scalar(array.as_primitive::<Float32Type>().value(row).into()),
            Float64 => Self::Scalar(array.as_primitive::<Float64Type>().value(row).into()),
            Decimal128(_, scale) => Self::decimal(array.as_primitive::<Decimal128Type>().value(row), *scale as u8)?,
            Utf8 => Self::Text(array.as_string::<i32>().value(row).into()),
            Binary => Self::Scalar(Variant::Binary(array.as_binary::<i32>().value(row))),
            Date32 => Self::Scalar(Variant::Date(time::date(array.as_primitive::<Date32Type>().value(row))?)),
            Timestamp(_, zone) => {
                let time = time::clock(array.as_primitive::<TimestampMicrosecondType>().value(row))?;
                Self::Scalar(match zone {
                    Some(_) => Variant::TimestampMicros(time.and_utc()),
                    None => Variant::TimestampNtzMicros(time),
                })
            }
            List(_) => {
                let list = array.as_list::<i32>();
                Self::Array(range(list.value_offsets()).map(|index| Self::Cell(list.values(), index)).collect())
            }
            Map(..) => {
                let (map, keys) = (array.as_map(), array.as_map().keys().as_string_opt::<i32>()?);
                let member = |index| (keys.value(index).into(), Self::Cell(map.values(), index));
                Self::Object(range(map.value_offsets()).map(member).collect())
            }
            Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                Self::Object(members.map(|(field, values)| (field.name().into(), Self::Cell(values, row))).collect())
            }
            _ => return None,
        })
    }

    fn write(self, out: &mut impl VariantBuilderExt, depth: usize) -> Result<()> {
        match self.open()? {
            Self::Scalar(scalar) => out.append_value(scalar),
            Self::Text(text) => out.append_value(&*text),
            _ if depth >= MAX_DEPTH => return Err(too_deep()),
            Self::Array(items) => {
                let mut list = out.try_new_list()?;
                items.into_iter().try_for_each(|item| item.write(&mut list, depth + 1))?;
                list.finish();
            }
            Self::Object(mut members) => {
                members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                    return Err(Error::failed(format!("an object has the name `{}` twice", pair[0].0)));
                }
                let mut object = out.try_new_object()?;
                for (name, value) in members {
                    value.write(&mut ObjectFieldBuilder::new(&name, &mut object), depth + 1)?;
                }
                object.finish();
            }
            _ => return Err(Error::internal("a variant was not opened")),
        }
        Ok(())
    }
}

/// Builds a VARIANT column.
pub struct Builder {
    metadata: BinaryBuilder,
    values: BinaryBuilder,
    valid: NullBufferBuilder,
    /// Of all values, with those that were left out because the column was full.
    bytes: usize,
}

impl Builder {
    pub fn new(rows: usize) -> Self {
        let binary = || BinaryBuilder::with_capacity(rows, rows * 4);
        Self { metadata: binary(), values: binary(), valid: NullBufferBuilder::new(rows), bytes: 0 }
    }

    pub fn collect<'a>(trees: impl Iterator<Item = Result<Option<Tree<'a>>>>) -> Result<ArrayRef> {
        let mut builder = Self::new(trees.size_hint().0);
        for tree in trees {
            match tree? {
                Some(tree) => builder.push(tree)?,
                None => builder.push_null(),
            }
        }
        builder.finish()
    }

    pub fn of_column(array: &ArrayRef) -> Result<ArrayRef> {
        Self::collect((0..array.len()).map(|row| Ok(array.is_valid(row).then_some(Tree::Cell(array, row)))))
    }

    pub fn push_null(&mut self) {
        self.metadata.append_null();
        self.values.append_null();
        self.valid.append_null();
    }

    /// Adds nothing if it fails.
    pub fn push(&mut self, tree: Tree) -> Result<()> {
        match tree {
            Tree::Stored(node) if node.is_scalar() => self.append(EMPTY_VARIANT_METADATA_BYTES, node.bytes),
            // A small part of a large value is encoded again, to be rid of the names that it does not use.
            Tree::Stored(node) if node.metadata.len() <= 256 + 4 * node.bytes.len() => {
                self.append(node.metadata, node.bytes)
            }
            tree => {
                let mut builder = VariantBuilder::new();
                tree.write(&mut builder, 0)?;
                let (metadata, value) = builder.try_finish()?;
                self.append(&metadata, &value)
            }
        }
    }

    fn append(&mut self, metadata: &[u8], value: &[u8]) -> Result<()> {
        if metadata.len().max(value.len()) > MAX_BYTES {
            return Err(Error::failed("a VARIANT may have 128 MB"));
        }
        self.bytes += metadata.len() + value.len();
        check_batch_size(self.bytes)?;
        self.metadata.append_value(metadata);
        self.values.append_value(value);
        self.valid.append_non_null();
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        check_batch_size(self.bytes)?;
        let DataType::Struct(fields) = rows::variant() else { return Err(Error::internal("a variant is a struct")) };
        let parts = [self.metadata.finish(), self.values.finish()].map(|part| std::sync::Arc::new(part) as ArrayRef);
        let rows = self.valid.len();
        Ok(Arc::new(arrow::array::StructArray::try_new_with_length(fields, parts.into(), self.valid.finish(), rows)?))
    }
}
