//! The fields' names, and which of them each type of event uses.

use super::check::{
    HIGHEST_HOURLY_RATE, HIGHEST_RANK, LARGEST_AMOUNT, LARGEST_COUNTER, LONGEST_NAME, LONGEST_TEXT,
    MOST_PROCESSORS,
};
use super::scalar::spellings;
use super::{Capacity, ChargeKind, Counter, Kind, Status};

/// What a field's value must be.
#[derive(Clone, Copy)]
pub enum Form {
    /// Of at most this many bytes, and not empty.
    Text(usize),
    Word(fn() -> Vec<&'static str>),
    Time,
    Flag,
    Whole(u64, u64),
    Number(f64, f64),
    Names,
    Labels,
}

const NAME: Form = Form::Text(LONGEST_NAME);
const TEXT: Form = Form::Text(LONGEST_TEXT);
const COUNT: Form = Form::Whole(0, LARGEST_COUNTER);
const PROCESSORS: Form = Form::Number(0.0, MOST_PROCESSORS);
const RATE: Form = Form::Number(0.0, HIGHEST_HOURLY_RATE);
const SECONDS: Form = Form::Number(0.0, LARGEST_COUNTER as f64 / 1e6);

macro_rules! fields {
    ($($variant:ident $name:literal $form:expr, $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field {
            $($variant,)*
        }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$variant,)*];

            #[inline]
            pub fn named(name: &str) -> Option<Field> {
                match name {
                    $($name => Some(Field::$variant),)*
                    _ => None,
                }
            }

            /// The field whose name, closing quote and colon `bytes` start with, and their length.
            #[inline(always)]
            pub fn with_colon_at(bytes: &[u8]) -> Option<(Field, usize)> {
                let first = *bytes.first()?;
                $(
                    let key = concat!($name, "\":").as_bytes();
                    if first == key[0] && bytes.starts_with(key) {
                        return Some((Field::$variant, key.len()));
                    }
                )*
                None
            }

            pub fn name(self) -> &'static str {
                [$($name,)*][self as usize]
            }

            #[inline(always)]
            pub fn form(self) -> Form {
                match self {
                    $(Field::$variant => $form,)*
                }
            }

            pub fn meaning(self) -> &'static str {
                [$($meaning,)*][self as usize]
            }
        }
    };
}

