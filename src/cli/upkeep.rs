//! The commands that look after a ledger.

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {}
    }
}
