//! The commands about costs and prices.

mod costs;
mod prices;
mod reprice;
mod watch_kubernetes;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what each namespace or department owes
    Costs(costs::Flags),
    /// Show what hosts or an instance type cost, and by which rule
    Prices(prices::Flags),
    /// Correct retained history with today's prices, and show what moved
    Reprice(reprice::Flags),
    /// Turn a Kubernetes cluster into events, for a daemon or Kafka
    WatchKubernetes(watch_kubernetes::Flags),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Command::Costs(flags) => flags.run(),
            Command::Prices(flags) => flags.run(),
            Command::Reprice(flags) => flags.run(),
            Command::WatchKubernetes(flags) => flags.run(),
        }
    }
}
