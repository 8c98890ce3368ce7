//! The commands about costs and prices.

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {}
    }
}
