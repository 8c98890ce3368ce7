//! Gives an end to each span that has no stop, and marks the time in which spans changed.

use anyhow::Result;

use super::Visit;
use super::desk::State;
use crate::engine::codec::from_row;
use crate::engine::ids::{Fingerprint, RunId};
use crate::engine::run::Fate;
use crate::engine::sender::{Cut, Outcome, Span};
use crate::engine::shelf::Shelved;
use crate::engine::slot::Group;
use crate::engine::{Map, Set};
use crate::units::Time;

fn cut(
    start: Time,
    fate: Fate,
    down: Option<Time>,
    worker_end: Option<Time>,
    silence_ms: i64,
) -> Cut {
    let (run_end, deadline, otherwise) = match fate {
        Fate::Live => (None, None, (start, Outcome::Running)),
        Fate::Ended { at, wasted } => {
            let end = (at, if wasted { Outcome::Aborted } else { Outcome::Lost });
            (Some(end), None, end)
        }
        Fate::Silent { last_heard } => {
            (None, Some(last_heard + silence_ms), (last_heard, Outcome::Lost))
        }
    };
    let down = down.filter(|down| deadline.is_none_or(|deadline| *down <= deadline));
    let ends =
        [down.map(|at| (at, Outcome::Aborted)), run_end, worker_end.map(|at| (at, Outcome::Lost))];
    let (end, outcome) = ends.into_iter().flatten().min().unwrap_or(otherwise);
    Cut { fate, end: end.max(start), outcome }
}

impl Visit<'_> {
    pub(super) fn resolve(&mut self) -> Result<()> {
        let (fates, downs_changed) = (self.context.fates, self.downs_changed);
        let lifted = self.desk.held.iter().filter(|held| held.state != State::Filed);
        let workers_changed: Set<RunId> =
            lifted.filter(|held| held.sender.is_worker()).map(|held| held.sender.run).collect();
        let is_stale = |run: RunId, applied: Fate| {
            downs_changed
                || workers_changed.contains(&run)
                || fates.get(&run).is_some_and(|fate| *fate != applied)
        };
        self.desk.open_loose(|page| {
            page.has_running || page.waiting.iter().any(|(run, applied)| is_stale(*run, *applied))
        })?;

        // Workers come first, since their tasks' ends depend on theirs.
        let stale = self.desk.held.iter().enumerate().filter(|(_, held)| {
            let sender = &held.sender;
            let is_open = sender.stop.is_none() && sender.start.is_some();
            is_open
                && match (held.state, sender.cut) {
                    (State::Gone, _) => false,
                    (State::Filed, Some(cut)) => is_stale(sender.run, cut.fate),
                    _ => true,
                }
        });
        let mut stale: Vec<_> = stale.map(|(place, held)| (held.sender.attempt, place)).collect();
        stale.sort_unstable();
        let mut worker_ends = Map::default();
        for (_, place) in stale {
            let sender = &self.desk.held[place].sender;
            let (Some(start), applied) = (sender.start.clone(), sender.cut) else { continue };
            let fate = fates.get(&sender.run).copied().or(applied.map(|cut| cut.fate));
            let worker_end = match start.worker {
                Some(worker) if !worker_ends.contains_key(&worker) => {
                    *worker_ends.entry(worker).or_insert(self.worker_end(worker)?)
                }
                worker => worker.and_then(|worker| worker_ends[&worker]),
            };
            let down = self.desk.host.timeline.first_down_after(start.ts);
            let silence_ms = self.context.max_silence_ms;
            let cut = Some(cut(start.ts, fate.unwrap_or_default(), down, worker_end, silence_ms));
            if cut != applied {
                self.lift(place);
                self.desk.held[place].sender.cut = cut;
            }
        }
        Ok(())
    }

    fn worker_end(&mut self, worker: Fingerprint) -> Result<Option<Time>> {
        if let Some(place) = self.desk.find_loose(worker)? {
            return Ok(self.desk.held[place].sender.end_for_its_tasks());
        }
        let row = self.context.shelf.get(self.desk.host.id, Shelved::WorkerEnd(worker))?;
        Ok(row.map(|row| from_row(&row)).transpose()?)
    }

    /// Bills running spans on to `reach`, and marks wherever a span is not as it was billed.
    pub(super) fn mark_moved_spans(&mut self, reach: Option<Time>) {
        let head = &self.desk.host.head;
        let held = self.desk.held.iter().filter(|held| held.state != State::Gone);
        let running = held.filter(|held| held.sender.is_running()).map(|held| held.sender.run);
        let mut runs: Vec<RunId> = running.collect();
        runs.sort_unstable();
        runs.dedup();
        let billed_to = |run| head.billed_to(run).max(reach).unwrap_or(head.settled_through);
        let marks: Vec<(RunId, Time)> = runs.into_iter().map(|run| (run, billed_to(run))).collect();

        for place in 0..self.desk.held.len() {
            let (held, head) = (&self.desk.held[place], &self.desk.host.head);
            let before = match held.state {
                State::Lifted | State::Gone => held.billed.as_deref().copied(),
                _ if held.sender.is_running() => held.sender.span(|run| head.billed_to(run)),
                _ => continue,
            };
            let mark =
                |run| marks.binary_search_by_key(&run, |(run, _)| *run).ok().map(|i| marks[i].1);
            let after = held.sender.span(mark).filter(|_| held.state != State::Gone);
            self.mark_difference(before, after);
        }
        self.desk.host.head.billed_to = marks;
        self.flush_dirty();
    }

    fn mark_difference(&mut self, before: Option<Span>, after: Option<Span>) {
        let all_but_the_end = |span: &Span| (span.start, span.size, Group::of(span));
        self.stage_changed |=
            before.is_some_and(|old| after.is_none_or(|new| new.stage != old.stage));
        match (before, after) {
            (Some(old), Some(new)) if all_but_the_end(&old) == all_but_the_end(&new) => {
                self.mark_dirty(old.end.min(new.end)..old.end.max(new.end));
            }
            _ => before
                .into_iter()
                .chain(after)
                .for_each(|span| self.mark_dirty(span.start..span.end)),
        }
    }
}
