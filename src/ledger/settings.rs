//! The ledger's settings, and its record of the tariffs that it has used.

use anyhow::Result;
use serde::Deserialize;

use super::keys::key;
use super::rows::Meta;
use super::store::{Changes, Read, Store, Table};
use crate::model::engine::{self, Tariff, TariffId};
use crate::model::units::DAY_MS;
use crate::model::values::{bytes, duration_ms};

/// `[retention]`. Both count from when a row was last written, so that old logs can be imported.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Retention {
    #[serde(rename = "detail", deserialize_with = "duration_ms")]
    pub detail_ms: i64,
    #[serde(rename = "summaries", deserialize_with = "duration_ms")]
    pub summaries_ms: i64,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention { detail_ms: 35 * DAY_MS, summaries_ms: 762 * DAY_MS }
    }
}

/// `[limits]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    pub hosts: u64,
    pub jobs: u64,
    pub stages_per_run: u64,
    pub notes_per_run: u64,
    pub open_spans_per_host: u64,
    pub rejects: u64,
    #[serde(deserialize_with = "bytes")]
    pub reject_bytes: u64,
    #[serde(deserialize_with = "bytes")]
    pub cache_bytes: u64,
    #[serde(deserialize_with = "bytes")]
    pub queue_bytes: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            hosts: 50_000_000,
            jobs: 200_000,
            stages_per_run: 20_000,
            notes_per_run: 50_000,
            open_spans_per_host: 250_000,
            rejects: 100_000,
            reject_bytes: 64 << 20,
            cache_bytes: 64 << 20,
            queue_bytes: 22 << 20,
        }
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub accounting: engine::Settings,
    pub tariff: Tariff,
    pub retention: Retention,
    pub limits: Limits,
}

/// Starts a new ledger, and stores `tariff` if it is not the last one. Gives the ledger's id and
/// the tariff's.
pub(super) fn register(store: &dyn Store, tariff: &Tariff) -> Result<(u64, TariffId)> {
    let (write, mut changes) = (store.write()?, Changes::default());
    let ids = note_tariff(&*write, tariff, &mut changes)?;
    if !changes.is_empty() {
        write.commit(changes)?;
    }
    Ok(ids)
}

pub(super) fn stored_tariff(read: &dyn Read, id: TariffId) -> Result<Tariff> {
    let json = read.get(Table::Tariffs, &key![id])?.unwrap_or_default();
    Ok(serde_json::from_slice(&json).map_err(|_| engine::Damaged("a tariff"))?)
}

/// The changes that `register` commits.
pub(super) fn note_tariff(
    read: &dyn Read,
    tariff: &Tariff,
    changes: &mut Changes,
) -> Result<(u64, TariffId)> {
    let json = serde_json::to_vec(tariff)?;
    let mut meta = Meta::read_or_start(read)?;
    if let Some(last) = meta.tariffs.checked_sub(1) {
        let stored = stored_tariff(read, last)?;
        if serde_json::to_vec(&stored)? == json {
            return Ok((meta.id, last));
        }
        tracing::info!("prices changed, and apply from now on; `jobtab reprice` corrects history");
        let (before, now) = (stored.prices.currency(), tariff.prices.currency());
        if before != now {
            tracing::warn!(
                "the currency was {before} and is {now}; stored costs are not converted"
            );
        }
    }
    changes.put(Table::Tariffs, key![meta.tariffs], json);
    meta.tariffs += 1;
    meta.write(changes);
    Ok((meta.id, meta.tariffs - 1))
}
