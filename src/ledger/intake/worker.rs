//! The commit thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::pace::{Pace, Posts, Sweeps, through_a_blocks_end};
use super::{Call, Outcome, Reply, SendError, Shared, Source, stats};
use crate::ledger::{Horizon, SealedParcel, Sweep, Writer};
use crate::model::units::Time;

const RETRY_AFTER: Duration = Duration::from_millis(500);
const FIRST_RETENTION_AFTER: Duration = Duration::from_secs(5);
const RETENTION_EVERY: Duration = Duration::from_secs(6 * 3600);

type Commit = fn(&mut Writer, &mut [SealedParcel], Horizon, Time) -> Result<()>;

pub struct Worker {
    shared: Arc<Shared>,
    writer: Writer,
    pace: Pace,
    sweeps: Sweeps,
    posts: Posts,
    next_retention: Instant,
    /// Taken from the queue and not yet committed, each with its reply.
    parcels: Vec<SealedParcel>,
    replies: Vec<Reply>,
    /// What became of the parcels of each commit, kept back until that is durable.
    outcomes: VecDeque<Vec<(Source, Outcome, Reply)>>,
}

struct Turn {
    horizon: Horizon,
    calls: Vec<Call>,
    sweep: Option<Sweep>,
    is_last: bool,
    /// Files are being read faster than they are stored, and nobody waits for an answer.
    more_is_coming: bool,
}

impl Worker {
    pub fn new(shared: Arc<Shared>, writer: Writer, pace: Pace) -> Worker {
        let (posts, parcels, replies, outcomes) = Default::default();
        let next_retention = Instant::now() + FIRST_RETENTION_AFTER;
        let sweeps = Sweeps::new(writer.is_shared());
        Worker { shared, writer, pace, sweeps, posts, next_retention, parcels, replies, outcomes }
    }

    pub fn run(mut self) -> Result<()> {
        loop {
            let turn = self.wait();
            let is_last = turn.is_last;
            match self.take_turn(turn) {
                Ok(()) if is_last => return Ok(()),
                Ok(()) => {}
                Err(error) => {
                    let is_final = is_last || self.pace == Pace::Files;
                    self.fail(format!("{error:#}"), is_final);
                    if is_final {
                        return Err(error);
                    }
                    std::thread::sleep(RETRY_AFTER);
                }
            }
        }
    }

    /// Waits until there is something to do, and takes what is queued if that is due.
    fn wait(&mut self) -> Turn {
        let mut state = self.shared.state.lock();
        if self.writer.held_commits() > 0 || self.writer.has_journaled() {
            state.waiting_since.get_or_insert_with(Instant::now);
        }
        loop {
            let (now, is_behind) = (Instant::now(), !state.behind.is_empty());
            let commit_at = state.waiting_since.map(|since| since + self.pace.linger(is_behind));
            let is_full = state.weight_bytes >= self.shared.capacity_bytes;
            let is_due =
                state.hurry || state.closing || is_full || commit_at.is_some_and(|at| at <= now);
            let sweeps = self.pace == Pace::Live && !is_behind;
            let sweep_at = sweeps.then(|| self.sweeps.due_at());
            let sweep = self.sweeps.due(now).filter(|_| sweeps);
            // Files' queued wait for the next commit, since later events often make them needless.
            let has_queued_work = self.writer.has_queued_work()
                && (self.pace == Pace::Live || !state.awaiting_queued_work.is_empty());
            if is_due || sweep.is_some() || has_queued_work || state.fault.is_some() {
                let mut calls = Vec::new();
                let more_is_coming =
                    self.pace == Pace::Files && is_full && !(state.hurry || state.closing);
                // Parcels that failed go first, and alone, so that memory stays bounded.
                if is_due && self.parcels.is_empty() {
                    let count = match more_is_coming {
                        true => through_a_blocks_end(
                            state.parcels.iter().map(|(parcel, _)| parcel.batch.latest),
                        ),
                        false => state.parcels.len(),
                    };
                    (self.parcels, self.replies) = state.take(count);
                    calls = std::mem::take(&mut state.calls);
                    self.shared.has_room.notify_all();
                }
                let is_last = state.closing && (state.parcels.is_empty() || state.fault.is_some());
                return Turn {
                    horizon: self.pace.horizon(is_behind),
                    calls,
                    sweep,
                    is_last,
                    more_is_coming,
                };
            }
            match commit_at.into_iter().chain(sweep_at).min() {
                Some(at) => drop(self.shared.has_work.wait_until(&mut state, at)),
                None => self.shared.has_work.wait(&mut state),
            }
        }
    }

