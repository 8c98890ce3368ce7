//! Faults of the disk and the process, backups, and forgetting a run.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::{Daemon, eventually, http, jobtab, try_get, wait_until};

/// Ten minutes of a task on a shared host that costs 0.01 a minute.
fn run(job: &str, tasks: u32) -> String {
    let host =
        json!({"type": "host_info", "ts": "2026-03-02T10:00:00Z", "host": "h", "hourly_rate": 0.6});
    let tasks = (0..tasks).flat_map(|task| {
        [("task_start", "10:00"), ("task_stop", "10:10")].map(|(kind, at)| {
            json!({"type": kind, "ts": format!("2026-03-02T{at}:00Z"), "job": job, "run": "1",
                   "host": "h", "task": task, "status": "succeeded", "input_bytes": fastrand::Rng::with_seed(task.into()).u32(..)})
        })
    });
    tasks.chain([host]).map(|event| format!("{event}\n")).collect()
}

fn call(args: &[&str]) -> Output {
    jobtab().args(args).output().unwrap()
}

#[track_caller]
fn succeed(args: &[&str]) -> String {
    let output = call(args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn digest(daemon: &Daemon) -> String {
    succeed(&["digest", "--url", &daemon.url("")])
}

fn cost(daemon: &Daemon, job: &str) -> Value {
    daemon.get_json(&format!("/api/v1/runs?job={job}"))["runs"][0]["cost"].clone()
}

#[test]
fn a_backup_of_a_running_daemon_restores_to_the_same_figures() {
    let daemon = Daemon::start("", &[]);
    daemon.post_events(&run("a", 50));
    let (folder, data_dir) = (tempfile::tempdir().unwrap(), daemon.data_dir());
    for (name, from) in
        [("local", ["--data-dir", text(&data_dir)]), ("remote", ["--url", &daemon.url("")])]
    {
        let copy = folder.path().join(name);
        succeed(&["backup", text(&copy), from[0], from[1]]);
        assert_eq!(succeed(&["digest", "--data-dir", text(&copy)]), digest(&daemon));

        let mut restored = Daemon::start("", &[]);
        restored.process.terminate();
        std::fs::remove_dir_all(restored.data_dir()).unwrap();
        std::fs::rename(&copy, restored.data_dir()).unwrap();
        restored.restart();
        restored.post_events(&run("b", 150));
        assert_eq!((cost(&restored, "a"), cost(&restored, "b")), (json!(0.025), json!(0.075)));
    }
}

#[test]
fn a_stream_of_posts_survives_a_kill_and_reaches_the_file_when_it_pauses() {
    let posts: Vec<String> = (0..30).map(|job| run(&format!("job-{job}"), 1)).collect();
    let (undisturbed, mut killed) = (Daemon::start("", &[]), Daemon::start("", &[]));
    posts.iter().for_each(|post| undisturbed.post_events(post));
    let file = rusqlite::Connection::open(undisturbed.data_dir().join("ledger.sqlite")).unwrap();
    let count = "SELECT count(*) FROM jobtab_report_runs";
    wait_until("the views to have all", || file.query_row(count, [], |row| row.get(0)) == Ok(30));

    posts.iter().for_each(|post| killed.post_events(post));
    killed.process.kill();
    assert_eq!(succeed(&["digest", "--data-dir", text(&killed.data_dir())]), digest(&undisturbed));
    killed.restart();
    assert_eq!(digest(&killed), digest(&undisturbed));
}

#[test]
fn forgetting_a_run_gives_its_minutes_back_and_lets_it_be_imported_again() {
    let mut daemon = Daemon::start("", &[]);
    daemon.post_events(&(run("a", 1) + &run("wrong", 3)));
    let before = digest(&daemon);
    let said = succeed(&["forget", "--job", "wrong", "--run", "1", "--url", &daemon.url("")]);
    assert!(said.contains("default/wrong/1"), "{said}");
    assert_eq!((cost(&daemon, "a"), cost(&daemon, "wrong")), (json!(0.1), Value::Null));
    daemon.post_events(&run("wrong", 3));
    assert_eq!(digest(&daemon), before);

    let id = daemon.get_json("/api/v1/runs?job=a")["runs"][0]["id"].as_str().unwrap().to_owned();
    daemon.process.terminate();
    let data_dir = daemon.data_dir();
    succeed(&["forget", &id, "--data-dir", text(&data_dir)]);
    assert_eq!(call(&["forget", &id, "--data-dir", text(&data_dir)]).status.code(), Some(1));
    daemon.restart();
    assert_eq!(cost(&daemon, "wrong"), json!(0.1));
}

#[test]
fn a_second_process_on_the_folder_is_refused() {
    let daemon = Daemon::start("", &[]);
    let second =
        call(&["serve", "--listen", "127.0.0.1:0", "--data-dir", text(&daemon.data_dir())]);
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another jobtab is using"));
    daemon.post_events(&run("a", 1));
}

/// Makes every write past `bytes` fail, as on a full disk, or with 0 on one that is read-only.
#[cfg(target_os = "linux")]
fn limit_file_size(daemon: &Daemon, bytes: &str) {
    let limit = [format!("--pid={}", daemon.process.id()), format!("--fsize={bytes}:")];
    assert!(Command::new("prlimit").args(limit).status().unwrap().success());
}

#[cfg(target_os = "linux")]
#[test]
fn without_room_to_write_nothing_is_acknowledged_and_it_recovers_by_itself() {
    let undisturbed = Daemon::start("", &[]);
    undisturbed.post_events(&(run("a", 1) + &run("b", 5000)));
    for room_bytes in [Some(20_000), None] {
        let daemon = Daemon::start("", &[]);
        daemon.post_events(&run("a", 1));
        let log_bytes = daemon.data_dir().join("ledger.sqlite-wal").metadata().unwrap().len();
        limit_file_size(&daemon, &room_bytes.map_or(0, |room| log_bytes + room).to_string());

        let answer = http().post(daemon.url("/api/v1/events")).body(run("b", 5000)).send().unwrap();
        assert_eq!(answer.status(), 503);
        assert!(answer.headers().contains_key("retry-after"));
        let ready = http().get(daemon.url("/readyz")).send().unwrap();
        assert_eq!(ready.status(), 503);
        assert!(ready.text().unwrap().contains("disk"));
        assert_eq!((cost(&daemon, "a"), cost(&daemon, "b")), (json!(0.1), Value::Null));
        let failures = || daemon.metric("jobtab_commit_failures_total", &[]).unwrap();
        wait_until("it tries again", || failures() >= 3.0);

        limit_file_size(&daemon, "unlimited");
        eventually("it is ready again", || try_get(&daemon.url("/readyz")));
        daemon.post_events(&run("b", 5000));
        assert_eq!(digest(&daemon), digest(&undisturbed));
    }
}

/// Twenty runs of twenty days each on one host, which take many commits to bill.
fn long_runs() -> String {
    let host =
        json!({"type": "host_info", "ts": "2026-02-01T00:00:00Z", "host": "h", "hourly_rate": 0.6});
    let events = itertools::iproduct!(0..20, [("task_start", "01"), ("task_stop", "21")]);
    let events = events.map(|(run, (kind, day))| {
        json!({"type": kind, "ts": format!("2026-02-{day}T00:00:00Z"), "job": "long", "run": run,
               "host": "h", "task": "t", "status": "succeeded"})
    });
    events.chain([host]).map(|event| format!("{event}\n")).collect()
}

#[test]
fn an_unfinished_cost_is_never_shown_as_final() {
    // A twentieth of 480 hours at 0.60.
    const FINAL: f64 = 14.4;
    let daemon = Daemon::start("", &[]);
    daemon.post_events(&long_runs());
    let id = daemon.get_json("/api/v1/runs")["runs"][0]["id"].as_str().unwrap().to_owned();
    wait_until("the run to be billed", || {
        let is_caught_up = daemon.metric("jobtab_caught_up", &[]) == Some(1.0);
        let report = daemon.get_json(&format!("/api/v1/runs/{id}"));
        let says_so = report["caveats"].to_string().contains("Billing is behind");
        assert!(report["cost"] == FINAL || (says_so && !is_caught_up), "{report}");
        !says_so
    });

    let (daemon, file) = (Daemon::start("", &[]), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, long_runs()).unwrap();
    succeed(&["import", text(file.path()), "--url", &daemon.url("")]);
    assert_eq!(cost(&daemon, "long"), FINAL);
}
