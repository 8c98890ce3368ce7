//! Reads one JSON object into an event.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{PoisonError, RwLock};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::check::{LARGEST_COUNTER, missing, over_the_limit};
use super::field::{Field, Fields};
use super::scalar::{Fault, Scalar, excerpt, spelt, unix_time};
use super::{Counter, Counters, Event, flat};
use crate::model::units::Time;

const MOST_WARNINGS: usize = 100;

/// The event being read. It is used again for the next, so that an ordinary one allocates nothing.
#[derive(Default)]
pub struct Draft<'a> {
    event: Event<'a>,
    given: Fields,
    /// Values that could not be read. They matter only if the type, which may come last, uses them.
    faults: Vec<(Field, String)>,
    unknown: Vec<Cow<'a, str>>,
}

impl<'a> Draft<'a> {
    /// Reads the flat object that `text` starts with, and gives its length.
    #[inline(never)]
    pub fn read_flat(&mut self, text: &'a str) -> Option<usize> {
        self.clear();
        flat::read(text, self).filter(|_| self.faults.is_empty())
    }

    /// Reads `json` the quick way, which lets the parser round numbers. False if that will not do.
    pub fn read_quickly(&mut self, json: &'a str) -> bool {
        let is_flat = self.read_flat(json) == Some(json.len());
        (is_flat || self.read::<false>(json).is_ok()) && self.fault().is_none()
    }

    /// Reads `json` with each number as it was written.
    pub fn read_exactly(&mut self, json: &'a str) -> serde_json::Result<()> {
        self.read::<true>(json)
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.event = Event::default();
        self.given = Fields::default();
        self.faults.clear();
        self.unknown.clear();
    }

    #[inline(never)]
    fn read<const EXACT: bool>(&mut self, json: &'a str) -> serde_json::Result<()> {
        self.clear();
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_map(Entries::<EXACT>(self))?;
        parser.end()
    }

    fn fault(&self) -> Option<&String> {
        let matters = |field| Fields::used_by(self.event.kind).contains(field);
        let of_type = self.faults.iter().find(|(field, _)| *field == Field::Type);
        of_type
            .or_else(|| self.faults.iter().find(|(field, _)| matters(*field)))
            .map(|(_, why)| why)
    }

    /// The event that was read, or why it is refused.
    pub fn finish(&mut self, now: Time) -> Result<&Event<'a>, String> {
        if let Some(fault) = self.fault() {
            return Err(fault.clone());
        }
        if !self.given.contains(Field::Type) {
            return Err(
                r#"the object has no type; add one, such as "type":"task_start""#.to_owned()
            );
        }
        self.unknown.iter().for_each(|name| warn_once(name));
        if !self.given.contains(Field::Ts) {
            return Err(missing(self.event.kind, Field::Ts));
        }
        for unused in self.given.without(Fields::used_by(self.event.kind)) {
            set(&mut self.event, unused, None)?;
        }
        self.event.check(now)?;
        Ok(&self.event)
    }

    #[inline(never)]
    fn take(&mut self, key: Key<'a>, mut value: Scalar<'a>) {
        match key {
            Key::Unknown(name) => self.unknown.push(name),
            Key::Known(_) if matches!(value, Scalar::Null) => {}
            Key::Known(field) => {
                self.given.insert(field);
                if let Err(fault) = set(&mut self.event, field, Some(&mut value)) {
                    self.faults.push((field, format!("{} {value} {fault}", field.name())));
                }
            }
        }
    }
}

