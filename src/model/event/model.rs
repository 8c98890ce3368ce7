//! The flat form of an event, which serialises to the clean JSON form.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};

use crate::model::units::Time;

pub const DEFAULT_NAMESPACE: &str = "default";
pub const NO_STAGE: &str = "(no stage)";

pub type Name<'a> = Option<Cow<'a, str>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// What the host is and costs from `ts` on.
    HostInfo,
    /// The host is paid for from `ts`. Repeat it hourly as a sign of life.
    HostUp,
    /// The host is no longer paid for.
    HostDown,
    /// Optional: names the run's code, and marks a run that is no sample.
    RunStart,
    /// Optional: how the run ended, and its totals.
    RunEnd,
    /// A process holds capacity from now on, busy or not.
    WorkerStart,
    /// It holds it no longer.
    WorkerStop,
    /// An attempt begins, inside `worker` or else holding capacity itself.
    TaskStart,
    /// An attempt ends.
    TaskStop,
    /// Totals so far: of the task, else of the worker, else of the run.
    Counters,
    /// The run's outputs are gone.
    OutputsDeleted,
    /// A cost that is not a host's.
    Charge,
    /// This time was observed, even if nothing ran.
    #[default]
    Heartbeat,
    /// One read of a table or path.
    DatasetRead,
    /// Why the run's figures are doubtful.
    Caveat,
    /// What an attempt of `stage`, or else a worker, asked for and used at most.
    Peak,
    /// Why an attempt did not succeed. Its `task_stop` says that it did not.
    Failure,
    /// What the system named in `id` says that the run costs. It changes no figure.
    Estimate,
    /// Another source may report this run too. Only one of their accounts is kept.
    SameRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Succeeded,
    Failed,
    Aborted,
}

impl Status {
    pub const ALL: [Status; 3] = [Status::Succeeded, Status::Failed, Status::Aborted];
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Capacity {
    #[default]
    OnDemand,
    Spot,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ChargeKind {
    Volume,
    LoadBalancer,
    Network,
    Shared,
    External,
}

/// The ledger stores these by position: add only at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    InputBytes,
    ShuffleBytes,
    SpillBytes,
    UsefulBytes,
    OutputBytes,
    OutputFiles,
    OutputRecords,
    PublishedBytes,
    /// `cpu_used_seconds`, in microseconds.
    CpuUsedMicros,
    MemoryUsedBytes,
}

impl Counter {
    pub const ALL: [Counter; 10] = [
        Counter::InputBytes,
        Counter::ShuffleBytes,
        Counter::SpillBytes,
        Counter::UsefulBytes,
        Counter::OutputBytes,
        Counter::OutputFiles,
        Counter::OutputRecords,
        Counter::PublishedBytes,
        Counter::CpuUsedMicros,
        Counter::MemoryUsedBytes,
    ];

    /// Its field in an event.
    pub fn field(self) -> &'static str {
        match self {
            Counter::InputBytes => "input_bytes",
            Counter::ShuffleBytes => "shuffle_bytes",
            Counter::SpillBytes => "spill_bytes",
            Counter::UsefulBytes => "useful_bytes",
            Counter::OutputBytes => "output_bytes",
            Counter::OutputFiles => "output_files",
            Counter::OutputRecords => "output_records",
            Counter::PublishedBytes => "published_bytes",
            Counter::CpuUsedMicros => "cpu_used_seconds",
            Counter::MemoryUsedBytes => "memory_used_bytes",
        }
    }
}

/// The counters that a report gave. One that it left out is unknown, not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Counters {
    given: u16,
    values: [u64; Counter::ALL.len()],
}

impl Counters {
    pub fn get(&self, counter: Counter) -> Option<u64> {
        (self.given & 1 << counter as u16 != 0).then(|| self.values[counter as usize])
    }

    pub fn set(&mut self, counter: Counter, value: u64) {
        self.given |= 1 << counter as u16;
        self.values[counter as usize] = value;
    }

