//! What was last posted for a host's block. A correction takes back the receipt, never a
//! recomputation, because prices and code change.

use serde::{Deserialize, Serialize};

use super::ids::{Block, JobId, RunId, StageId};
use super::postings::Postings;
use super::settings::TariffId;
use super::slot::SlotBill;
use super::sums::{AttemptCosts, HolderCosts, HostCosts, Sum};
use crate::units::{Money, Time};

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    host: HostCosts,
    runs: Vec<RunReceipt>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RunReceipt {
    run: RunId,
    minute_costs: [Money; Block::MINUTES],
    holders: HolderCosts,
    stages: Vec<(StageId, AttemptCosts)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockRow {
    /// The earliest start on the block's page, if it has a page.
    pub earliest_start: Option<Time>,
    pub tariff: Option<TariffId>,
    /// An encoded `Receipt`, or nothing.
    pub receipt: Vec<u8>,
}

/// A host's hour.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HourRow {
    /// By the clock. Retention counts from here.
    pub written: Time,
    pub blocks: [BlockRow; Block::PER_HOUR as usize],
}

/// The entry for `key` in a list that is kept in order.
fn entry<T, K: Ord>(list: &mut Vec<T>, key: K, key_of: fn(&T) -> K, new: impl Fn() -> T) -> &mut T {
    let place = list.binary_search_by_key(&key, key_of).unwrap_or_else(|place| {
        list.insert(place, new());
        place
    });
    &mut list[place]
}

impl Receipt {
    pub fn add(&mut self, minute: usize, bill: SlotBill) {
        self.host.post(&bill.host, 1);
        for share in bill.runs {
            let new = || RunReceipt {
                run: share.run,
                minute_costs: Default::default(),
                holders: HolderCosts::default(),
                stages: Vec::new(),
            };
            let run = entry(&mut self.runs, share.run, |known| known.run, new);
            run.minute_costs[minute] += share.cost;
            run.holders.post(&share.holders, 1);
            for (stage, costs) in &share.stages {
                let new = || (*stage, AttemptCosts::default());
                entry(&mut run.stages, *stage, |known| known.0, new).1.post(costs, 1);
            }
        }
    }

    pub fn post(&self, block: Block, sign: i8, postings: &mut Postings) {
        postings.totals.post(&self.host, sign);
        let idle = postings.jobs.entry((JobId::idle(), block)).or_default();
        idle.cost.post(&self.host.unclaimed_cost, sign);
        idle.reserved_cost.post(&self.host.idle_cost, sign);
        for receipt in &self.runs {
            let run = postings.runs.entry(receipt.run).or_default();
            let job = postings.jobs.entry((receipt.run.job, block)).or_default();
            run.holders.post(&receipt.holders, sign);
            job.cost.post(&receipt.minute_costs.into_iter().sum(), sign);
            job.minute_costs.post(&receipt.minute_costs, sign);
            job.estimated_cost.post(&receipt.holders.estimated_cost, sign);
            job.reserved_cost.post(&receipt.holders.reserved_cost, sign);
            job.held.post(&receipt.holders.held, sign);
            for (stage, costs) in &receipt.stages {
                run.attempts.post(costs, sign);
                job.wasted_cost.post(&costs.wasted_cost, sign);
                let change = postings.stages.entry((receipt.run, *stage)).or_default();
                change.sums.costs.post(costs, sign);
            }
        }
    }
}
