//! The tables. A checksum covers a table's name, so the names are part of the format.

macro_rules! tables {
    ($($table:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Table {
            $($table,)*
        }

        impl Table {
            pub const ALL: &[Table] = &[$(Table::$table,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Table::$table => $name,)*
                }
            }

            pub(super) fn a_row(self) -> &'static str {
                match self {
                    $(Table::$table => concat!("a row of the table ", $name),)*
                }
            }
        }
    };
}

tables! {
    Meta = "meta",
    Tariffs = "tariffs",
    Positions = "positions",
    Rejects = "rejects",
    Hosts = "hosts",
    HostHistories = "host_histories",
    UnsettledHosts = "unsettled_hosts",
    LooseSpans = "loose_spans",
    ShortSpans = "short_spans",
    Reports = "reports",
    WorkerEnds = "worker_ends",
    PostedBills = "receipts",
    Charges = "charges",
    Jobs = "jobs",
    Runs = "runs",
    RunLists = "run_lists",
    RunTimes = "run_parts",
    RunDays = "run_days",
    RunNotes = "run_notes",
    Deadlines = "deadlines",
    Stages = "stages",
    Buckets = "buckets",
    JobSums = "job_sums",
    Spreads = "spreads",
    Records = "records",
    HostResources = "host_resources",
    Datasets = "datasets",
    Reminders = "reminders",
}

impl Table {
    /// Those whose keys start with a run's number.
    pub const UNDER_RUNS: [Table; 5] =
        [Table::RunTimes, Table::RunDays, Table::RunNotes, Table::Stages, Table::Datasets];

    /// How many rows to hold at once when going through it.
    pub fn rows_per_chunk(self) -> usize {
        match self {
            Table::Records | Table::Rejects | Table::Tariffs => 64,
            Table::ShortSpans | Table::LooseSpans | Table::PostedBills => 256,
            _ => 1000,
        }
    }
}
