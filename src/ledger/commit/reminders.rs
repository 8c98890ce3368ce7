//! Puts off bringing a run's fate to other instances' hosts, while all are reading a backlog.
//!
//! One of them reads a run's end long before the others read its tasks' stops. Ending those tasks
//! then would be work to take back, and would spoil the others' drafts and caches.

use anyhow::Result;

use super::Horizon;
use super::transaction::Commit;
use crate::ledger::keys::key;
use crate::ledger::store::{Scan, Table};
use crate::model::engine::{RunId, Set};
use crate::model::units::{HOUR_MS, Time};

/// By the horizon, so that a backlog without end still gets its fates.
const PUT_OFF_MS: i64 = HOUR_MS;
const REMINDERS_PER_COMMIT: usize = 2000;

pub fn first_reminder() -> Scan {
    Scan::all().first(1)
}

#[derive(Default)]
pub struct Reminders {
    pub may_put_off: bool,
    /// The runs whose hosts this commit must visit.
    pub due: Set<RunId>,
    pub more_are_due: bool,
    /// Whether the ledger may have some after this commit.
    pub are_left: bool,
}

impl Commit<'_> {
    pub(super) fn open_reminded_runs(&mut self, horizon: Horizon) -> Result<()> {
        let may_put_off = horizon == Horizon::CatchingUp && self.ledger.is_shared();
        let due_by = if may_put_off { self.meta.horizon } else { Time(i64::MAX) };
        let mut first =
            self.read.scan_rows::<(Time, RunId), ()>(Table::Reminders, &first_reminder())?;
        if first.first().is_some_and(|((at, _), ())| *at <= due_by) {
            first =
                self.read.scan_rows(Table::Reminders, &Scan::all().first(REMINDERS_PER_COMMIT))?;
        }
        let due = &first[..first.partition_point(|((at, _), ())| *at <= due_by)];
        self.open_runs(due.iter().map(|((_, run), ())| *run))?;
        due.iter().for_each(|(place, ())| self.changes.delete(Table::Reminders, key![*place]));
        self.reminders = Reminders {
            may_put_off,
            due: due.iter().map(|((_, run), ())| *run).collect(),
            more_are_due: due.len() == REMINDERS_PER_COMMIT,
            are_left: due.len() < first.len(),
        };
        Ok(())
    }

    /// False if the run's hosts must be visited now.
    pub(super) fn put_off(&mut self, run: RunId) -> bool {
        let may = self.reminders.may_put_off && !self.reminders.due.contains(&run);
        if may {
            let key = key![self.meta.horizon + PUT_OFF_MS, run];
            self.changes.put(Table::Reminders, key, Vec::new());
            self.reminders.are_left = true;
        }
        may
    }
}
