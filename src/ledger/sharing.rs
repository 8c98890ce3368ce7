//! A ledger in PostgreSQL: opening it, moving into it, and keeping its instances to one set of
//! settings, without which a figure would depend on which of them read an event.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::rows::Meta;
use super::store::{Changes, DatabaseError, Postgres, Read, Sqlite, Store, Table};
use super::{Ledger, Options, settings};
use crate::model::engine::TariffId;

pub(super) const TERMS_KEY: &[u8] = b"terms";

/// What all instances must have in common.
#[derive(PartialEq, Serialize, Deserialize)]
struct Terms {
    tariff: TariffId,
    max_silence_ms: i64,
    run_silence_ms: i64,
}

impl Terms {
    fn new(options: &Options, tariff: TariffId) -> Terms {
        let accounting = &options.accounting;
        let (max_silence_ms, run_silence_ms) =
            (accounting.max_silence_ms, accounting.run_silence_ms);
        Terms { tariff, max_silence_ms, run_silence_ms }
    }

    fn read(read: &dyn Read) -> Result<Option<Terms>> {
        read.row(Table::Meta, TERMS_KEY)
    }
}

/// The settings in which `options` differ from the ledger's. A new ledger has none yet.
fn differences(read: &dyn Read, options: &Options) -> Result<Vec<String>> {
    let mut found = Vec::new();
    if let Some(last) = Meta::read_or_start(read)?.tariffs.checked_sub(1) {
        let stored = settings::stored_tariff(read, last)?;
        // Newer built-in tables come with an upgrade, and are no change of settings.
        let ours = options.tariff.prices.with_tables_of(&stored.prices);
        if serde_json::to_vec(&stored.prices)? != serde_json::to_vec(&ours)? {
            found.push("[pricing] or its catalog".to_owned());
        }
        if stored.share_by != options.tariff.share_by {
            let theirs = serde_json::to_string(&stored.share_by)?;
            found.push(format!("accounting.share_by (the ledger has {theirs})"));
        }
        if stored.bill_by != options.tariff.bill_by {
            let theirs = serde_json::to_string(&stored.bill_by)?;
            found.push(format!("accounting.bill_by (the ledger has {theirs})"));
        }
    }
    if let Some(theirs) = Terms::read(read)? {
        let ours = &options.accounting;
        for (name, theirs, ours) in [
            ("max_silence", theirs.max_silence_ms, ours.max_silence_ms),
            ("run_silence", theirs.run_silence_ms, ours.run_silence_ms),
        ] {
            if theirs != ours {
                let theirs = jiff::SignedDuration::from_millis(theirs);
                found.push(format!("accounting.{name} (the ledger has \"{theirs:#}\")"));
            }
        }
    }
    Ok(found)
}

/// Makes `options` the ledger's, if they already are or `may_change`. Gives what that changed.
pub fn agree(
    store: &dyn Store,
    options: &Options,
    may_change: bool,
) -> Result<(u64, TariffId, Vec<String>)> {
    let write = store.write()?;
    let changed = differences(&*write, options)?;
    if !changed.is_empty() && !may_change {
        bail!(
            "these settings differ from the shared ledger's: {}. Give this instance the others' \
             configuration; or, to change them for all, run `jobtab apply-settings` with this one \
             and restart the others with it",
            changed.join(", ")
        );
    }
    let mut changes = Changes::default();
    let (id, tariff) = settings::note_tariff(&*write, &options.tariff, &mut changes)?;
    changes.put_row(Table::Meta, TERMS_KEY.to_vec(), &Terms::new(options, tariff));
    write.commit(changes)?;
    Ok((id, tariff, changed))
}

impl Ledger {
    /// Opens or makes the ledger in a PostgreSQL database, beside any other instances.
    pub fn open_shared(url: &str, options: Options) -> Result<Ledger> {
        let store = Box::new(Postgres::open(url)?);
        let (id, tariff, _) = agree(&*store, &options, false)?;
        Ok(Ledger::new(store, options, (id, tariff), None))
    }

    /// Changes a shared ledger's settings from now on, and names those that were different.
    pub fn apply_settings(url: &str, options: &Options) -> Result<Vec<String>> {
        Ok(agree(&Postgres::open_existing(url)?, options, true)?.2)
    }

    /// Copies the ledger in `folder`, which must not be in use, into an empty database. Gives the
    /// digest that both then have.
    pub fn migrate(folder: &Path, url: &str) -> Result<String> {
        Sqlite::expect_in(folder)?;
        let _lock = Sqlite::lock(folder)?;
        let original = Ledger::inspect(folder, Options::default())?;
        let copy = Postgres::open(url)?;
        copy.fill(&*original.read()?)?;
        let copy = Ledger::new(Box::new(copy), Options::default(), (original.id(), 0), None);
        let digest = original.snapshot()?.digest()?;
        ensure!(
            copy.snapshot()?.digest()? == digest,
            "the copy differs from the original; start no instance until this command has ended, \
             and run it again on an empty database"
        );
        Ok(digest)
    }

    /// Finds what is wrong with a database URL, without connecting.
    pub fn check_url(url: &str) -> Result<()> {
        Postgres::check_url(url)
    }

    /// Fails if the database is away, or its settings are no longer this instance's.
    pub fn check_shared(&self) -> Result<()> {
        if self.is_shared() { self.check_terms(&*self.0.store.read()?) } else { Ok(()) }
    }

    pub(super) fn check_terms(&self, read: &dyn Read) -> Result<()> {
        ensure!(
            Terms::read(read)?
                .is_none_or(|terms| terms == Terms::new(self.options(), self.0.tariff)),
            "the shared ledger's settings have changed; restart this instance with the new ones"
        );
        Ok(())
    }
}

/// Whether the error only says that the database is away.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(DatabaseError::is_outage)
}
