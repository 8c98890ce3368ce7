//! The commands.

pub(crate) mod client;
mod import;
mod money;
pub(crate) mod output;
mod runs;
mod upkeep;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::config::Config;

#[derive(Parser)]
#[command(name = "jobtab", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Import(import::Command),
    #[command(flatten)]
    Runs(runs::Command),
    #[command(flatten)]
    Money(money::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
}

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done,
    /// Something was refused or failed, and was reported. The rest is done.
    Partly,
}

/// An error in the call itself, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongCall(pub String);

#[derive(Args)]
pub(crate) struct ConfigFlag {
    /// The TOML configuration file
    #[arg(long, value_name = "FILE", env = "JOBTAB_CONFIG")]
    pub config: Option<PathBuf>,
}

impl ConfigFlag {
    pub fn load(&self) -> anyhow::Result<Config> {
        Config::load(self.config.as_deref())
    }
}

/// Runs the command that the process was called with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging();
    // This fails only if a provider is already installed, which serves as well.
    let _ = rustls::crypto::ring::default_provider().install_default();
    match run(cli.command) {
        Ok(Exit::Done) => ExitCode::SUCCESS,
        Ok(Exit::Partly) => ExitCode::FAILURE,
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", output::plain_lines(&format!("{error:#}")));
            if error.is::<WrongCall>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Import(command) => command.run(),
        Command::Runs(command) => command.run(),
        Command::Money(command) => command.run(),
        Command::Upkeep(command) => command.run(),
    }
}

fn start_logging() {
    let filter =
        EnvFilter::try_from_env("JOBTAB_LOG").unwrap_or_else(|_| "warn,jobtab=info".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .init();
}
