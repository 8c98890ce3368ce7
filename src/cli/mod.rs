//! The commands.

pub(crate) mod client;
mod database;
mod import;
mod logging;
mod money;
pub(crate) mod output;
mod rejects;
mod runs;
pub(crate) mod serve;
mod upkeep;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::Config;

#[derive(Parser)]
#[command(name = "jobtab", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon: events in; costs, metrics and alerts out
    Serve(serve::Serve),
    #[command(flatten)]
    Import(import::Command),
    #[command(flatten)]
    Runs(runs::Command),
    #[command(flatten)]
    Money(money::Command),
    /// List the events that a daemon refused, or export them for sending again
    Rejects(rejects::Rejects),
    /// Check the configuration and the files that it names, without starting anything
    CheckConfig(serve::CheckConfig),
    #[command(flatten)]
    Upkeep(upkeep::Command),
    #[command(flatten)]
    Database(database::Command),
    /// Print a script that completes jobtab's commands in a shell
    Completions { shell: clap_complete::Shell },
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
    logging::start();
    crate::config::tls::install_provider();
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
        Command::Serve(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Runs(command) => command.run(),
        Command::Money(command) => command.run(),
        Command::Rejects(command) => command.run(),
        Command::CheckConfig(command) => command.run(),
        Command::Upkeep(command) => command.run(),
        Command::Database(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "jobtab", &mut script);
            output::write(&script).map(|()| Exit::Done)
        }
    }
}
