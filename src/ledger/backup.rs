//! Copies of a ledger. Whatever its store, a copy is an embedded ledger in a folder of its own.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Ledger;
use super::store::{self, Sqlite};

/// Has `fill` make a ledger out of sight, and moves it into `folder` once it is whole and durable.
fn make_in(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let path = Sqlite::file_in(folder);
    ensure!(!path.exists(), "{} exists already; name a new folder", path.display());
    let partial = scratch_in(folder)?;
    fill(partial.path())?;
    File::open(Sqlite::file_in(partial.path()))?.sync_all()?;
    fs::rename(Sqlite::file_in(partial.path()), path)?;
    Ok(File::open(folder)?.sync_all()?)
}

fn scratch_in(folder: &Path) -> Result<tempfile::TempDir> {
    let scratch = fs::create_dir_all(folder)
        .and_then(|()| tempfile::TempDir::with_prefix_in("partial-", folder));
    scratch.with_context(|| format!("cannot write to {}", folder.display()))
}

/// Closing moves the log into the file, and has no way to say that it could not.
fn expect_closed(folder: &Path) -> Result<()> {
    let log = fs::metadata(Sqlite::file_in(folder).with_extension("sqlite-wal"));
    let is_empty = log.map_or(0, |log| log.len()) == 0;
    ensure!(is_empty, "cannot finish the copy; check that the disk has space");
    Ok(())
}

impl Ledger {
    fn copy_into(&self, folder: &Path) -> Result<()> {
        store::copy(&*self.read()?, &Sqlite::open(folder, false)?)?;
        expect_closed(folder)
    }

    /// Writes a consistent copy into `folder`, which then serves as a data folder.
    pub fn back_up(&self, folder: &Path) -> Result<()> {
        make_in(folder, |partial| self.copy_into(partial))
    }

    /// A consistent copy as a file without a name, which takes space in `scratch` until closed.
    pub fn backup_file(&self, scratch: &Path) -> Result<File> {
        let scratch = if self.is_shared() { std::env::temp_dir() } else { scratch.to_owned() };
        let partial = scratch_in(&scratch)?;
        self.copy_into(partial.path())?;
        Ok(File::open(Sqlite::file_in(partial.path()))?)
    }

    /// Makes `folder` a data folder from the bytes of a `backup_file`, after checking them.
    pub fn receive_backup(folder: &Path, bytes: &mut dyn Read) -> Result<()> {
        make_in(folder, |partial| {
            let mut file = File::create(Sqlite::file_in(partial))?;
            std::io::copy(bytes, &mut file).context("the backup was cut short")?;
            ensure!(file.metadata()?.len() > 0, "the backup is empty");
            Sqlite::open(partial, true)?.check()?;
            expect_closed(partial)
        })
    }
}