impl<'a> flat::Entries<'a> for Draft<'a> {
    #[inline(always)]
    fn text(&mut self, field: Field, text: &'a str) {
        let (event, name) = (&mut self.event, Cow::Borrowed(text));
        match field {
            Field::Namespace => event.namespace = Some(name),
            Field::Job => event.job = Some(name),
            Field::Run => event.run = Some(name),
            Field::Host => event.host = Some(name),
            Field::Worker => event.worker = Some(name),
            Field::Task => event.task = Some(name),
            Field::Stage => event.stage = Some(name),
            Field::Type if let Some(kind) = spelt(text) => event.kind = kind,
            Field::Status if let Some(status) = spelt(text) => event.status = Some(status),
            _ => return self.take(Key::Known(field), Scalar::Text(name)),
        }
        self.given.insert(field);
    }

    #[inline(always)]
    fn whole(&mut self, field: Field, number: u64) {
        let is_count =
            |counter: &Counter| *counter != Counter::CpuUsedMicros && number <= LARGEST_COUNTER;
        match field.counter().filter(is_count) {
            Some(counter) => self.event.counters.set(counter, number),
            None if field == Field::Ts => self.event.ts = unix_time(number),
            None => return self.take(Key::Known(field), Scalar::Whole(number)),
        }
        self.given.insert(field);
    }

    fn other(&mut self, key: &'a str, value: Scalar<'a>) {
        self.take(Key::named(key), value);
    }
}

/// Gives the field its value, or with `None` takes it away.
fn set<'a>(
    event: &mut Event<'a>,
    field: Field,
    value: Option<&mut Scalar<'a>>,
) -> Result<(), Fault> {
    macro_rules! read {
        ($reading:ident $($argument:expr)?) => {
            value.map(|value| value.$reading($($argument)?)).transpose()?
        };
    }
    match field {
        Field::Type => event.kind = read!(word).unwrap_or_default(),
        Field::Ts => event.ts = read!(time).unwrap_or_default(),
        Field::Namespace => event.namespace = read!(name),
        Field::Job => event.job = read!(name),
        Field::Run => event.run = read!(name),
        Field::Host => event.host = read!(name),
        Field::Worker => event.worker = read!(name),
        Field::Task => event.task = read!(name),
        Field::Stage => event.stage = read!(name),
        Field::Attempt => event.attempt = read!(attempt),
        Field::Status => event.status = read!(word),
        Field::SubmittedAt => event.submitted_at = read!(time),
        Field::Cpus => event.cpus = read!(float),
        Field::MemoryBytes => event.memory_bytes = read!(count 0),
        Field::Gpus => event.gpus = read!(float),
        Field::InstanceType => event.rare_mut().instance_type = read!(name),
        Field::Region => event.rare_mut().region = read!(name),
        Field::Capacity => event.rare_mut().capacity = read!(word),
        Field::HourlyRate => event.rare_mut().hourly_rate = read!(float),
        Field::SpotHourlyRate => event.rare_mut().spot_hourly_rate = read!(float),
        Field::ProRata => event.rare_mut().pro_rata = read!(flag),
        Field::Nested => event.rare_mut().nested = read!(flag),
        Field::Engine => event.rare_mut().engine = read!(name),
        Field::Version => event.rare_mut().version = read!(name),
        Field::Resumed => event.rare_mut().resumed = read!(flag),
        Field::Backfill => event.rare_mut().backfill = read!(flag),
        Field::Continuous => event.rare_mut().continuous = read!(flag),
        Field::CountersDoubtful => event.rare_mut().counters_doubtful = read!(flag),
        Field::Id => event.rare_mut().id = read!(name),
        Field::ChargeKind => event.rare_mut().charge_kind = read!(word),
        Field::Amount => event.rare_mut().amount = read!(float),
        Field::Until => event.rare_mut().until = read!(time),
        Field::Dataset => event.rare_mut().dataset = read!(name),
        Field::Text => event.rare_mut().text = read!(name),
        Field::Format => event.rare_mut().scan.format = read!(string),
        Field::Rows => event.rare_mut().scan.rows = read!(count 0),
        Field::KeptRows => event.rare_mut().scan.kept_rows = read!(count 0),
        Field::RowBytes => event.rare_mut().scan.row_bytes = read!(count 0),
        Field::Files => event.rare_mut().scan.files = read!(count 0),
        Field::FileBytes => event.rare_mut().scan.file_bytes = read!(count 0),
        Field::Paths => event.rare_mut().scan.paths = read!(count 0),
        Field::Partitions => event.rare_mut().scan.partitions = read!(count 0),
        Field::Columns => event.rare_mut().scan.columns = read!(names),
        Field::PartitionFilter => event.rare_mut().scan.partition_filter = read!(string),
        Field::Filter => event.rare_mut().scan.filter = read!(string),
        Field::Site => event.rare_mut().scan.site = read!(string),
        Field::ResourceId => event.rare_mut().resource_id = read!(name),
        Field::Labels => event.rare_mut().labels = read!(labels),
        Field::PeakCpus => event.rare_mut().peak_cpus = read!(float),
        Field::PeakMemoryBytes => event.rare_mut().peak_memory_bytes = read!(count 0),
        Field::Reason => event.rare_mut().reason = read!(name),
        Field::Seconds => event.rare_mut().seconds = read!(float),
        Field::KnownAs => event.rare_mut().known_as = read!(name),
        Field::Within => event.rare_mut().within = read!(name),
        Field::Rank => event.rare_mut().rank = read!(attempt),
        Field::FormerJob => event.rare_mut().former_job = read!(name),
        _ => {
            let counter = field.counter().expect("every other field is a counter");
            let decimals = if counter == Counter::CpuUsedMicros { 6 } else { 0 };
            match read!(count decimals) {
                Some(count) if count > LARGEST_COUNTER => return Err(over_the_limit(field).into()),
                Some(count) => event.counters.set(counter, count),
                None => event.counters = without(event.counters, counter),
            }
        }
    }
    Ok(())
}