    pub fn with(mut self, counter: Counter, value: u64) -> Counters {
        self.set(counter, value);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.given == 0
    }

    /// A bit for each counter that was given, by its position.
    pub fn given(&self) -> u16 {
        self.given
    }

    pub fn iter(&self) -> impl Iterator<Item = (Counter, u64)> + '_ {
        Counter::in_mask(self.given).map(|counter| (counter, self.values[counter as usize]))
    }

    /// Zero if none was given.
    pub fn largest(&self) -> u64 {
        self.values.into_iter().fold(0, u64::max)
    }

    /// Keeps the larger value of each counter.
    pub fn raise_to(&mut self, other: &Counters) {
        self.given |= other.given;
        for (mine, theirs) in self.values.iter_mut().zip(other.values) {
            *mine = theirs.max(*mine);
        }
    }
}

impl Counter {
    /// The counters whose bits are set in `mask`, in order.
    pub fn in_mask(mut mask: u16) -> impl Iterator<Item = Counter> {
        std::iter::from_fn(move || {
            let counter = Counter::ALL.get(mask.trailing_zeros() as usize)?;
            mask &= mask - 1;
            Some(*counter)
        })
    }
}

/// Any event. Which fields count depends on `kind`; docs/events.md lists them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event<'a> {
    pub kind: Kind,
    pub ts: Time,
    pub namespace: Name<'a>,
    pub job: Name<'a>,
    pub run: Name<'a>,
    pub host: Name<'a>,
    pub worker: Name<'a>,
    pub task: Name<'a>,
    pub stage: Name<'a>,
    pub attempt: Option<u32>,
    pub status: Option<Status>,
    pub submitted_at: Option<Time>,
    pub cpus: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub gpus: Option<f64>,
    pub counters: Counters,
    /// Boxed, because tasks and workers, which are nearly all events, have none of it.
    pub rare: Option<Box<RareFields<'a>>>,
}

/// The fields of events about hosts, whole runs and charges.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RareFields<'a> {
    pub instance_type: Name<'a>,
    pub region: Name<'a>,
    pub capacity: Option<Capacity>,
    pub hourly_rate: Option<f64>,
    pub spot_hourly_rate: Option<f64>,
    pub pro_rata: Option<bool>,
    /// The host is a pod that is already billed on its node, so nothing is billed or held here.
    pub nested: Option<bool>,
    pub version: Name<'a>,
    pub engine: Name<'a>,
    pub resumed: Option<bool>,
    pub backfill: Option<bool>,
    pub continuous: Option<bool>,
    pub counters_doubtful: Option<bool>,
    pub id: Name<'a>,
    /// A charge's `kind`.
    pub charge_kind: Option<ChargeKind>,
    pub amount: Option<f64>,
    pub until: Option<Time>,
    pub dataset: Name<'a>,
    pub text: Name<'a>,
    pub scan: Scan,
    pub resource_id: Name<'a>,
    pub labels: Option<BTreeMap<String, String>>,
    pub peak_cpus: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub reason: Name<'a>,
    pub seconds: Option<f64>,
    pub known_as: Name<'a>,
    pub within: Name<'a>,
    pub rank: Option<u32>,
    pub former_job: Name<'a>,
}

/// How a dataset was read. The ledger stores the fields by position, and of two accounts of one
/// read the greater counts, so `rows` comes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scan {
    pub rows: Option<u64>,
    pub kept_rows: Option<u64>,
    pub files: Option<u64>,
    pub file_bytes: Option<u64>,
    pub partitions: Option<u64>,
    pub paths: Option<u64>,
    pub row_bytes: Option<u64>,
    pub format: Option<String>,
    pub columns: Option<Vec<String>>,
    pub partition_filter: Option<String>,
    pub filter: Option<String>,
    pub site: Option<String>,
}

static NO_RARE_FIELDS: LazyLock<RareFields<'static>> = LazyLock::new(RareFields::default);

