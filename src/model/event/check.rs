//! What makes an event acceptable, whichever way it came in.

use std::ops::Deref;

use super::field::{Field, Fields, Form};
use super::scalar::word_for;
use super::{ChargeKind, Counter, Event, Kind};
use crate::model::units::{DAY_MS, LONGEST_MS, MINUTE_MS, Time};

pub const LONGEST_NAME: usize = 512;
/// The limit of a caveat's `text` and of a filter, in bytes.
pub const LONGEST_TEXT: usize = 2048;
pub const MOST_COLUMNS: usize = 200;
pub const MOST_LABELS: usize = 32;
pub const HIGHEST_RANK: u32 = 4;
/// Of a column's name, and of a label's key or value, in bytes.
pub const LONGEST_ITEM: usize = 256;
pub const LARGEST_COUNTER: u64 = 1 << 62;
pub const MOST_PROCESSORS: f64 = 65_536.0;
pub const HIGHEST_HOURLY_RATE: f64 = 1e6;
pub const LARGEST_AMOUNT: f64 = 1e9;
const YEAR_2000: Time = Time(946_684_800_000);
const CLOCK_SLACK_MS: i64 = 10 * MINUTE_MS;

type Checked = Result<(), String>;

impl Event<'_> {
    /// Says what is wrong and what to do, if the event must be refused at the time `now`.
    /// Fields that its type does not use are not looked at.
    pub fn check(&self, now: Time) -> Result<(), String> {
        let used = Fields::used_by(self.kind);
        self.check_required()?;
        check_time(Field::Ts, self.ts, now)?;
        self.check_names(used)?;
        self.check_figures(used)?;
        if let Some(submitted_at) = self.submitted_at.filter(|_| used.contains(Field::SubmittedAt))
        {
            check_time(Field::SubmittedAt, submitted_at, now)?;
        }
        if self.rare.is_some() { self.check_rare_fields(used) } else { Ok(()) }
    }

    fn check_required(&self) -> Checked {
        if self.kind == Kind::Charge {
            return self.check_charge();
        }
        let mut required = Fields::required_by(self.kind);
        if self.kind == Kind::Counters && (self.task.is_some() || self.worker.is_some()) {
            required.insert(Field::Host);
        }
        let mut given = const { Fields::NONE.with(&[Field::Type, Field::Ts]) };
        given.insert_if(self.job.is_some(), Field::Job);
        given.insert_if(self.run.is_some(), Field::Run);
        given.insert_if(self.host.is_some(), Field::Host);
        given.insert_if(self.worker.is_some(), Field::Worker);
        given.insert_if(self.task.is_some(), Field::Task);
        given.insert_if(self.status.is_some(), Field::Status);
        if let Some(rare) = &self.rare {
            given.insert_if(rare.id.is_some(), Field::Id);
            given.insert_if(rare.text.is_some(), Field::Text);
            given.insert_if(rare.dataset.is_some(), Field::Dataset);
            given.insert_if(rare.amount.is_some(), Field::Amount);
            given.insert_if(rare.reason.is_some(), Field::Reason);
        }
        required.without(given).next().map_or(Ok(()), |field| Err(missing(self.kind, field)))
    }

    #[inline(never)]
    fn check_charge(&self) -> Checked {
        let rare = self.rare();
        let lacks = |field| missing(Kind::Charge, field);
        rare.id.as_ref().ok_or_else(|| lacks(Field::Id))?;
        let kind = rare.charge_kind.ok_or_else(|| lacks(Field::ChargeKind))?;
        let amount = rare.amount.ok_or_else(|| lacks(Field::Amount))?;
        if !(-LARGEST_AMOUNT..=LARGEST_AMOUNT).contains(&amount) {
            return Err(format!(
                "amount {amount:?} is out of range; give a finite number within \
                 ±{LARGEST_AMOUNT}, in several charges if need be"
            ));
        }
        if self.namespace.is_none()
            && !matches!(kind, ChargeKind::Volume | ChargeKind::LoadBalancer)
        {
            let kind = word_for(kind);
            return Err(format!("a charge of kind {kind} has no namespace; add the one that pays"));
        }
        if self.run.is_some() && self.job.is_none() {
            return Err("a charge names a run but no job; add the run's job".to_owned());
        }
        let Some(until) = rare.until else { return Ok(()) };
        // It may lie ahead of the clock: a month is often paid for in advance.
        check_not_ancient(Field::Until, until)?;
        if until.0.saturating_sub(self.ts.0) > LONGEST_MS {
            let days = LONGEST_MS / DAY_MS;
            return Err(format!("until {until} is over {days} days after ts; split the charge"));
        }
        Ok(())
    }

    fn check_names(&self, used: Fields) -> Checked {
        check_name(used, Field::Namespace, &self.namespace)?;
        check_name(used, Field::Job, &self.job)?;
        check_name(used, Field::Run, &self.run)?;
        check_name(used, Field::Host, &self.host)?;
        check_name(used, Field::Worker, &self.worker)?;
        check_name(used, Field::Task, &self.task)?;
        check_name(used, Field::Stage, &self.stage)?;
        if !used.contains(Field::Job) {
            return Ok(());
        }
        if let Some(namespace) = self.namespace.as_deref().filter(|name| name.starts_with("__")) {
            return Err(format!(
                "namespace {namespace:?} is reserved; choose one that does not start with __"
            ));
        }
        if self.job.as_deref() == Some("(other)") {
            return Err(r#"job "(other)" is reserved; choose another name"#.to_owned());
        }
        Ok(())
    }

    fn check_figures(&self, used: Fields) -> Checked {
        if self.attempt == Some(0) && used.contains(Field::Attempt) {
            return Err("attempt is 0; attempts count from 1, so add 1".to_owned());
        }
        check_range(used, Field::Cpus, self.cpus)?;
        check_range(used, Field::Gpus, self.gpus)?;
        if self.counters.largest().max(self.memory_bytes.unwrap_or(0)) <= LARGEST_COUNTER {
            return Ok(());
        }
        let counters = self.counters.iter().map(|(counter, n)| (Field::ALL[counter as usize], n));
        let mut counts = counters.chain(self.memory_bytes.map(|n| (Field::MemoryBytes, n)));
        match counts.find(|(field, count)| *count > LARGEST_COUNTER && used.contains(*field)) {
            Some((field, _)) => Err(format!("{} {}", field.name(), over_the_limit(field))),
            None => Ok(()),
        }
    }

    #[inline(never)]
    fn check_rare_fields(&self, used: Fields) -> Checked {
        let rare = self.rare();
        check_name(used, Field::InstanceType, &rare.instance_type)?;
        check_name(used, Field::Region, &rare.region)?;
        check_name(used, Field::Version, &rare.version)?;
        check_name(used, Field::Engine, &rare.engine)?;
        check_name(used, Field::Id, &rare.id)?;
        check_name(used, Field::Dataset, &rare.dataset)?;
        check_name(used, Field::Text, &rare.text)?;
        check_name(used, Field::ResourceId, &rare.resource_id)?;
        check_name(used, Field::Reason, &rare.reason)?;
        check_name(used, Field::KnownAs, &rare.known_as)?;
        check_name(used, Field::Within, &rare.within)?;
        check_name(used, Field::FormerJob, &rare.former_job)?;
        let is_out_of_range = |rank: &u32| !(1..=HIGHEST_RANK).contains(rank);
        if let Some(rank) = rare.rank.filter(is_out_of_range).filter(|_| used.contains(Field::Rank))
        {
            return Err(format!("rank {rank} is out of range; give 1 to {HIGHEST_RANK}"));
        }
        if self.kind == Kind::Estimate {
            check_range(used, Field::Amount, rare.amount)?;
        }
        let scan = &rare.scan;
        check_name(used, Field::Format, &scan.format)?;
        check_name(used, Field::PartitionFilter, &scan.partition_filter)?;
        check_name(used, Field::Filter, &scan.filter)?;
        check_name(used, Field::Site, &scan.site)?;
        for (field, count) in [
            (Field::Rows, scan.rows),
            (Field::KeptRows, scan.kept_rows),
            (Field::RowBytes, scan.row_bytes),
            (Field::Files, scan.files),
            (Field::FileBytes, scan.file_bytes),
            (Field::Paths, scan.paths),
            (Field::Partitions, scan.partitions),
            (Field::PeakMemoryBytes, rare.peak_memory_bytes),
        ] {
            if count > Some(LARGEST_COUNTER) && used.contains(field) {
                return Err(format!("{} {}", field.name(), over_the_limit(field)));
            }
        }
        if let Some(columns) = scan.columns.as_ref().filter(|_| used.contains(Field::Columns)) {
            check_items(Field::Columns, columns.len(), MOST_COLUMNS, columns.iter())?;
        }
        if let Some(labels) = rare.labels.as_ref().filter(|_| used.contains(Field::Labels)) {
            let texts = labels.keys().chain(labels.values());
            check_items(Field::Labels, labels.len(), MOST_LABELS, texts)?;
        }
        check_range(used, Field::PeakCpus, rare.peak_cpus)?;
        check_range(used, Field::Seconds, rare.seconds)?;
        check_range(used, Field::HourlyRate, rare.hourly_rate)?;
        check_range(used, Field::SpotHourlyRate, rare.spot_hourly_rate)
    }
}

