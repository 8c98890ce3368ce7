//! `report` and `import`, followed folders, and Nextflow's weblog.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Daemon, Process, eventually, free_port, http, jobtab, wait_until};

/// A core costs 1 a minute and a GiB 0.1.
const PRICES: &str = "pricing.unit = { cpu_hour = 60, gib_hour = 6, gpu_hour = 0 }\n";

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A working folder whose configuration has [`PRICES`].
struct Desk(TempDir);

impl Desk {
    fn new() -> Desk {
        let desk = Desk(TempDir::new().unwrap());
        desk.write("jobtab.toml", PRICES);
        desk
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = jobtab();
        command.current_dir(&self.0).env("JOBTAB_CONFIG", "jobtab.toml").args(args);
        command
    }

    #[track_caller]
    fn run(&self, status: i32, args: &[&str]) -> Output {
        let done = self.command(args).output().unwrap();
        assert_eq!(done.status.code(), Some(status), "{done:?}");
        done
    }

    #[track_caller]
    fn report(&self, args: &[&str]) -> Value {
        serde_json::from_slice(&self.run(0, &[&["report", "--json"], args].concat()).stdout)
            .unwrap()
    }
}

fn stderr(done: &Output) -> String {
    String::from_utf8_lossy(&done.stderr).into_owned()
}

#[track_caller]
fn assert_figures(found: &Value, expected: &[(&str, f64)]) {
    for (pointer, value) in expected {
        let figure = found.pointer(&format!("/{pointer}")).and_then(Value::as_f64);
        assert!(
            figure.is_some_and(|it| (it - value).abs() < 1e-6),
            "{pointer} is {figure:?}, not {value}"
        );
    }
}

fn runs(daemon: &Daemon) -> Vec<Value> {
    daemon.get_json("/api/v1/runs")["runs"].as_array().unwrap().clone()
}

#[test]
fn a_spark_log_costs_what_its_executors_and_driver_held() {
    let report = Desk::new().report(&[&fixture("spark/yarn-cluster.jsonl")]);
    // Executor 1: 6 minutes of 4 cores and 11 GiB. Executor 2: 3 minutes of 2 cores and 3 GiB.
    // The driver: 6 minutes of 2 cores and 2.375 GiB.
    let cost = 6.0 * 5.1 + 3.0 * 2.3 + 6.0 * 2.2375;
    // Two wasted attempts of half a minute, each on a quarter of executor 1.
    let expected = [("cost", cost), ("wasted_cost", 5.1 / 4.0), ("input_bytes", 4200.0)];
    assert_figures(&report["runs"][0], &expected);
    assert_figures(&report["runs"][0], &[("read_ratio", 10.0), ("output_storage/bytes", 400.0)]);
}

#[test]
fn spark_on_kubernetes_seen_twice_has_the_pods_money_and_the_logs_stages() {
    let desk = Desk::new();
    let (start, stop) = ("2026-03-02T10:00:00Z", "2026-03-02T10:04:00Z");
    let mut watched = vec![
        json!({"type": "host_info", "ts": start, "host": "node", "cpus": 8, "hourly_rate": 600}),
    ];
    for (pod, cpus) in [("driver", 1), ("1", 3)] {
        watched.push(json!({"type": "host_info", "ts": start, "host": format!("spark-0a1b2c/{pod}"), "nested": true}));
        watched.extend([("worker_start", start), ("worker_stop", stop)].map(|(kind, ts)| {
            json!({"type": kind, "ts": ts, "namespace": "search", "job": "build-index",
                "run": "spark-0a1b2c", "host": "node", "worker": format!("pod-{pod}"), "cpus": cpus})
        }));
    }
    desk.write("watched.json", json!(watched).to_string());
    let log = fixture("spark/kubernetes.jsonl");
    for paths in [["watched.json", &log], [&log, "watched.json"]] {
        let report = desk.report(&paths);
        assert_eq!(report["runs"].as_array().unwrap().len(), 1);
        // The node's 4 minutes cost 40, for the pods' 16 core-minutes. The driver used 4 of those,
        // one stage 3, the other 1, and 8 were idle.
        assert_figures(&report, &[("totals/host_cost", 40.0), ("runs/0/cost", 40.0)]);
        let run = &report["runs"][0];
        assert_figures(
            run,
            &[("stages/0/cost", 10.0), ("stages/1/cost", 7.5), ("stages/2/cost", 2.5)],
        );
        assert_figures(run, &[("idle_worker_cost", 20.0), ("held_core_seconds", 960.0)]);
        assert_figures(run, &[("estimated_cost", 0.0), ("input_bytes", 5000.0)]);
    }
}