impl<'a> Event<'a> {
    pub fn new(kind: Kind, ts: Time) -> Event<'a> {
        Event { kind, ts, ..Event::default() }
    }

    pub fn rare(&self) -> &RareFields<'a> {
        self.rare.as_deref().unwrap_or_else(|| &NO_RARE_FIELDS)
    }

    pub fn rare_mut(&mut self) -> &mut RareFields<'a> {
        self.rare.get_or_insert_default()
    }

    #[cfg(test)]
    pub fn into_owned(self) -> Event<'static> {
        let own = |name: Name<'a>| name.map(|name| Cow::Owned(name.into_owned()));
        let rare = self.rare.map(|rare| RareFields {
            instance_type: own(rare.instance_type),
            region: own(rare.region),
            version: own(rare.version),
            engine: own(rare.engine),
            id: own(rare.id),
            dataset: own(rare.dataset),
            text: own(rare.text),
            resource_id: own(rare.resource_id),
            reason: own(rare.reason),
            scan: rare.scan,
            labels: rare.labels,
            peak_cpus: rare.peak_cpus,
            peak_memory_bytes: rare.peak_memory_bytes,
            seconds: rare.seconds,
            known_as: own(rare.known_as),
            within: own(rare.within),
            rank: rare.rank,
            former_job: own(rare.former_job),
            capacity: rare.capacity,
            hourly_rate: rare.hourly_rate,
            spot_hourly_rate: rare.spot_hourly_rate,
            pro_rata: rare.pro_rata,
            nested: rare.nested,
            resumed: rare.resumed,
            backfill: rare.backfill,
            continuous: rare.continuous,
            counters_doubtful: rare.counters_doubtful,
            charge_kind: rare.charge_kind,
            amount: rare.amount,
            until: rare.until,
        });
        Event {
            kind: self.kind,
            ts: self.ts,
            namespace: own(self.namespace),
            job: own(self.job),
            run: own(self.run),
            host: own(self.host),
            worker: own(self.worker),
            task: own(self.task),
            stage: own(self.stage),
            attempt: self.attempt,
            status: self.status,
            submitted_at: self.submitted_at,
            cpus: self.cpus,
            memory_bytes: self.memory_bytes,
            gpus: self.gpus,
            counters: self.counters,
            rare: rare.map(Box::new),
        }
    }

    /// The Kafka key: the host where there is one, else the run, else the id.
    pub fn key(&self) -> Option<&str> {
        [&self.host, &self.run, &self.rare().id].into_iter().find_map(|name| name.as_deref())
    }
}

impl Serialize for Event<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        macro_rules! present {
            ($from:expr => $($field:ident)*) => {$(
                if let Some(value) = &$from.$field {
                    map.serialize_entry(stringify!($field), value)?;
                }
            )*};
        }
        map.serialize_entry("type", &self.kind)?;
        map.serialize_entry("ts", &self.ts)?;
        present!(self => namespace job run host worker task attempt stage status submitted_at);
        present!(self => cpus memory_bytes gpus);
        let rare = self.rare();
        present!(rare => instance_type region capacity hourly_rate spot_hourly_rate pro_rata nested);
        present!(rare => version engine resumed backfill continuous counters_doubtful);
        present!(rare => id amount until dataset text);
        present!(rare => resource_id labels peak_cpus peak_memory_bytes reason seconds);
        present!(rare.scan => format rows kept_rows row_bytes files file_bytes paths);
        present!(rare.scan => partitions columns partition_filter filter site);
        present!(rare => known_as within rank former_job);
        if let Some(kind) = &rare.charge_kind {
            map.serialize_entry("kind", kind)?;
        }
        for (counter, value) in self.counters.iter() {
            match counter {
                Counter::CpuUsedMicros => {
                    map.serialize_entry(counter.field(), &(value as f64 / 1e6))?
                }
                _ => map.serialize_entry(counter.field(), &value)?,
            }
        }
        map.end()
    }
}
