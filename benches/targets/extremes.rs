//! A daemon under loads of unusual shapes: many jobs, many open tasks, long runs, tiny posts.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::load::{DAY_MS, Fleet, HOUR_MS, MINUTE_MS, SmallRuns, Standing, this_minute};
use crate::options::Options;
use crate::server::{Body, Server, sleep_until};
use crate::table::{Table, Target};
use crate::usage::{median, percentile, proc_field};

const PER_JOB: Target = Target { must: 1.5, goal: 1.0, unit: "×" };
const MEMORY: Target = Target { must: 512.0, goal: 256.0, unit: " MiB" };
const ONE_EVENT: Target = Target { must: 10.0, goal: 5.0, unit: " ms" };
const WIDE_COMMIT: Target = Target { must: 50.0, goal: 25.0, unit: " ms" };
const LONG_REPORT: Target = Target { must: 100.0, goal: 50.0, unit: " ms" };
const SCRAPE: Target = Target { must: 250.0, goal: 50.0, unit: " ms" };
const AMPLIFICATION: Target = Target { must: 20.0, goal: 10.0, unit: "×" };

pub fn measure(options: &Options, table: &mut Table) {
    for row in [many_jobs, many_open_tasks, busy_hosts, long_runs, tiny_posts] {
        row(options, table);
    }
}

fn daemon_with(options: &Options, bodies: &[Body]) -> (Server, TempDir) {
    let ledger = options.scratch();
    let server = Server::start(options, ledger.path(), &[]);
    bodies.iter().for_each(|body| server.post(body));
    server.wait_until_billed();
    (server, ledger)
}

fn cpu_ms(server: &Server, work: impl FnOnce()) -> f64 {
    let before = server.usage().cpu_seconds;
    work();
    (server.usage().cpu_seconds - before) * 1e3
}

fn wall_ms<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

/// A whole task on the host "h", in a run of its own.
fn task(job: &str, run: usize, from: i64, to: i64) -> String {
    let event = |kind, ts| json!({"type": kind, "ts": ts, "job": job, "run": run, "host": "h", "task": "t", "status": "succeeded"});
    format!("{}\n{}\n", event("task_start", from), event("task_stop", to))
}

fn many_jobs(options: &Options, table: &mut Table) {
    let [few, many] = [5000, 135_000].map(|jobs| {
        let (jobs, start) = (options.scaled(jobs), this_minute() - 65 * MINUTE_MS);
        let load =
            SmallRuns { runs: jobs, jobs, hosts: options.scaled(200), start, length_ms: HOUR_MS };
        let usage = daemon_with(options, &Body::split(&load, 16_000)).0.usage();
        (usage.cpu_seconds * 1e6 / f64::from(jobs), usage.peak_mib)
    });
    let basis = format!("{:.0} against {:.0} µs", many.0, few.0);
    table.add(PER_JOB.row(
        "one-task jobs: CPU for each, at 135,000 against 5,000",
        many.0 / few.0,
        basis,
    ));
    table.add(MEMORY.row(
        "135,000 one-task jobs: peak memory",
        many.1,
        format!("{:.0} MiB at 5,000", few.1),
    ));
}

fn many_open_tasks(options: &Options, table: &mut Table) {
    const POSTS: usize = 10;
    let tasks = options.scaled(200_000);
    let load = Standing { hosts: 1, tasks_per_host: tasks, start: this_minute() - 2 * MINUTE_MS };
    let (server, _ledger) = daemon_with(options, &Body::split(&load, 50_000));
    let all = cpu_ms(&server, || {
        for task in 0..POSTS {
            let event = json!({"type": "task_start", "ts": this_minute(), "job": "one-more",
                "run": "1", "host": "node-0", "task": task});
            server.post(&Body::new(format!("{event}\n")));
        }
    });
    let what = format!("CPU for a post of one event to a host with {tasks} open tasks");
    table.add(ONE_EVENT.row(what, all / POSTS as f64, format!("{POSTS} posts")));
}

fn busy_hosts(options: &Options, table: &mut Table) {
    const TIMED: usize = 20;
    let fleet = Fleet { waves: 1, ..options.fleet() }.ending_at(this_minute());
    let bodies = Body::split(&fleet, 4 * fleet.hosts as u32);
    // From the middle of the ten minutes, where the hosts' segments are half full.
    let (earlier, later) = bodies.split_at(bodies.len() / 2);
    let (server, _ledger) = daemon_with(options, earlier);
    let posts = later.iter().take(TIMED).map(|body| wall_ms(|| server.post(body)));
    let what = format!("a live commit that touches {} busy hosts", fleet.hosts);
    table.add(WIDE_COMMIT.row(what, median(posts), "four events a host, posted".to_owned()));
}

fn long_runs(options: &Options, table: &mut Table) {
    let with_runs = |runs: usize, days: i64| {
        let tasks =
            (0..runs).map(|run| task("long", run, this_minute() - days * DAY_MS, this_minute()));
        let (server, ledger) = daemon_with(options, &[Body::new(tasks.collect())]);
        let page: Value = serde_json::from_str(&server.get("/api/v1/runs?limit=1")).unwrap();
        let path = format!("/api/v1/runs/{}", page["runs"][0]["id"].as_str().unwrap());
        (server, path, ledger)
    };
    let (server, path, _ledger) = with_runs(101, 30);
    let reports = options.turns().map(|_| cpu_ms(&server, || drop(server.get(&path))));
    let what = "CPU for the report of a 30-day run with 100 neighbours";
    table.add(LONG_REPORT.row(what, median(reports), "one task each".to_owned()));

    let (server, path, _ledger) = with_runs(1, 390);
    let scrapes = std::thread::scope(|scope| {
        let reports = [(); 16].map(|()| scope.spawn(|| server.get(&path)));
        let mut scrapes = Vec::new();
        while scrapes.is_empty() || reports.iter().any(|report| !report.is_finished()) {
            scrapes.push(wall_ms(|| server.get("/metrics")));
        }
        scrapes
    });
    let what = "16 reports at once of a 390-day task";
    let basis = format!("{} scrapes", scrapes.len());
    table.add(MEMORY.row(
        format!("{what}: peak memory"),
        server.usage().peak_mib,
        "with billing it".to_owned(),
    ));
    table.add(SCRAPE.row(format!("{what}: the slowest scrape"), percentile(100, scrapes), basis));
}

fn tiny_posts(options: &Options, table: &mut Table) {
    [4, 1].into_iter().for_each(|tasks| posts_of(tasks, options, table));
}

fn posts_of(tasks: usize, options: &Options, table: &mut Table) {
    const POSTS: usize = 250;
    const PERIOD: Duration = Duration::from_millis(20);
    let (server, _ledger) = daemon_with(options, &[]);
    let written = || {
        proc_field(&format!("{}/io", server.id()), "write_bytes").unwrap().parse::<f64>().unwrap()
    };
    let (before, mut sent) = (written(), 0);
    for run in 0..POSTS {
        let (began, first) =
            (Instant::now(), task("tiny", run, this_minute() - 1000, this_minute()));
        let lines: String =
            (0..tasks).map(|task| first.replace(r#""t""#, &format!(r#""{task}""#))).collect();
        sent += lines.len();
        server.post(&Body::new(lines));
        sleep_until(began + PERIOD);
    }
    let what =
        format!("written to disk for 50 posts a second of {} events, against the input", 2 * tasks);
    let basis = format!("{} bytes a post", sent / POSTS);
    table.add(AMPLIFICATION.row(what, (written() - before) / sent as f64, basis));
}
