//! The additive figures. All are `i128`, because byte-milliseconds overflow `i64` within days.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ids::Block;
use super::sparse;
use crate::model::event::Counter;
use crate::model::units::Money;

/// Figures that can be posted and taken back.
pub trait Sum: Default + PartialEq {
    const FIGURES: usize;

    fn figures(&self, visit: &mut impl FnMut(i128));

    fn figures_mut(&mut self, visit: &mut impl FnMut(&mut i128));

    /// Adds `other` times `sign`, which is 1 or -1.
    fn post(&mut self, other: &Self, sign: i8);

    fn is_zero(&self) -> bool;
}

impl Sum for i128 {
    const FIGURES: usize = 1;

    #[inline]
    fn figures(&self, visit: &mut impl FnMut(i128)) {
        visit(*self);
    }

    #[inline]
    fn figures_mut(&mut self, visit: &mut impl FnMut(&mut i128)) {
        visit(self);
    }

    #[inline]
    fn post(&mut self, other: &i128, sign: i8) {
        *self += if sign < 0 { -other } else { *other };
    }

    #[inline]
    fn is_zero(&self) -> bool {
        *self == 0
    }
}

impl Sum for Money {
    const FIGURES: usize = 1;

    #[inline]
    fn figures(&self, visit: &mut impl FnMut(i128)) {
        visit(self.0);
    }

    #[inline]
    fn figures_mut(&mut self, visit: &mut impl FnMut(&mut i128)) {
        visit(&mut self.0);
    }

    #[inline]
    fn post(&mut self, other: &Money, sign: i8) {
        self.0.post(&other.0, sign);
    }

    #[inline]
    fn is_zero(&self) -> bool {
        self.0 == 0
    }
}

impl<T: Sum, const N: usize> Sum for [T; N]
where
    [T; N]: Default,
{
    const FIGURES: usize = N * T::FIGURES;

    #[inline]
    fn figures(&self, visit: &mut impl FnMut(i128)) {
        self.iter().for_each(|part| part.figures(visit));
    }

    #[inline]
    fn figures_mut(&mut self, visit: &mut impl FnMut(&mut i128)) {
        self.iter_mut().for_each(|part| part.figures_mut(visit));
    }

    fn post(&mut self, other: &Self, sign: i8) {
        self.iter_mut().zip(other).for_each(|(mine, theirs)| mine.post(theirs, sign));
    }

    #[inline]
    fn is_zero(&self) -> bool {
        self.iter().all(Sum::is_zero)
    }
}

macro_rules! sums {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$about])* pub $field: $kind,)*
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                sparse::serialize(self, out)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                sparse::deserialize(input)
            }
        }

        impl Sum for $name {
            const FIGURES: usize = 0 $(+ <$kind>::FIGURES)*;

            fn figures(&self, visit: &mut impl FnMut(i128)) {
                $(self.$field.figures(visit);)*
            }

            fn figures_mut(&mut self, visit: &mut impl FnMut(&mut i128)) {
                $(self.$field.figures_mut(visit);)*
            }

            fn post(&mut self, other: &Self, sign: i8) {
                $(self.$field.post(&other.$field, sign);)*
            }

            fn is_zero(&self) -> bool {
                $(Sum::is_zero(&self.$field))&&*
            }
        }
    };
}

/// CPU, RAM and GPU, in that order.
pub type PerResource<T> = [T; 3];

sums! {
    HostCosts {
        host_cost: Money,
        unclaimed_cost: Money,
        idle_cost: PerResource<Money>,
    }
}

sums! {
    /// What attempts cost. CPU time is in millionths of a core times milliseconds.
    AttemptCosts {
        cost: Money,
        wasted_cost: Money,
        lost_cost: Money,
        if_all_spot_cost: Money,
        spot_cpu_time: i128,
        on_demand_cpu_time: i128,
        /// The part of the CPU time that was on nested hosts, and so is paid for elsewhere.
        nested_cpu_time: i128,
        nested_wasted_cpu_time: i128,
    }
}

sums! {
    /// What a run's holders cost, beside what went to its attempts.
    HolderCosts {
        idle_worker_cost: Money,
        idle_worker_if_all_spot_cost: Money,
        estimated_cost: Money,
        spot_cost: Money,
        reserved_cost: PerResource<Money>,
        /// Millionths of a core, bytes and millionths of a GPU, times milliseconds.
        held: PerResource<i128>,
        held_worker_ms: i128,
    }
}

sums! {
    /// The byte, file and record counters, by their position in `Counter`.
    Volumes {
        values: [i128; Volumes::COUNT],
        /// How many spans reported each, which tells an unknown from a zero.
        reporters: [i128; Volumes::COUNT],
    }
}

impl Volumes {
    pub const COUNT: usize = 8;
    pub const MASK: u16 = (1 << Volumes::COUNT) - 1;

    pub fn get(&self, counter: Counter) -> Option<i128> {
        (self.reporters[counter as usize] > 0).then(|| self.values[counter as usize])
    }
}

sums! {
    RunSums {
        attempts: AttemptCosts,
        holders: HolderCosts,
        task_volumes: Volumes,
        worker_volumes: Volumes,
        wasted_input_bytes: i128,
        running_spans: i128,
        lost_spans: i128,
        /// The charges that name the run.
        charges: Money,
        /// Microseconds that its tasks, and its workers, reported to have used.
        used_cpu: [i128; 2],
    }
}

impl AttemptCosts {
    pub fn cpu_time(&self) -> i128 {
        self.spot_cpu_time + self.on_demand_cpu_time
    }
}

impl RunSums {
    /// As if all of its counters had risen on one day.
    pub fn rises(&self) -> DaySums {
        DaySums {
            task_volumes: self.task_volumes.values,
            worker_volumes: self.worker_volumes.values,
            wasted_input_bytes: self.wasted_input_bytes,
        }
    }

    /// None if it was never reported.
    pub fn used_cpu_micros(&self) -> Option<i128> {
        self.used_cpu.into_iter().max().filter(|used| *used > 0)
    }

    /// The CPU time of the pods in which its attempts on nested hosts ran.
    pub fn held_by_pods(&self) -> i128 {
        let on_real_hosts = self.attempts.cpu_time() - self.attempts.nested_cpu_time;
        (self.holders.held[0] - on_real_hosts).max(self.attempts.nested_cpu_time)
    }
}

sums! {
    StageSums {
        costs: AttemptCosts,
        volumes: Volumes,
        wasted_input_bytes: i128,
        attempts: i128,
        wasted_attempts: i128,
    }
}

sums! {
    /// The rises of a run's counters that were reported on one day.
    DaySums {
        task_volumes: [i128; Volumes::COUNT],
        worker_volumes: [i128; Volumes::COUNT],
        wasted_input_bytes: i128,
    }
}

sums! {
    /// One job in one bucket of time. On `JobId::idle()`, `reserved_cost` is the hosts' idle cost
    /// and `cost` is their unclaimed cost.
    JobSums {
        cost: Money,
        wasted_cost: Money,
        estimated_cost: Money,
        reserved_cost: PerResource<Money>,
        /// Millionths of a core, bytes and millionths of a GPU, times milliseconds.
        held: PerResource<i128>,
        /// CPU in microseconds, and memory in bytes times milliseconds.
        used_by_workers: [i128; 2],
        used_by_tasks: [i128; 2],
        volume_charges: Money,
        network_charges: Money,
        other_charges: Money,
        /// `cost` by minute, in ten-minute buckets only.
        minute_costs: [Money; Block::MINUTES],
    }
}
