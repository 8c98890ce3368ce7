//! The embedded store: one SQLite file in the data folder.

mod file;
mod transaction;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use rusqlite::backup::Progress;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use self::transaction::Transaction;
use super::{Changes, Read, Store, Table, Write};
use crate::ledger::store::format::{self, FORMAT, MIGRATIONS, Migration};
use crate::model::engine::Damaged;

/// Checking all of a larger file would hold up each start for too long.
const CHECK_WHOLE_UP_TO_BYTES: u64 = 128 << 20;
/// The log grows for as long as a check takes.
const WATCH_UP_TO_BYTES: u64 = 4 << 30;
const WATCH_EVERY: Duration = Duration::from_hours(24);

pub struct Sqlite {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    /// Empty while it is in use. It comes after the readers, so that closing it empties the log.
    writer: Mutex<Vec<Connection>>,
    durable: bool,
    lock: Option<File>,
    damage: Arc<OnceLock<String>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: the ledger is damaged ({found}) and was left as it is; restore it from a backup", path.display())]
struct DamagedFile {
    path: PathBuf,
    found: String,
}

fn explain(error: rusqlite::Error, path: &Path) -> anyhow::Error {
    let advice = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "free some space",
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            return DamagedFile { path: path.to_owned(), found: error.to_string() }.into();
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => "make the data folder writable",
        None => "the ledger may be damaged; restore it from a backup",
        _ => "check that the disk has space and can be written",
    };
    anyhow!("{}: {error}; {advice}", path.display())
}

impl Sqlite {
    /// Unless `durable`, a power cut may damage the file.
    pub fn open(folder: &Path, durable: bool) -> Result<Sqlite> {
        let store = Sqlite { lock: Some(Sqlite::lock(folder)?), ..Sqlite::at(folder, durable) };
        match store.format()? {
            None => store.create(folder)?,
            Some(FORMAT) if fs::metadata(&store.path)?.len() > CHECK_WHOLE_UP_TO_BYTES => {}
            Some(FORMAT) => store.check()?,
            Some(_) => {
                store.check_pages()?;
                format::upgrade(&store, MIGRATIONS)?;
            }
        }
        Ok(store)
    }

    /// A ledger of an older format is left as it is, and read from an upgraded copy in the
    /// temporary folder that comes with it.
    pub fn open_to_read(folder: &Path) -> Result<(Sqlite, Option<tempfile::TempDir>)> {
        let store = Sqlite::at(folder, true);
        if store.existing_format(folder)? == FORMAT {
            return Ok((store, None));
        }
        let scratch = tempfile::TempDir::with_prefix("jobtab-");
        let scratch = scratch.context("cannot make a temporary folder; set TMPDIR to one")?;
        let copy = Sqlite::file_in(scratch.path());
        let copied =
            store.connect(false).and_then(|from| from.backup("main", &copy, None::<fn(Progress)>));
        copied.map_err(|error| explain(error, &copy))?;
        Ok((Sqlite::open(scratch.path(), false)?, Some(scratch)))
    }

    /// Fails unless `folder` has a ledger.
    pub fn expect_in(folder: &Path) -> Result<()> {
        Sqlite::at(folder, true).existing_format(folder).map(drop)
    }

    fn existing_format(&self, folder: &Path) -> Result<u32> {
        let missing = || format!("there is no ledger in {}; check --data-dir", folder.display());
        self.format()?.with_context(missing)
    }

    /// Checks every page and every row.
    pub fn check(&self) -> Result<()> {
        self.check_pages()?;
        super::check_rows(&*self.read()?).with_context(|| self.path.display().to_string())
    }

    pub fn file_in(folder: &Path) -> PathBuf {
        folder.join("ledger.sqlite")
    }

    fn at(folder: &Path, durable: bool) -> Sqlite {
        let (readers, writer, damage) = Default::default();
        Sqlite { path: Sqlite::file_in(folder), readers, writer, durable, lock: None, damage }
    }

    fn connect(&self, to_write: bool) -> rusqlite::Result<Connection> {
        let mode = match to_write {
            true => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            false => OpenFlags::SQLITE_OPEN_READ_ONLY,
        };
        let connection =
            Connection::open_with_flags(&self.path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.set_prepared_statement_cache_capacity(Table::ALL.len() * 6);
        if to_write {
            let synchronous = if self.durable { "FULL" } else { "OFF" };
            // A statement of several rows keeps copies of its pages, by default in a temporary file.
            connection.execute_batch(&format!(
                "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA cache_size = -8192;
                 PRAGMA synchronous = {synchronous}; PRAGMA wal_autocheckpoint = 2048;
                 PRAGMA journal_size_limit = 134217728; PRAGMA temp_store = MEMORY;"
            ))?;
        }
        Ok(connection)
    }

    fn begin(&self, to_write: bool) -> Result<Transaction<'_>> {
        if let Some(damage) = self.damage.get() {
            bail!("{damage}");
        }
        let pool = if to_write { &self.writer } else { &self.readers };
        let idle = pool.lock().pop();
        let connection = idle.map_or_else(|| self.connect(to_write), Ok).and_then(|connection| {
            connection.execute_batch(if to_write { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
            Ok(connection)
        });
        let connection = Mutex::new(Some(connection.map_err(|error| explain(error, &self.path))?));
        Ok(Transaction { connection, pool, path: &self.path })
    }
}

impl Store for Sqlite {
    fn read(&self) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.begin(false)?))
    }

    fn write(&self) -> Result<Box<dyn Write + '_>> {
        ensure!(self.lock.is_some(), "the ledger was opened for reading only");
        Ok(Box::new(self.begin(true)?))
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn journal_path(&self) -> Option<PathBuf> {
        Some(self.path.with_extension("sqlite-events"))
    }

    fn empty_log(&self) -> Result<()> {
        let checkpoint = "COMMIT; PRAGMA wal_checkpoint(RESTART)";
        self.begin(true)?.with(|connection| connection.execute_batch(checkpoint))
    }

    fn watch_for_damage(&self, after: Duration) -> Result<()> {
        let (path, damage) = (self.path.clone(), Arc::downgrade(&self.damage));
        let watch = move || {
            std::thread::sleep(after);
            while let Some(damage) = damage.upgrade() {
                let store = Sqlite { path: path.clone(), ..Sqlite::at(&path, true) };
                let is_small =
                    fs::metadata(&path).is_ok_and(|file| file.len() <= WATCH_UP_TO_BYTES);
                match is_small.then(|| store.check()) {
                    Some(Err(error)) if error.is::<DamagedFile>() || error.is::<Damaged>() => {
                        let found = damage.get_or_init(|| format!("{error:#}"));
                        return tracing::error!("{found}");
                    }
                    Some(Err(error)) => tracing::warn!("cannot check the ledger: {error:#}"),
                    _ => {}
                }
                drop((store, damage));
                std::thread::sleep(WATCH_EVERY);
            }
        };
        let thread = std::thread::Builder::new().name("check".to_owned()).spawn(watch);
        thread.map(drop).context("cannot start the thread that checks the ledger")
    }

    fn migrate(&self, from: u32, migration: Migration) -> Result<()> {
        let write = Box::new(self.begin(true)?);
        let format: u32 = write
            .with(|connection| connection.query_row("PRAGMA user_version", [], |row| row.get(0)))?;
        if format != from {
            return Ok(());
        }
        format::announce(from, &self.path.display());
        write.with(|connection| file::complete_schema(connection, from + 1))?;
        migration(&*write)?;
        write.commit(Changes::default())
    }
}
