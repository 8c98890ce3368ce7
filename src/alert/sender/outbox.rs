//! What to post to an Alertmanager now, given what is firing and what was before.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::alert::page::{Labels, Page};
use crate::units::{MINUTE_MS, Time};

/// Three repeats may be missed, or the daemon restarted, before Alertmanager lets an alert go.
const LEASE_MS: i64 = 4 * MINUTE_MS;
const REPEAT_RESOLVED_MS: i64 = 15 * MINUTE_MS;

/// An alert as `/api/v2/alerts` takes it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Posted {
    labels: Labels,
    annotations: Labels,
    starts_at: Time,
    ends_at: Time,
    #[serde(rename = "generatorURL")]
    generator_url: String,
}

/// Only what was seen firing is ever sent as resolved, so old logs tell Alertmanager nothing.
#[derive(Default)]
pub struct Outbox {
    /// Each page, and when it stopped firing.
    known: BTreeMap<Labels, (Page, Option<Time>)>,
}

impl Outbox {
    pub fn due(&mut self, firing: &[Page], now: Time) -> Vec<Posted> {
        for (_, resolved_at) in self.known.values_mut() {
            resolved_at.get_or_insert(now);
        }
        self.known.extend(firing.iter().map(|page| (page.labels.clone(), (page.clone(), None))));
        self.known.retain(|_, (_, resolved_at)| {
            resolved_at.is_none_or(|resolved_at| now - resolved_at < REPEAT_RESOLVED_MS)
        });
        let post = |(page, resolved_at): &(Page, Option<Time>)| {
            // A producer's clock may run ahead, and an alert that ends before it starts is refused.
            let ends_at = resolved_at.unwrap_or(now.max(page.starts_at) + LEASE_MS);
            Posted {
                labels: page.labels.clone(),
                annotations: page.annotations.clone(),
                starts_at: page.starts_at.min(ends_at),
                ends_at,
                generator_url: page.link.clone(),
            }
        };
        self.known.values().map(post).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minutes: i64) -> Time {
        Time(minutes * MINUTE_MS)
    }

    /// The start and end of what is due at `now`, with one alert that fired at `fired` or none.
    fn due(outbox: &mut Outbox, fired: Option<i64>, now: i64) -> Vec<(i64, i64)> {
        let page = |at| Page { starts_at: minute(at), ..Page::default() };
        let posted = outbox.due(fired.map(page).as_slice(), minute(now));
        let minutes = |alert: &Posted| (alert.starts_at.0 / MINUTE_MS, alert.ends_at.0 / MINUTE_MS);
        posted.iter().map(minutes).collect()
    }

    #[test]
    fn a_firing_alert_keeps_its_start_and_its_resolution_is_repeated_for_a_while() {
        let outbox = &mut Outbox::default();
        assert_eq!(due(outbox, None, 90), []);
        assert_eq!(due(outbox, Some(10), 100), [(10, 104)]);
        assert_eq!(due(outbox, Some(10), 101), [(10, 105)]);
        assert_eq!(due(outbox, None, 102), [(10, 102)]);
        assert_eq!(due(outbox, None, 116), [(10, 102)]);
        assert_eq!(due(outbox, None, 117), []);
    }

    #[test]
    fn firing_again_replaces_the_repeated_resolution() {
        let outbox = &mut Outbox::default();
        due(outbox, Some(10), 100);
        due(outbox, None, 101);
        assert_eq!(due(outbox, Some(102), 103), [(102, 107)]);
    }

    #[test]
    fn an_alert_from_a_fast_clock_never_ends_before_it_starts() {
        let outbox = &mut Outbox::default();
        assert_eq!(due(outbox, Some(109), 100), [(109, 113)]);
        assert_eq!(due(outbox, None, 101), [(101, 101)]);
    }
}
