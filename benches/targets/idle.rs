//! The CPU that a daemon spends on billing a large fleet that sends nothing.

use std::thread::JoinHandle;
use std::time::Duration;

use tempfile::TempDir;

use crate::load::{MINUTE_MS, Standing, this_minute};
use crate::options::Options;
use crate::server::{Body, Server};
use crate::support::metric;
use crate::table::{Row, Target};
use crate::usage::Usage;

const IDLE: Target = Target { must: 5.0, goal: 1.0, unit: "% of a core" };
const HOSTS: u32 = 10_000;
const TASKS_PER_HOST: u32 = 10;
/// Lets the work that follows from the events themselves end.
const SETTLING: Duration = Duration::from_secs(8);
/// Wherever it begins, it holds two of the minute's ticks.
const WINDOW: Duration = Duration::from_secs(120);

pub struct Idle {
    server: Server,
    watch: JoinHandle<[Usage; 2]>,
    hosts: u32,
    cost_before: f64,
    _ledger: TempDir,
}

impl Idle {
    pub fn start(options: &Options) -> Idle {
        let (hosts, ledger) = (options.scaled(HOSTS), options.scratch());
        let server = Server::start(options, ledger.path(), &[]);
        let start = this_minute() - 2 * MINUTE_MS;
        let fleet = Standing { hosts, tasks_per_host: TASKS_PER_HOST, start };
        Body::split(&fleet, 16_000).iter().for_each(|body| server.post(body));
        std::thread::sleep(SETTLING);

        let open_spans = metric(&server.get("/metrics"), "jobtab_open_spans", &[]);
        assert_eq!(open_spans, Some(f64::from(hosts * TASKS_PER_HOST)));
        let (cost_before, before) = (cost(&server), server.usage());
        let (id, started) = (server.id(), server.started);
        let watch = std::thread::spawn(move || {
            std::thread::sleep(WINDOW);
            [before, Usage::of_process(id, started)]
        });
        Idle { server, watch, hosts, cost_before, _ledger: ledger }
    }

    pub fn finish(self) -> Row {
        let [before, after] = self.watch.join().unwrap();
        assert!(cost(&self.server) > self.cost_before, "open spans are billed while nothing comes");
        let (cpu, seconds) =
            (after.cpu_seconds - before.cpu_seconds, after.seconds - before.seconds);
        let what =
            format!("idle: {} hosts, {} open spans", self.hosts, self.hosts * TASKS_PER_HOST);
        let basis = format!("{cpu:.2} CPU-s in {seconds:.0} s; peak {:.0} MiB", after.peak_mib);
        IDLE.row(what, 100.0 * cpu / seconds, basis)
    }
}

fn cost(server: &Server) -> f64 {
    let cost = metric(&server.get("/metrics"), "jobtab_job_cost", &[("window", "day")]);
    cost.expect("/metrics shows the jobs' costs")
}