#[cold]
pub(super) fn missing(kind: Kind, field: Field) -> String {
    format!("{} has no {}; add that field", word_for(kind), field.name())
}

pub(super) fn over_the_limit(field: Field) -> &'static str {
    match field.counter() {
        Some(Counter::CpuUsedMicros) => "is over the limit of 2^62 microseconds; check its unit",
        _ => "is over the limit of 2^62; check its unit",
    }
}

#[inline(always)]
fn check_name(used: Fields, field: Field, name: &Option<impl Deref<Target = str>>) -> Checked {
    let Form::Text(longest) = field.form() else { return Ok(()) };
    match name.as_deref().map(str::len) {
        Some(length) if !(1..=longest).contains(&length) && used.contains(field) => {
            Err(wrong_length(field, length, longest))
        }
        _ => Ok(()),
    }
}

fn check_items<'a>(
    field: Field,
    count: usize,
    most: usize,
    mut texts: impl Iterator<Item = &'a String>,
) -> Checked {
    let field = field.name();
    if count > most {
        return Err(format!("{field} has {count} items; give at most {most}"));
    }
    match texts.find(|text| !(1..=LONGEST_ITEM).contains(&text.len())).map(String::len) {
        Some(length) => {
            Err(format!("{field} has a text of {length} bytes; give 1 to {LONGEST_ITEM}"))
        }
        None => Ok(()),
    }
}