// The counters come first, in the order of `Counter::ALL`.
fields! {
    InputBytes "input_bytes" COUNT, "Read from shared storage so far.";
    ShuffleBytes "shuffle_bytes" COUNT, "Shuffled so far.";
    SpillBytes "spill_bytes" COUNT, "Spilled to disk so far.";
    UsefulBytes "useful_bytes" COUNT, "The input so far that the result depends on.";
    OutputBytes "output_bytes" COUNT, "Written so far.";
    OutputFiles "output_files" COUNT, "Written so far.";
    OutputRecords "output_records" COUNT, "Written so far.";
    PublishedBytes "published_bytes" COUNT, "The output so far that stays in storage.";
    CpuUsedSeconds "cpu_used_seconds" SECONDS, "Really used so far.";
    MemoryUsedBytes "memory_used_bytes" COUNT, "The mean since the sender last gave it.";
    Type "type" Form::Word(spellings::<Kind>), "What happened.";
    Ts "ts" Form::Time, "When it happened: at most 10 minutes ahead of the clock.";
    Namespace "namespace" NAME, "Who pays: `default` by default. A charge without it is unmounted.";
    Job "job" NAME, "The thing that recurs.";
    Run "run" NAME, "One execution of the job.";
    Host "host" NAME, "Unique in the ledger, so put the cluster in it.";
    Worker "worker" NAME, "A restarted worker takes a new name.";
    Task "task" NAME, "Unique in its run, and the same over retries.";
    Stage "stage" NAME, "A Spark stage, or a process.";
    Attempt "attempt" Form::Whole(1, u32::MAX as u64), "From 1, the default.";
    Status "status" Form::Word(spellings::<Status>), "How it ended.";
    SubmittedAt "submitted_at" Form::Time, "When the attempt began to wait.";
    Cpus "cpus" PROCESSORS, "A host's size, or a request: 1 by default.";
    MemoryBytes "memory_bytes" COUNT, "A host's size, or a request.";
    Gpus "gpus" PROCESSORS, "A host's size, or a request.";
    InstanceType "instance_type" NAME, "Finds the price and size in the catalogue.";
    Region "region" NAME, "Where that type's price is looked up.";
    Capacity "capacity" Form::Word(spellings::<Capacity>), "On demand by default.";
    HourlyRate "hourly_rate" RATE, "What is paid.";
    SpotHourlyRate "spot_hourly_rate" RATE, "What spot would cost.";
    ProRata "pro_rata" Form::Flag, "The machine has other tenants: bill only what is held.";
    Nested "nested" Form::Flag, "A pod that is already billed on its node.";
    ResourceId "resource_id" TEXT, "What the cloud's bill calls the host.";
    Version "version" NAME, "Names the code.";
    Engine "engine" NAME, "spark, nextflow, slurm or kubernetes: advice is given in its terms.";
    Resumed "resumed" Form::Flag, "It carries on from an earlier run, so it is no sample.";
    Backfill "backfill" Form::Flag, "It is meant to read more, so it is no sample.";
    Continuous "continuous" Form::Flag, "It does not end, and gives a sample each UTC day.";
    Labels "labels" Form::Labels, "Your own, such as a cost centre.";
    CountersDoubtful "counters_doubtful" Form::Flag, "The engine is known to have miscounted.";
    Id "id" NAME, "One id counts once.";
    ChargeKind "kind" Form::Word(spellings::<ChargeKind>), "Only the first two may lack a namespace.";
    Amount "amount" Form::Number(-LARGEST_AMOUNT, LARGEST_AMOUNT), "In the currency.";
    Until "until" Form::Time, "The amount is spread from `ts` to this, at most 400 days on.";
    Text "text" TEXT, "Shown in the report.";
    Dataset "dataset" NAME, "The table or path, without what changes from run to run.";
    Format "format" NAME, "Such as parquet, json or jdbc.";
    Rows "rows" COUNT, "Read from storage, before any filter that storage did not apply.";
    KeptRows "kept_rows" COUNT, "Those of them that passed `filter`.";
    RowBytes "row_bytes" COUNT, "The width of a row's `columns`.";
    Files "files" COUNT, "That were read.";
    FileBytes "file_bytes" COUNT, "The whole size of those files.";
    Paths "paths" COUNT, "The folders or files that the query named.";
    Partitions "partitions" COUNT, "That were read. Only for a partitioned table.";
    Columns "columns" Form::Names, "That were read, with nested fields as `a.b`.";
    PartitionFilter "partition_filter" TEXT, "What storage applied, to choose partitions, files or rows.";
    Filter "filter" TEXT, "What the engine then applied to the rows.";
    Site "site" NAME, "Where the query is in the code, such as Daily.scala:42.";
    PeakCpus "peak_cpus" PROCESSORS, "The cores that an attempt or a worker kept busy.";
    PeakMemoryBytes "peak_memory_bytes" COUNT, "The most memory that it used.";
    Reason "reason" NAME, "Such as timeout, out_of_memory, node_failure or preempted.";
    Seconds "seconds" SECONDS, "How long the attempt had run.";
    KnownAs "known_as" NAME, "What other sources call this attempt, worker or run.";
    Within "within" NAME, "The `known_as` of what pays for the attempt, if that is reported too.";
    Rank "rank" Form::Whole(1, HIGHEST_RANK as u64), "Of runs with one `known_as`, the highest stays.";
    FormerJob "former_job" NAME, "The run replaces the one of its name under this job.";
}

impl Field {
    pub fn counter(self) -> Option<Counter> {
        Counter::ALL.get(self as usize).copied()
    }
}

/// A set of fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u128);

impl Fields {
    pub(super) const NONE: Fields = Fields(0);
    const COUNTERS: Fields = Fields((1 << Counter::ALL.len()) - 1);

    pub(super) const fn with(mut self, mut fields: &[Field]) -> Fields {
        while let [field, rest @ ..] = fields {
            self.0 |= 1 << *field as u32;
            fields = rest;
        }
        self
    }

    const fn and(self, other: Fields) -> Fields {
        Fields(self.0 | other.0)
    }

    pub fn insert(&mut self, field: Field) {
        self.0 |= 1 << field as u32;
    }

    pub(super) fn insert_if(&mut self, is_in: bool, field: Field) {
        self.0 |= u128::from(is_in) << field as u32;
    }

    pub fn contains(self, field: Field) -> bool {
        self.0 & 1 << field as u32 != 0
    }

