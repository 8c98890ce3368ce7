//! Settings from the file, the environment and flags.

mod environment;
pub mod values;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Deserialize;

use crate::{adapters, alert, engine, follow, http, kafka, ledger, metrics, pricing, report};

/// Not `Debug`, because some sections hold secrets.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub server: http::Settings,
    pub ledger: Storage,
    pub pricing: pricing::Settings,
    pub accounting: engine::Settings,
    pub storage: report::run::StorageRates,
    pub retention: ledger::Retention,
    pub limits: ledger::Limits,
    pub departments: report::costs::Departments,
    pub alerts: alert::Settings,
    pub metrics: metrics::Settings,
    pub kafka: kafka::Settings,
    pub spark: adapters::spark::Settings,
    pub follow: follow::Settings,
}

/// Where the ledger is kept.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Storage {
    pub data_dir: PathBuf,
}

impl Default for Storage {
    fn default() -> Storage {
        Storage { data_dir: PathBuf::from("jobtab-data") }
    }
}

/// The keys that name a file or folder. In a file they are relative to that file.
const PATH_KEYS: [&str; 2] = ["ledger.data_dir", "pricing.catalog"];

impl Config {
    /// The defaults, then the file, then the `JOBTAB_*` variables. Flags are the caller's to apply.
    pub fn load(file: Option<&Path>) -> anyhow::Result<Config> {
        let mut table = file.map(read_table).transpose()?.unwrap_or_default();
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        environment::apply(&mut table, variables)?;
        table.try_into().map_err(|error: toml::de::Error| anyhow!("{}", error.message()))
    }
}

fn read_table(file: &Path) -> anyhow::Result<toml::Table> {
    let text = std::fs::read_to_string(file)
        .with_context(|| format!("cannot read the configuration {}", file.display()))?;
    // The parser's own report quotes the line, which may hold a secret.
    let located = |error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = 1 + memchr::memchr_iter(b'\n', before).count();
        anyhow!("{}:{line}: {}", file.display(), error.message())
    };
    toml::from_str::<Config>(&text).map_err(located)?;
    let mut table = toml::Value::Table(toml::from_str(&text).map_err(located)?);
    for key in PATH_KEYS {
        let value = key.split('.').try_fold(&mut table, |value, part| value.get_mut(part));
        if let (Some(toml::Value::String(path)), Some(folder)) = (value, file.parent()) {
            *path = folder.join(&path).to_string_lossy().into_owned();
        }
    }
    Ok(table.try_into()?)
}
