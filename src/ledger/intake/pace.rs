//! When to commit, when to bill on to the horizon, and when input is history.

use std::time::{Duration, Instant};

use crate::ledger::{Horizon, SealedParcel, Source, Sweep};
use crate::model::engine::Block;
use crate::model::units::{MINUTE_MS, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The horizon is the latest `ts`, and a failed commit is final.
    Files,
    /// The horizon is the clock, and a failed commit is tried again.
    Live,
}

impl Pace {
    pub(super) fn horizon(self, is_behind: bool) -> Horizon {
        match self {
            Pace::Files => Horizon::LatestEvent,
            Pace::Live if is_behind => Horizon::CatchingUp,
            Pace::Live => Horizon::Clock,
        }
    }

    /// How long a parcel waits for others. Much of a commit's cost is per host, not per event.
    pub(super) fn linger(self, is_behind: bool) -> Duration {
        Duration::from_millis(if self == Pace::Files || is_behind { 1000 } else { 100 })
    }
}

/// Decides when every unsettled host is billed on to the horizon: each minute, and when input
/// pauses, but then no more often than a large fleet can afford.
pub(super) struct Sweeps {
    next_minute: Instant,
    last_event: Option<Instant>,
    not_before: Instant,
    started: Option<Instant>,
    is_shared: bool,
    /// When to look for the hosts that other instances should have swept by then.
    orphans_at: Option<Instant>,
}

impl Sweeps {
    const PAUSE: Duration = Duration::from_secs(1);
    const REST_PER_WORK: u32 = 50;

    pub fn new(is_shared: bool) -> Sweeps {
        let now = Instant::now();
        // Sources get a moment to say that they are behind.
        Sweeps {
            next_minute: now + Sweeps::PAUSE,
            last_event: None,
            not_before: now,
            started: None,
            is_shared,
            orphans_at: None,
        }
    }

    pub fn note_events(&mut self) {
        self.last_event = Some(Instant::now());
    }

    pub fn due_at(&self) -> Instant {
        self.orphans_at.map_or(self.full_at(), |at| at.min(self.full_at()))
    }

    pub fn due(&self, now: Instant) -> Option<Sweep> {
        let orphans = self.orphans_at.filter(|at| *at <= now).map(|_| Sweep::Orphans);
        if self.full_at() <= now { Some(Sweep::Full) } else { orphans }
    }

    fn full_at(&self) -> Instant {
        let after_pause = self.last_event.map(|last| self.not_before.max(last + Sweeps::PAUSE));
        after_pause.map_or(self.next_minute, |at| at.min(self.next_minute))
    }

    pub fn start(&mut self, sweep: Sweep) {
        let (now, clock) = (Instant::now(), Time::now());
        self.orphans_at = None;
        if sweep == Sweep::Orphans {
            return;
        }
        // At random, so that one instance adopts a host before the others look.
        let wait_ms = Sweep::GRACE_MS as u64 + fastrand::u64(100..1000);
        self.orphans_at = self.is_shared.then(|| now + Duration::from_millis(wait_ms));
        let to_next_minute = MINUTE_MS - (clock - clock.floor(MINUTE_MS));
        self.next_minute = now + Duration::from_millis(to_next_minute as u64 + 1);
        (self.last_event, self.started) = (None, Some(now));
    }

    pub fn finish(&mut self) {
        if let Some(started) = self.started.take() {
            let rest = started.elapsed().saturating_sub(Sweeps::PAUSE / 10) * Sweeps::REST_PER_WORK;
            self.not_before = Instant::now() + rest;
        }
    }
}

/// How many parcels to commit, given the latest time of each. A commit that stops just after a
/// block's end spares the next from reading and billing that block again. It takes at least half.
pub(super) fn through_a_blocks_end(latest: impl Iterator<Item = Option<Time>>) -> usize {
    let blocks: Vec<_> = latest.map(|ts| ts.map(Block::of)).collect();
    let mut later_half = (blocks.len().div_ceil(2)..blocks.len()).rev();
    later_half.find(|at| blocks[*at] > blocks[at - 1]).map_or(blocks.len(), |at| at + 1)
}

/// Tells a stream of posts, which are worth storing together, from a few.
#[derive(Default)]
pub(super) struct Posts {
    in_a_row: u32,
    last_answered: Option<Instant>,
}

impl Posts {
    const LEAST_IN_A_ROW: u32 = 4;

    pub fn go_on_with(&mut self, parcels: &[SealedParcel]) -> bool {
        if parcels.is_empty() {
            return false;
        }
        let are_posts = parcels.iter().all(|parcel| parcel.source == Source::Http);
        let is_soon = self.last_answered.is_some_and(|at| at.elapsed() < Pace::Live.linger(false));
        self.in_a_row = if are_posts && is_soon { self.in_a_row.saturating_add(1) } else { 0 };
        self.in_a_row >= Posts::LEAST_IN_A_ROW
    }

    pub fn note_answer(&mut self) {
        self.last_answered = Some(Instant::now());
    }
}

/// Tells a replay of history, whose alerts may be over by its end, from live input.
#[derive(Default)]
pub(super) struct Backfill {
    /// When a stretch of commits with only old events began, and when its latest was made.
    stretch: Option<(Instant, Instant)>,
}

impl Backfill {
    const OLD_MS: i64 = 10 * MINUTE_MS;
    const GAP: Duration = Duration::from_secs(2);
    /// A producer that is always late must not silence the alerts for good.
    const LONGEST: Duration = Duration::from_secs(15 * 60);

    pub fn note(&mut self, latest: Time, clock: Time) {
        if clock - latest > Backfill::OLD_MS {
            let going_on = self.stretch.filter(|(_, last)| last.elapsed() < Backfill::GAP);
            self.stretch =
                Some((going_on.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
        }
    }

    pub fn is_going_on(&self) -> bool {
        self.stretch.is_some_and(|(first, last)| {
            last.elapsed() < Backfill::GAP && first.elapsed() < Backfill::LONGEST
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_ends_with_the_last_parcel_that_begins_a_block() {
        let taken = |minutes: &[i64]| {
            through_a_blocks_end(minutes.iter().map(|minute| Some(Time(minute * MINUTE_MS))))
        };
        assert_eq!(taken(&[1, 5, 9, 11, 13, 15]), 4);
        assert_eq!(taken(&[1, 5, 9, 11, 21, 25]), 5);
        assert_eq!(taken(&[9, 11, 12, 13, 14, 15]), 6, "less than half is not worth a commit");
        assert_eq!(taken(&[35, 25, 15, 5]), 4);
        assert_eq!((taken(&[7]), taken(&[])), (1, 0));
    }
}
