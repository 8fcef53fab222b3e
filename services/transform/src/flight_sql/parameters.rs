//! Prepared statements. A parameter's value goes into the SQL in hexadecimal, so no text of it can be taken for SQL.

use alluvium_api::flight;
use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::Zone;
use alluvium_sql::cast::to_strings;
use alluvium_syntax::around_markers;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow_flight::FlightData;
use futures::{Stream, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tonic::Status;

/// Each set of parameters is a statement of its own, and so a commit of its own.
const MAX_SETS: usize = 1000;
const MAX_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Handle {
    pub sql: String,
    /// For each set of parameters, a literal for each marker.
    pub values: Vec<Vec<String>>,
}

impl Handle {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|_| Error::invalid("the prepared statement's handle is not one of ours"))
    }

    pub fn encode(&self) -> Result<prost::bytes::Bytes> {
        Ok(serde_json::to_vec(self)?.into())
    }

    /// The statement with a stand-in for each parameter, and how many there are.
    pub fn marked(&self) -> Result<(String, usize)> {
        let pieces = around_markers(&self.sql)?;
        let markers =
            (1..pieces.len()).map(|number| format!(" {} ", crate::prepared::marker_in_sql(number))).collect_vec();
        Ok((pieces.into_iter().interleave(markers.iter().map(String::as_str)).collect(), markers.len()))
    }

    pub async fn bound(
        mut self,
        messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
    ) -> Result<Self> {
        let mut batches =
            flight::decode(messages.try_filter(|message| std::future::ready(!message.data_header.is_empty())));
        let (mut sets, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            bytes += rows::size_of(&batch);
            if sets.len() + batch.num_rows() > MAX_SETS || bytes > MAX_BYTES {
                let error =
                    Error::invalid(format!("a statement takes up to {MAX_SETS} sets of parameters, of 8 MB in all"));
                return Err(error.with_help("land the rows as a file, and INSERT .. SELECT from read_files"));
            }
            let columns = batch.columns().iter().map(literals).collect::<Result<Vec<_>>>()?;
            sets.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| column[row].clone()).collect()));
        }
        if !sets.is_empty() {
            self.values = sets;
        }
        Ok(self)
    }

    pub fn statements(&self) -> Result<Vec<String>> {
        let pieces = around_markers(&self.sql)?;
        let fill = |values: &Vec<String>| match pieces.len() - 1 {
            markers if markers == values.len() => {
                Ok(pieces.iter().copied().interleave(values.iter().map(String::as_str)).collect())
            }
            markers => Err(Error::invalid(format!(
                "the statement has {markers} parameters, and {} values are given",
                values.len()
            ))),
        };
        if self.values.is_empty() {
            fill(&Vec::new()).map(|only| vec![only])
        } else {
            self.values.iter().map(fill).collect()
        }
    }
}

fn literals(values: &ArrayRef) -> Result<Vec<String>> {
    let data_type = rows::canonical(values.data_type());
    if data_type.is_nested() {
        return Err(Error::invalid("a parameter cannot be an array, a map or a struct")
            .with_help("pass it as JSON, and use from_json"));
    }
    let values = rows::conform(values, &data_type, rows::Pairing::ByPosition)?;
    let bytes = if data_type == DataType::Binary {
        values
    } else {
        arrow::compute::cast(&to_strings(&values, Zone::UTC)?, &DataType::Binary)?
    };
    let name = rows::type_name(&data_type);
    let literal =
        |value: Option<&[u8]>| match (value.map(|bytes| format!("X'{:02x}'", bytes.iter().format(""))), &data_type) {
            (_, DataType::Null) => " NULL ".to_owned(),
            (None, _) => format!(" CAST(NULL AS {name}) "),
            (Some(hex), DataType::Binary) => format!(" {hex} "),
            (Some(hex), _) => format!(" CAST(CAST({hex} AS STRING) AS {name}) "),
        };
    Ok(bytes.as_binary::<i32>().iter().map(literal).collect())
}
