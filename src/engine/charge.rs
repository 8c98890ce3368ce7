//! A cost that is not a host's.

use serde::{Deserialize, Serialize};

use super::ids::{JobId, RunId};
use super::postings::{Postings, spread};
use super::run::Note;
use super::sums::Sum;
use crate::event::ChargeKind;
use crate::units::{Money, Time};

/// Of several with one id the least counts, which is the earliest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Charge {
    pub ts: Time,
    pub until: Time,
    pub kind: ChargeKind,
    pub amount: Money,
    pub job: JobId,
    pub run: Option<RunId>,
    pub id: String,
}

impl Charge {
    pub fn post(&self, sign: i8, postings: &mut Postings) {
        spread(self.ts..self.until, self.amount.0, |block, part| {
            let sums = postings.jobs.entry((self.job, block)).or_default();
            let column = match self.kind {
                ChargeKind::Volume => &mut sums.volume_charges,
                ChargeKind::Network => &mut sums.network_charges,
                _ => &mut sums.other_charges,
            };
            column.post(&Money(part), sign);
        });
        if let Some(run) = self.run {
            postings.runs.entry(run).or_default().charges.post(&self.amount, sign);
        }
    }

    pub fn note(&self) -> Option<(RunId, Note)> {
        let note = Note::Charge { id: self.id.clone(), kind: self.kind, amount: self.amount };
        self.run.map(|run| (run, note))
    }
}
