//! How long an accepted event takes to show in `/metrics`, at half the top rate.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::Prepared;
use crate::load::{DAY_MS, MINUTE_MS, this_minute};
use crate::options::Options;
use crate::server::{Body, Server, sleep_until};
use crate::support::metric;
use crate::table::{Table, Target};
use crate::usage::{median, percentile};

const VISIBLE: Target = Target { must: 2.0, goal: 0.5, unit: " s" };
const CONNECTIONS: usize = 8;
const EVENTS_PER_BODY: u32 = 16_000;
/// Of probes and of scrapes. A scrape sees a probe up to this late, which counts against jobtab.
const PERIOD: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Latency<'a> {
    pub options: &'a Options,
}

impl Prepared for Latency<'_> {
    fn measure(self: Box<Self>, table: &mut Table) {
        let options = self.options;
        let fleet = options.fleet().ending_at(this_minute());
        let bodies = Body::split(&fleet, options.scaled(EVENTS_PER_BODY));
        let events = bodies.iter().map(|body| body.events as f64).sum::<f64>();
        let (mut top_rates, mut rates, mut delays) = (Vec::new(), Vec::new(), Vec::new());
        for _ in options.turns() {
            let fastest = with_daemon(options, |server| flood(server, &bodies, Duration::ZERO));
            let (paced, probes) = with_daemon(options, |server| {
                probe_during(server, || flood(server, &bodies, fastest * 2))
            });
            eprintln!("HTTP: {fastest:.2?} at the top rate, {paced:.2?} at half of it");
            top_rates.push(events / fastest.as_secs_f64());
            rates.push(events / paced.as_secs_f64());
            delays.extend(probes);
        }
        let basis = format!(
            "{} probes at {:.0} of {:.0} events/s; {:.2} s from when they were sent",
            delays.len(),
            median(rates),
            median(top_rates),
            percentile(99, delays.iter().map(|delay| delay.since_sent)),
        );
        let figure = percentile(99, delays.iter().map(|delay| delay.since_accepted));
        table.add(VISIBLE.row("accepted to visible in `/metrics`, p99", figure, basis));
    }
}

fn with_daemon<T>(options: &Options, work: impl FnOnce(&Server) -> T) -> T {
    let ledger = options.scratch();
    let server = Server::start(options, ledger.path(), &[]);
    work(&server)
}

/// Posts the bodies evenly over `length`, or as fast as they are taken. Gives the time it took.
fn flood(server: &Server, bodies: &[Body], length: Duration) -> Duration {
    let (started, next) = (Instant::now(), AtomicUsize::new(0));
    let send = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(body) = bodies.get(index) else { break };
            sleep_until(started + length.mul_f64(index as f64 / bodies.len() as f64));
            server.post(body);
        }
    };
    std::thread::scope(|scope| (0..CONNECTIONS).for_each(|_| _ = scope.spawn(send)));
    started.elapsed()
}

/// In seconds.
struct Delay {
    since_sent: f64,
    since_accepted: f64,
}

fn probe_during<T: Send>(server: &Server, work: impl FnOnce() -> T + Send) -> (T, Vec<Delay>) {
    std::thread::scope(|scope| {
        let working = scope.spawn(work);
        let prober = scope.spawn(move || {
            let (start, mut probes) = (this_minute() - 5 * DAY_MS, Vec::new());
            while !working.is_finished() {
                let (body, sent) = (probe(start + probes.len() as i64 * MINUTE_MS), Instant::now());
                server.post(&body);
                probes.push((sent, Instant::now()));
                sleep_until(sent + PERIOD);
            }
            (working.join().unwrap(), probes)
        });

        let mut seen = Vec::new();
        while !prober.is_finished() {
            look(server, &mut seen);
        }
        let ((result, probes), ended) = (prober.join().unwrap(), Instant::now());
        while seen.len() < probes.len() {
            assert!(ended.elapsed() < PATIENCE, "/metrics shows {} probes", seen.len());
            look(server, &mut seen);
        }
        let delays = probes.into_iter().zip(seen).map(|((sent, accepted), seen)| Delay {
            since_sent: seen.saturating_duration_since(sent).as_secs_f64(),
            since_accepted: seen.saturating_duration_since(accepted).as_secs_f64(),
        });
        (result, delays.collect())
    })
}

/// A run that costs exactly 1, so that its job's cost is the number of probes that show.
fn probe(start: i64) -> Body {
    let event = |kind: &str, ts: i64| {
        json!({"type": kind, "ts": ts, "job": "probe", "run": start.to_string(), "host": "probe",
               "task": "probe", "status": "succeeded"})
    };
    let host = json!({"type": "host_info", "ts": start, "host": "probe", "hourly_rate": 60});
    let (begun, ended) = (event("task_start", start), event("task_stop", start + MINUTE_MS));
    Body::new(format!("{host}\n{begun}\n{ended}\n"))
}

/// Scrapes once, and notes the time for each probe that it shows first.
fn look(server: &Server, seen: &mut Vec<Instant>) {
    let asked = Instant::now();
    let (scrape, answered) = (server.get("/metrics"), Instant::now());
    let cost = metric(&scrape, "jobtab_job_cost", &[("job_name", "probe"), ("window", "week")]);
    seen.resize(cost.map_or(0, |cost| cost.round() as usize), answered);
    sleep_until(asked + PERIOD);
}
