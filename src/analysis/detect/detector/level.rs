//! A job's level at the same point of the week before.

use std::ops::Range;

use super::{Sample, WEEK_MS, runs_per_week};
use crate::model::units::{DAY_MS, HOUR_MS, MINUTE_MS, Time};

/// A sample this near to a point of the week stands for it.
const REACH_MS: i64 = 12 * HOUR_MS;
pub const FIRST_LEVEL_AFTER_MS: i64 = WEEK_MS - REACH_MS;
const CLOCK_CHANGE_MS: i64 = 65 * MINUTE_MS;
/// The longest gap, and three weeks before it.
const WEEKS_BACK: i64 = 12;
/// Values within this ratio of each other count as the same level.
const ALIKE: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub value: f64,
    /// The position of an earlier sample that is typical of it.
    pub like: usize,
}

/// The samples from `start` on, which a level may be taken from.
pub struct History<'a> {
    pub samples: &'a [Sample],
    pub incident: &'a [bool],
    pub start: usize,
}

impl History<'_> {
    /// The median over this point of the last three weeks in which the job ran at it.
    pub fn level(&self, at: Time) -> Option<Level> {
        let week_old = self.until(at - FIRST_LEVEL_AFTER_MS);
        // Half a day off is another load to a job that runs all day long.
        let is_too_early = || at - WEEK_MS + self.period() / 2 < self.samples[self.start].at;
        if week_old == self.start || is_too_early() {
            return None;
        }
        let points = (1..=WEEKS_BACK).filter_map(|weeks| self.nearest(at - weeks * WEEK_MS));
        let same: Vec<usize> = points.take(3).collect();
        let mut levels: Vec<Level> = same.iter().map(|like| self.level_of(*like)).collect();
        if levels.len() < 2 {
            let around = self.until(at - WEEK_MS + self.period() * 3 / 2).min(week_old);
            levels.push(self.usual(around));
        }
        for (level, older) in levels.iter_mut().zip(&same).skip(1) {
            if !alike(level.value, self.samples[same[0]].value, ALIKE) {
                level.value *= self.drift(*older, same[0]);
            }
        }
        let value = upper_median(levels.iter().map(|level| level.value).collect());
        let off = |like: usize| (self.samples[like].value / value).ln().abs().max(ALIKE.ln());
        let like = levels.iter().map(|level| level.like).min_by(|a, b| off(*a).total_cmp(&off(*b)));
        like.map(|like| Level { value, like })
    }

    /// Stands in for a level while there is none, to learn the job's noise from: the last sample
    /// or, for a job that runs all day, yesterday's if that is closer in value.
    pub fn recent_like(&self, sample: Sample) -> Option<f64> {
        let last = self.samples[self.start..].last()?.value;
        let yesterday = self.nearest(sample.at - DAY_MS).map_or(last, |it| self.samples[it].value);
        let off = |value: f64| (value / sample.value).ln().abs();
        Some(if off(yesterday) < off(last) { yesterday } else { last })
    }

    /// Whether the job did the same last week. An incident counts once it has come twice.
    pub fn has_precedent(&self, sample: Sample, within: f64) -> bool {
        let same = |weeks: i64| {
            let around = self.around(sample.at - weeks * WEEK_MS);
            around.filter(|earlier| alike(self.samples[*earlier].value, sample.value, within))
        };
        same(1).any(|earlier| !self.incident[earlier] || same(2).next().is_some())
    }

    /// The samples at `point`, give or take a clock change or a moved schedule.
    fn around(&self, point: Time) -> Range<usize> {
        let Some(nearest) = self.closest(point) else { return 0..0 };
        let (period, off) = (self.period(), (self.samples[nearest].at - point).abs());
        let reach = if off > period / 8 { period } else { off }.max(CLOCK_CHANGE_MS);
        self.until(point - reach - 1)..self.until(point + reach)
    }

    /// The usual time between samples, up to a day.
    fn period(&self) -> i64 {
        (WEEK_MS / runs_per_week(self.samples, self.samples.len() - 1) as i64).min(DAY_MS)
    }

    /// The position after the last sample up to `at`.
    fn until(&self, at: Time) -> usize {
        self.start + self.samples[self.start..].partition_point(|sample| sample.at <= at)
    }

    fn nearest(&self, point: Time) -> Option<usize> {
        self.closest(point).filter(|position| !self.incident[*position])
    }

    /// As `nearest`, but it may be part of an incident.
    fn closest(&self, point: Time) -> Option<usize> {
        // Most of the weeks that a young job is asked about lie before its first sample.
        if point + REACH_MS < self.samples.get(self.start)?.at {
            return None;
        }
        let after = self.until(point);
        let off = |position: &usize| (self.samples[*position].at - point).abs();
        (after.saturating_sub(1).max(self.start)..(after + 1).min(self.samples.len()))
            .min_by_key(off)
            .filter(|position| off(position) <= REACH_MS)
    }

    fn level_of(&self, like: usize) -> Level {
        Level { value: self.samples[like].value, like }
    }

    /// The median of the three samples from `end` back, or of the first three if it has fewer.
    /// It stands in where the job keeps no weekly schedule, and checks a lone week of history.
    fn usual(&self, end: usize) -> Level {
        let newest = self.samples[end - 1].at + WEEK_MS / 2;
        let end = end.max((self.start + 3).min(self.until(newest)));
        let calm = (self.start..end).rev().filter(|position| !self.incident[*position]);
        let mut latest: Vec<Level> = calm.take(3).map(|like| self.level_of(like)).collect();
        latest.sort_by(|a, b| a.value.total_cmp(&b.value));
        latest.get(latest.len() / 2).copied().unwrap_or(self.level_of(end - 1))
    }

    /// How the whole job moved between the weeks around two samples, taken day against day.
    /// Without it, a job that got better would be held against its old level for weeks.
    fn drift(&self, from: usize, to: usize) -> f64 {
        let value = |around: usize, days: i64| {
            let position = self.nearest(self.samples[around].at + days * DAY_MS)?;
            Some(self.samples[position].value)
        };
        let ratios = (-3..=3).filter_map(|days| Some(value(to, days)? / value(from, days)?));
        let ratios: Vec<f64> = ratios.collect();
        if ratios.len() < 4 { 1.0 } else { upper_median(ratios) }
    }
}

fn alike(a: f64, b: f64, within: f64) -> bool {
    a.max(b) < a.min(b) * within
}

/// Of an even number, the higher: in doubt, stay quiet.
fn upper_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