#[cold]
fn wrong_length(field: Field, length: usize, longest: usize) -> String {
    let field = field.name();
    match length {
        0 => format!("{field} is empty; give 1 to {longest} bytes, or leave out an optional field"),
        _ => format!("{field} is {length} bytes long; shorten it to {longest}"),
    }
}

#[inline(always)]
fn check_range(used: Fields, field: Field, value: Option<f64>) -> Checked {
    let Form::Number(_, most) = field.form() else { return Ok(()) };
    let wrong = value.filter(|value| !(0.0..=most).contains(value) && used.contains(field));
    wrong.map_or(Ok(()), |value| Err(out_of_range(field, value, most)))
}

#[cold]
fn out_of_range(field: Field, value: f64, most: f64) -> String {
    let fault = match value {
        _ if !value.is_finite() => "is not finite",
        ..0.0 => "is negative",
        _ => "is over the limit",
    };
    format!("{} {value:?} {fault}; give a number from 0 to {most}", field.name())
}

fn check_time(field: Field, time: Time, now: Time) -> Checked {
    check_not_ancient(field, time)?;
    if time > now + CLOCK_SLACK_MS {
        return Err(format!(
            "{} {time} is over 10 minutes ahead of the clock ({now}); check the sender's clock \
             and offset",
            field.name()
        ));
    }
    Ok(())
}

fn check_not_ancient(field: Field, time: Time) -> Checked {
    if time < YEAR_2000 {
        return Err(format!("{} {time} is before 2000; give the real time", field.name()));
    }
    Ok(())
}