#[test]
fn a_trace_costs_its_running_time_and_outdir_is_its_published_output() {
    let desk = Desk::new();
    desk.write("results/counts.tsv", [0; 900]);
    desk.write("results/qc/report.html", [0; 100]);
    let trace = fixture("nextflow/trace.tsv");
    let report =
        desk.report(&[&trace, "--job", "rna", "--namespace", "lab", "--outdir", "results"]);
    let run = &report["runs"][0];
    assert_eq!([&run["namespace"], &run["job"], &run["status"]], ["lab", "rna", "succeeded"]);
    // 10 failed minutes on 1 core, 30 on 4, 60 on 2, and half a second on 1.
    assert_figures(run, &[("cost", 250.0 + 0.5 / 60.0), ("wasted_cost", 10.0)]);
    assert_figures(run, &[("output_storage/bytes", 1000.0), ("output_files", 2.0)]);
}

#[test]
fn standard_input_may_be_compressed() {
    let (desk, log) = (Desk::new(), fixture("spark/stage-retry.snappy"));
    let mut piped = desk.command(&["report", "--json", "-"]);
    let mut child = piped.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&std::fs::read(&log).unwrap()).unwrap();
    let piped: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(piped, desk.report(&[&fixture("spark/stage-retry.lzf")]));
}

#[test]
fn what_is_refused_exits_1_with_the_rest_done_and_a_wrong_call_exits_2() {
    let (desk, log) = (Desk::new(), fixture("spark/yarn-cluster.jsonl"));
    desk.write("bad.jsonl", "{\"type\":\"heartbeat\",\"ts\":\"2026-03-02 10:00:00\"}\n");
    let done = desk.run(1, &["report", "--json", "missing", "bad.jsonl", &log]);
    assert!(
        stderr(&done).contains("error: missing: ")
            && stderr(&done).contains("error: bad.jsonl:1: ")
    );
    assert_eq!(serde_json::from_slice::<Value>(&done.stdout).unwrap(), desk.report(&[&log]));
    for wrong in
        [["--timezone", "Mars/Olympus"], ["--capacity", "cheap"], ["--namespace", "__idle__"]]
    {
        desk.run(2, &[&["report", &log][..], &wrong].concat());
    }
    desk.run(2, &["import", &log, "--url", "http://127.0.0.1:1", "--data-dir", "data"]);
    let nobody = format!("127.0.0.1:{}", free_port());
    assert!(stderr(&desk.run(1, &["import", &log, "--url", &nobody])).contains("no answer from"));
}

#[test]
fn importing_twice_changes_nothing() {
    let (desk, paths) = (Desk::new(), [fixture("spark/databricks.jsonl"), fixture("nextflow")]);
    let [first, second] = [(); 2].map(|()| {
        desk.run(0, &["import", "--data-dir", "data", &paths[0], &paths[1]]);
        desk.run(0, &["digest", "--data-dir", "data"]).stdout
    });
    assert_eq!(first, second);
}

#[test]
fn a_daemons_refusals_name_the_line_of_the_file() {
    let (desk, daemon) = (Desk::new(), Daemon::start("limits.jobs = 1", &[]));
    let start = |job| json!({"type": "run_start", "ts": 1_772_445_600, "job": job, "run": "1"});
    daemon.post_events(&start("first").to_string());
    desk.write("events.jsonl", format!("\nbroken\n{}\n\n{}\n", start("first"), start("second")));
    let done = desk.run(1, &["import", "events.jsonl", "--url", &daemon.url("")]);
    assert!(
        stderr(&done).contains("events.jsonl:2: ") && stderr(&done).contains("events.jsonl:5: "),
        "{done:?}"
    );
    assert!(String::from_utf8_lossy(&done.stdout).starts_with("Imported 1 event"));
}

