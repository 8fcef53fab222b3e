//! Giving a place to the events that have [no position of their own](Kind::FLOATS).
//!
//! In type 1 such an event ties with its key's latest and wins, so any later event follows it. In type 2 it has to start a
//! version: at its own sequence if that is the latest, or else just after the latest. It gives way to an event that arrives
//! later with a lower sequence, as one of a transaction that was open during a snapshot does.

use crate::Kind;
use crate::sheet::{Moment, Sheet};
use crate::timeline::{Event, Timeline};

impl Timeline {
    /// Adds the new events of a key to its stored ones. They come in order of arrival.
    pub fn take_in_turn(&mut self, sheet: &Sheet, history: bool, new: impl Iterator<Item = Event>) {
        let later = |a: Option<Moment>, b: Moment| a.filter(|a| sheet.order(*a, b).is_ge()).or(Some(b));
        let floats = |event: &Event| event.kind.is(Kind::FLOATS);
        let mut latest = self.events.iter().map(|event| event.at).fold(None, later);
        let mut latest_fixed =
            self.events.iter().filter(|event| !floats(event)).map(|event| event.at).fold(None, later);
        for mut event in new {
            let own = event.at;
            let to_latest = latest.filter(|_| !sheet.is_null(own)).map(|latest| sheet.order(own, latest));
            if floats(&event) && history {
                let is_latest = to_latest.is_some_and(|order| order.is_gt());
                event.at = latest.filter(|_| !is_latest).map_or(own, |latest| sheet.just_after(latest));
            } else if floats(&event) {
                // The source has started to count again, so the old sequences say nothing about those to come.
                if to_latest.is_some_and(|order| order.is_lt()) {
                    self.events.iter_mut().for_each(|old| (old.at, old.home) = (sheet.never(), None));
                    latest = None;
                }
                event.at = latest.unwrap_or(sheet.never());
            } else if history && !event.kind.is(Kind::LOSES_TIES) {
                let is_news = !sheet.is_null(own) && latest_fixed.is_none_or(|fixed| sheet.order(own, fixed).is_gt());
                if is_news && to_latest.is_some_and(|order| order.is_lt()) {
                    let overtaken = self.events.iter_mut().filter(|old| sheet.order(old.at, own).is_gt());
                    overtaken.for_each(|old| (old.at, old.home) = (own, None));
                    latest = None;
                }
                latest_fixed = later(latest_fixed, own);
            }
            latest = later(latest, event.at);
            self.events.push(event);
        }
    }
}
