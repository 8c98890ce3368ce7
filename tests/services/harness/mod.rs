//! Finds and runs the real services. A missing one fails the test: nothing is skipped.

mod api_server;
mod certificate;
mod kafka;
mod monitoring;
mod postgres;
pub mod stream;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use api_server::ApiServer;
pub use certificate::Certificate;
pub use kafka::{Kafka, wait_until_caught_up};
pub use monitoring::{Alertmanager, Prometheus};
pub use postgres::Postgres;

/// Where `tests/services/run` puts what it fetches.
pub fn cache() -> PathBuf {
    let base = std::env::var_os("XDG_CACHE_HOME").filter(|base| !base.is_empty());
    base.map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from)
        .join("jobtab-services")
}

/// A command for a fetched program, or for one on the `PATH`.
pub fn program(name: &str) -> Command {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let postgres = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders = postgres
        .map(|version| version.path().join("bin"))
        .chain(std::env::split_paths(&path))
        .chain([cache().join("conda/bin")]);
    let found = folders.find_map(|folder| Some(folder.join(name)).filter(|file| file.is_file()));
    Command::new(found.unwrap_or_else(|| missing(name)))
}

/// A command for the Python that has the packages of `requirements.txt`.
pub fn python() -> Command {
    let chosen = std::env::var_os("JOBTAB_TEST_PYTHON").map(PathBuf::from);
    let fetched = || Some(cache().join("python/bin/python")).filter(|file| file.is_file());
    Command::new(chosen.or_else(fetched).unwrap_or_else(|| missing("Python")))
}

/// A file of the project, by its path from the top.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] = [&done.stdout, &done.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(done.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", done.status);
    stdout.into_owned()
}

fn missing(what: &str) -> ! {
    panic!("{what} is not installed: run tests/services/run --fetch")
}