    pub fn without(self, other: Fields) -> impl Iterator<Item = Field> {
        let mut left = self.0 & !other.0;
        std::iter::from_fn(move || {
            let field = Field::ALL.get(left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(*field)
        })
    }

    /// Without these, an event of this type is refused.
    pub fn required_by(kind: Kind) -> Fields {
        use Field::*;
        const EVERY: Fields = Fields::NONE.with(&[Type, Ts]);
        const RUN: Fields = EVERY.with(&[Job, Run]);
        match kind {
            Kind::HostInfo | Kind::HostUp | Kind::HostDown => const { EVERY.with(&[Host]) },
            Kind::RunStart | Kind::Counters | Kind::OutputsDeleted | Kind::Peak => RUN,
            Kind::RunEnd => const { RUN.with(&[Status]) },
            Kind::WorkerStart | Kind::WorkerStop => const { RUN.with(&[Host, Worker]) },
            Kind::TaskStart => const { RUN.with(&[Host, Task]) },
            Kind::TaskStop => const { RUN.with(&[Host, Task, Status]) },
            Kind::Charge => const { EVERY.with(&[Id, ChargeKind, Amount]) },
            Kind::Heartbeat => EVERY,
            Kind::DatasetRead => const { RUN.with(&[Id, Dataset]) },
            Kind::Failure => const { RUN.with(&[Task, Reason]) },
            Kind::Estimate => const { RUN.with(&[Id, Amount]) },
            Kind::SameRun => RUN,
            Kind::Caveat => const { RUN.with(&[Text]) },
        }
    }

    /// The fields that mean something in an event of this type. The others are ignored.
    pub fn used_by(kind: Kind) -> Fields {
        use Field::*;
        const EVERY: Fields = Fields::NONE.with(&[Type, Ts]);
        const RUN: Fields = EVERY.with(&[Namespace, Job, Run]);
        const SIZE: Fields = Fields::NONE.with(&[Cpus, MemoryBytes, Gpus]);
        const RATES: Fields = Fields::NONE.with(&[HourlyRate, SpotHourlyRate, ProRata, Nested]);
        const MACHINE: Fields = EVERY.with(&[Host, InstanceType, Region, Capacity, ResourceId]);
        const WORKER: Fields = RUN.with(&[Host, Worker]);
        const TASK: Fields = RUN.with(&[Host, Task, Attempt]);
        const READ: Fields = RUN.with(&[Id, Dataset, Stage, InputBytes, Format, Site]);
        const SCAN: Fields = Fields::NONE
            .with(&[Rows, KeptRows, RowBytes, Files, FileBytes, Paths, Partitions])
            .with(&[Columns, PartitionFilter, Filter]);
        const COUNTERS: Fields = Fields::COUNTERS;
        match kind {
            Kind::HostInfo | Kind::HostUp => const { MACHINE.and(SIZE).and(RATES) },
            Kind::HostDown => const { EVERY.with(&[Host]) },
            Kind::RunStart => {
                const { RUN.with(&[Version, Engine, Resumed, Backfill, Continuous, Labels]) }
            }
            Kind::RunEnd => const { RUN.with(&[Status, CountersDoubtful]).and(COUNTERS) },
            Kind::WorkerStart => const { WORKER.with(&[KnownAs]).and(SIZE) },
            Kind::WorkerStop => const { WORKER.and(COUNTERS) },
            Kind::TaskStart => {
                const { TASK.with(&[Stage, Worker, SubmittedAt, KnownAs, Within]).and(SIZE) }
            }
            Kind::TaskStop => const { TASK.with(&[Status, Within]).and(COUNTERS) },
            Kind::Counters => const { TASK.with(&[CountersDoubtful]).and(WORKER).and(COUNTERS) },
            Kind::OutputsDeleted => RUN,
            Kind::Charge => const { RUN.with(&[Id, ChargeKind, Amount, Until]) },
            Kind::Heartbeat => EVERY,
            Kind::DatasetRead => const { READ.and(SCAN) },
            Kind::Estimate => const { RUN.with(&[Id, Amount]) },
            Kind::SameRun => const { RUN.with(&[KnownAs, Rank, FormerJob]) },
            Kind::Peak => {
                const { RUN.with(&[Stage, Cpus, MemoryBytes, PeakCpus, PeakMemoryBytes]) }
            }
            Kind::Failure => {
                const { RUN.with(&[Task, Attempt, Stage, Reason, Seconds, Cpus, MemoryBytes]) }
            }
            Kind::Caveat => const { RUN.with(&[Text]) },
        }
    }
}
