//! The English names of time zones, such as `CEST`, as Java reads and writes them.

use std::collections::HashMap;
use std::sync::LazyLock;

use chrono::TimeZone;
use chrono_tz::{OffsetComponents, TZ_VARIANTS, Tz};

use super::zone::in_rules;
use super::{Zone, offsets};

/// Written by `e2e/spark/ZoneNames.java`. A line has the short and the long name for winter and for summer, each with the
/// zone that it is read as, and then the zones that have these names.
const TABLE: &str = include_str!("zone_names.tsv");
const LONGEST: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// `Europe/Paris`, which the other styles read too.
    Id,
    Short,
    Long,
}

#[derive(Default)]
struct Names {
    written: HashMap<Tz, Vec<&'static str>>,
    /// For each style, by the name in lower case.
    read: [HashMap<String, Zone>; 3],
}

static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let mut all = Names::default();
    let ids = TZ_VARIANTS.iter().filter(|zone| !["EST", "MST", "HST"].contains(&zone.name()));
    let ids: HashMap<_, _> = ids.map(|zone| (zone.name().to_ascii_lowercase(), Zone::Named(*zone))).collect();
    all.read = [ids.clone(), ids.clone(), ids];
    for (names, zones) in TABLE.lines().filter_map(|line| line.rsplit_once('\t')) {
        let names: Vec<_> = names.split('\t').filter_map(|name| name.split_once('=')).collect();
        for (place, (name, zone)) in names.iter().enumerate() {
            all.read[1 + place / 2].extend(Zone::find(zone).map(|zone| (name.to_ascii_lowercase(), zone)));
        }
        let zones = zones.split(' ').filter_map(|zone| zone.parse::<Tz>().ok());
        all.written.extend(zones.map(|zone| (zone, names.iter().map(|(name, _)| *name).collect())));
    }
    all
});

pub(super) fn of(zone: Tz, style: Style, is_summer: bool) -> Option<&'static str> {
    NAMES.written.get(&zone)?.get(2 * usize::from(style == Style::Long) + usize::from(is_summer)).copied()
}

/// Takes the longest name that the text starts with.
pub(super) fn read(text: &mut &str, style: Style) -> Option<Zone> {
    let start = text[..text.floor_char_boundary(LONGEST)].to_ascii_lowercase();
    let named = |length| Some((length, *NAMES.read[style as usize].get(start.get(..length)?)?));
    let (length, zone) = (1..=start.len()).rev().find_map(named)?;
    *text = &text[length..];
    Some(zone)
}

impl Zone {
    /// Such as `CEST` or `Central European Summer Time`.
    pub(super) fn name_at(self, instant: i64, style: Style) -> String {
        let zone = match self {
            Self::UTC => Tz::UTC,
            Self::Named(zone) => zone,
            Self::Fixed(_) => return self.name(),
        };
        let is_summer = zone.offset_from_utc_datetime(&in_rules(instant)).dst_offset().num_seconds() > 0;
        of(zone, style, is_summer).map_or_else(|| offsets::write('O', 4, self.offset(instant)), str::to_owned)
    }
}