#[test]
fn the_daemon_follows_a_folder_and_keeps_its_place_through_a_kill() {
    let (desk, log) = (Desk::new(), std::fs::read(fixture("spark/yarn-cluster.jsonl")).unwrap());
    desk.write("logs/done", std::fs::read(fixture("spark/kubernetes.jsonl")).unwrap());
    desk.write("logs/app.inprogress", &log[..log.len() / 2]);
    let logs = desk.0.path().join("logs");
    let mut daemon =
        Daemon::start(&format!("{PRICES}[[follow]]\npath = {logs:?}\ninterval = '1s'"), &[]);
    let files_read = |daemon: &Daemon| {
        daemon.metric(
            "jobtab_follow_files_total",
            &[("path", logs.to_str().unwrap()), ("outcome", "read")],
        )
    };
    wait_until("both logs", || files_read(&daemon) == Some(2.0));

    daemon.process.kill();
    desk.write("logs/app", &log);
    std::fs::remove_file(logs.join("app.inprogress")).unwrap();
    daemon.restart();
    assert_eq!(eventually("a pass", || files_read(&daemon)), 1.0);
    let at_once = desk.report(&["logs"]);
    let costs = |runs: &[Value]| runs.iter().map(|run| run["cost"].clone()).collect::<Vec<_>>();
    wait_until("the costs", || costs(&runs(&daemon)) == costs(at_once["runs"].as_array().unwrap()));
}

#[test]
fn a_follower_waits_for_a_daemon_that_is_away() {
    let (desk, mut daemon) = (Desk::new(), Daemon::start(PRICES, &[]));
    daemon.process.kill();
    desk.write("logs/app", std::fs::read(fixture("spark/kubernetes.jsonl")).unwrap());
    let follow = ["import", "--follow", "logs", "--interval", "1s", "--url", &daemon.url("")];
    let mut follower = Process::start(desk.command(&follow));
    wait_until("a failed try", || follower.log().contains("trying again"));
    daemon.restart();
    wait_until("the run", || runs(&daemon).first().is_some_and(|run| run["input_bytes"] == 5000));
    assert!(follower.terminate().success());
}

#[test]
fn a_pipelines_weblog_shows_its_cost_while_it_runs_and_through_a_restart() {
    let mut daemon = Daemon::start(PRICES, &[]);
    let post = |daemon: &Daemon, message: &str| {
        let request = http().post(daemon.url("/api/v1/nextflow?namespace=lab"));
        let request = request.header("content-type", "application/json").body(message.to_owned());
        request.send().unwrap().status()
    };
    let weblog = std::fs::read_to_string(fixture("nextflow/weblog.jsonl")).unwrap();
    let messages: Vec<&str> = weblog.lines().collect();
    messages[..4].iter().for_each(|message| assert_eq!(post(&daemon, message), 200));
    // 10 failed minutes on 6 cores.
    assert_figures(&runs(&daemon)[0], &[("cost", 60.0), ("wasted_cost", 60.0)]);

    daemon.restart();
    messages[4..].iter().for_each(|message| assert_eq!(post(&daemon, message), 200));
    assert_eq!(post(&daemon, r#"{"runId": "hunter2"}"#), 400);
    let [run] = &runs(&daemon)[..] else { panic!("one run was expected") };
    assert_eq!([&run["namespace"], &run["job"], &run["status"]], ["lab", "lab/rna", "succeeded"]);
    assert_figures(run, &[("cost", 180.0), ("read_ratio", 4.0)]);
    for file in std::fs::read_dir(daemon.data_dir()).unwrap() {
        let stored = std::fs::read(file.unwrap().path()).unwrap();
        assert!(memchr::memmem::find(&stored, b"hunter2").is_none());
    }
}

#[test]
fn the_documented_producer_gives_a_run_with_a_cost() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/producers.md");
    let page = std::fs::read_to_string(page).unwrap();
    let script = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(script.lines().count() <= 10);
    let (desk, daemon) = (Desk::new(), Daemon::start(PRICES, &[]));
    desk.write("metered", script);
    let mut metered = Command::new("sh");
    metered.current_dir(&desk.0).env("JOBTAB_URL", daemon.url("")).env("NO_PROXY", "127.0.0.1");
    let status =
        metered.args(["metered", "nightly-export", "sh", "-c", "sleep 1; exit 3"]).status();
    assert_eq!(status.unwrap().code(), Some(3));
    let run = &runs(&daemon)[0];
    assert_eq!([&run["job"], &run["status"]], ["nightly-export", "failed"]);
    let seconds = run["wallclock_seconds"].as_f64().unwrap();
    assert!(seconds >= 1.0);
    assert_figures(run, &[("cost", seconds / 60.0)]);
}