    fn take_turn(&mut self, turn: Turn) -> Result<()> {
        if let Some(sweep) = turn.sweep {
            self.writer.sweep(sweep, Time::now())?;
            self.sweeps.start(sweep);
        }
        if self.pace == Pace::Live && self.next_retention <= Instant::now() {
            self.next_retention = Instant::now() + RETENTION_EVERY;
            self.writer.start_retention();
        }
        let had_events = !self.parcels.is_empty();
        // Held first, these are billed while the commits before them are still being stored.
        if had_events && !turn.more_is_coming && self.writer.held_commits() > 0 {
            self.commit(turn.horizon, Writer::commit_or_hold)?;
        }
        let is_stream = self.posts.go_on_with(&self.parcels);
        let commit: Commit = match turn.more_is_coming {
            true => Writer::commit_or_hold,
            false if is_stream && !turn.is_last => Writer::commit_or_journal,
            false => Writer::commit,
        };
        self.commit(turn.horizon, commit)?;
        // Retention only moves in commits without events, which a busy daemon would never make.
        if had_events && self.writer.is_applying_retention() {
            self.commit(turn.horizon, Writer::commit)?;
        }
        turn.calls.into_iter().for_each(|call| call(&mut self.writer, turn.horizon));
        if turn.is_last && self.pace == Pace::Files {
            self.writer.advance_all()?;
            self.writer.start_retention();
            self.writer.finish_queued_work(turn.horizon, Time::now())?;
        }
        if !self.writer.has_queued_work() && self.writer.held_commits() == 0 {
            self.sweeps.finish();
            let awaiting = std::mem::take(&mut self.shared.state.lock().awaiting_queued_work);
            awaiting.into_iter().for_each(|done| _ = done.send(()));
        }
        Ok(())
    }

    fn commit(&mut self, horizon: Horizon, commit: Commit) -> Result<()> {
        let (started, clock) = (Instant::now(), Time::now());
        let latest = self.parcels.iter().filter_map(|parcel| parcel.batch.latest).max();
        // Noted before readers can see the events, and again since the commit may be slow.
        let note_backfill =
            |shared: &Shared| latest.map(|ts| shared.state.lock().backfill.note(ts, clock));
        note_backfill(&self.shared);
        commit(&mut self.writer, &mut self.parcels, horizon, clock)?;
        note_backfill(&self.shared);
        self.shared.state.lock().billing_is_behind = self.writer.billing_is_behind();
        if latest.is_some() {
            self.sweeps.note_events();
            self.posts.note_answer();
        }
        stats::COMMIT_SECONDS.observe(started.elapsed().as_secs_f64());
        stats::CACHE_BYTES.set(self.writer.cache_bytes() as i64);
        if self.shared.state.lock().fault.take().is_some() {
            tracing::info!("the ledger can be written again");
        }
        let mut outcomes = Vec::new();
        for (parcel, reply) in self.parcels.drain(..).zip(self.replies.drain(..)) {
            let outcome = Outcome {
                accepted: parcel.batch.events as u64 + parcel.repeats,
                rejected: parcel.refusals.count,
                refused: parcel.refusals.kept,
            };
            outcomes.push((parcel.source, outcome, reply));
        }
        self.outcomes.push_back(outcomes);
        // One turn may make several commits, which only delays the answers.
        let durable = self.outcomes.len().saturating_sub(self.writer.held_commits());
        for (source, outcome, reply) in self.outcomes.drain(..durable).flatten() {
            stats::count(source, &outcome);
            _ = reply.send(Ok(outcome));
        }
        Ok(())
    }

    /// Those who posted over HTTP are told, and can try again. Other parcels are kept.
    fn fail(&mut self, cause: String, is_final: bool) {
        stats::COMMIT_FAILURES.inc();
        let mut state = self.shared.state.lock();
        if state.fault.replace(cause.clone()).as_ref() != Some(&cause) && !is_final {
            tracing::error!("cannot write to the ledger, and will keep trying: {cause}");
        }
        state.closing |= is_final;
        state.calls.clear();
        for (_, _, reply) in self.outcomes.drain(..).flatten() {
            _ = reply.send(Err(SendError::Unavailable(cause.clone())));
        }
        state.awaiting_queued_work.clear();
        let keep = |(parcel, reply): (SealedParcel, Reply)| {
            if !is_final && parcel.source != Source::Http {
                return Some((parcel, reply));
            }
            _ = reply.send(Err(SendError::Unavailable(cause.clone())));
            None
        };
        (self.parcels, self.replies) = self
            .parcels
            .drain(..)
            .zip(self.replies.drain(..))
            .filter_map(keep)
            .collect::<Vec<_>>()
            .into_iter()
            .unzip();
        state.parcels = state.parcels.drain(..).filter_map(keep).collect();
        state.weight_bytes = state.parcels.iter().map(|(parcel, _)| parcel.weight_bytes()).sum();
        self.shared.has_room.notify_all();
    }
}
