//! Where the options say that reading starts or ends.

use std::collections::BTreeMap;
use std::ops::Range;

use alluvium_core::{Error, Result};
use alluvium_pipeline::options::Options;
use itertools::Itertools;
use rdkafka::Offset;

use super::client::{Client, Partition};
use super::{Ranges, name};

type ByPartition = BTreeMap<String, BTreeMap<i32, i64>>;

#[derive(PartialEq)]
pub enum Bound {
    Earliest,
    Latest,
    /// -2 is the earliest offset, and -1 the latest.
    Offsets(ByPartition),
    Time(i64),
    /// With whether a partition that has no message since its time starts at its end. Otherwise that is an error.
    Times(ByPartition, bool),
}

impl Bound {
    /// A stream starts at the end unless it reads changes, which are of no use without the snapshot before them.
    pub fn start(options: &Options, is_stream: bool) -> Result<Self> {
        if let Some(millis) = options.number("startingTimestamp", 0)? {
            return Ok(Self::Time(millis.try_into()?));
        } else if let Some(text) = options.text("startingOffsetsByTimestamp") {
            let invalid =
                |_| Error::invalid(r#"`startingOffsetsByTimestamp` must be like {"topic": {"0": 1700000000000}}"#);
            let is_lenient =
                options.choice("startingOffsetsByTimestampStrategy", &[("error", false), ("latest", true)])?;
            return Ok(Self::Times(serde_json::from_str(text).map_err(invalid)?, is_lenient.unwrap_or(false)));
        }
        Self::named(
            options,
            "startingOffsets",
            if is_stream && options.text("format").is_none() { "latest" } else { "earliest" },
        )
    }

    pub fn named(options: &Options, option: &str, default: &str) -> Result<Self> {
        let invalid = |_| {
            Error::invalid(format!(r#"`{option}` must be earliest, latest, or like {{"topic": {{"0": 23, "1": -2}}}}"#))
        };
        Ok(match options.text(option).unwrap_or(default) {
            text if text.eq_ignore_ascii_case("earliest") => Self::Earliest,
            text if text.eq_ignore_ascii_case("latest") => Self::Latest,
            text => Self::Offsets(serde_json::from_str(text).map_err(invalid)?),
        })
    }

    /// `unnamed` gives the offset of a partition that a list leaves out.
    pub fn offsets(
        &self,
        client: &Client,
        held: &Ranges,
        unnamed: fn(&Range<i64>) -> i64,
    ) -> Result<BTreeMap<Partition, i64>> {
        let given = |list: &ByPartition, (topic, id): &Partition| list.get(topic)?.get(id).copied();
        let time = |partition: &Partition| match self {
            Self::Time(millis) => Some(*millis),
            Self::Times(times, _) => given(times, partition),
            _ => None,
        };
        let mut by_time = BTreeMap::new();
        for (millis, partitions) in
            held.keys().filter_map(|partition| Some((time(partition)?, partition.clone()))).into_group_map()
        {
            by_time.extend(client.offsets(&partitions, Offset::Offset(millis))?);
        }
        let offset = |partition: &Partition, held: &Range<i64>| match self {
            _ if by_time.contains_key(partition) => Ok(by_time[partition]),
            Self::Earliest => Ok(held.start),
            Self::Times(..) if time(partition).is_none() => Ok(unnamed(held)),
            Self::Times(_, false) => {
                let error = Error::failed(format!(
                    "{} has no message since its time in `startingOffsetsByTimestamp`",
                    name(partition)
                ));
                Err(error.with_help("set startingOffsetsByTimestampStrategy => 'latest' to start at its end"))
            }
            Self::Latest | Self::Time(_) | Self::Times(..) => Ok(held.end),
            Self::Offsets(offsets) => Ok(match given(offsets, partition) {
                Some(-1) => held.end,
                Some(offset @ 0..) => offset,
                Some(_) => held.start,
                None => unnamed(held),
            }),
        };
        held.iter().map(|(partition, held)| Ok((partition.clone(), offset(partition, held)?))).collect()
    }
}