fn without(counters: Counters, unwanted: Counter) -> Counters {
    let kept = counters.iter().filter(|(counter, _)| *counter != unwanted);
    kept.fold(Counters::default(), |all, (counter, count)| all.with(counter, count))
}

/// A misspelt counter would otherwise be missing in silence.
fn warn_once(name: &str) {
    static WARNED: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());
    let name = excerpt(name);
    let is_new =
        |warned: &BTreeSet<String>| warned.len() < MOST_WARNINGS && !warned.contains(&*name);
    if !is_new(&WARNED.read().unwrap_or_else(PoisonError::into_inner)) {
        return;
    }
    let mut warned = WARNED.write().unwrap_or_else(PoisonError::into_inner);
    if is_new(&warned) {
        tracing::warn!("the unknown field {name:?} is ignored; check its spelling");
        warned.insert(name.to_string());
        if warned.len() == MOST_WARNINGS {
            tracing::warn!("further unknown fields are ignored without a warning");
        }
    }
}

struct Entries<'d, 'a, const EXACT: bool>(&'d mut Draft<'a>);

impl<'a, const EXACT: bool> Visitor<'a> for Entries<'_, 'a, EXACT> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an event, which is an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key()? {
            let value = if EXACT {
                Scalar::exact(entries.next_value::<&RawValue>()?.get())
            } else {
                entries.next_value()?
            };
            self.0.take(key, value);
        }
        Ok(())
    }
}

enum Key<'a> {
    Known(Field),
    Unknown(Cow<'a, str>),
}

impl<'a> Key<'a> {
    #[inline]
    fn named(name: &'a str) -> Key<'a> {
        Field::named(name).map_or(Key::Unknown(Cow::Borrowed(name)), Key::Known)
    }
}

impl<'a> Deserialize<'a> for Key<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_str(KeyName)
    }
}

struct KeyName;

impl<'a> Visitor<'a> for KeyName {
    type Value = Key<'a>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a field's name")
    }

    #[inline]
    fn visit_borrowed_str<E>(self, name: &'a str) -> Result<Key<'a>, E> {
        Ok(Key::named(name))
    }

    fn visit_str<E>(self, name: &str) -> Result<Key<'a>, E> {
        Ok(Field::named(name).map_or_else(|| Key::Unknown(name.to_owned().into()), Key::Known))
    }
}
