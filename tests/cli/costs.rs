//! The bill for each team, through the API and `jobtab costs`.

use serde_json::{Value, json};

use crate::support::{Daemon, http, jobtab, wait_until};

const MARCH: &str = "/api/v1/costs/namespaces?month=2026-03";

/// Up for two hours at 48 an hour. In the first, `ads` holds 1 of its 8 CPUs and `search` holds 3.
pub fn shared_host() -> String {
    let at = |hour: u8| format!("2026-03-02T{hour}:00:00Z");
    let mut events = vec![
        json!({"type": "host_up", "ts": at(10), "host": "h1", "hourly_rate": 48, "cpus": 8}),
        json!({"type": "host_down", "ts": at(12), "host": "h1"}),
    ];
    for (namespace, cpus) in [("ads", 1), ("search", 3)] {
        events.extend([("task_start", 10), ("task_stop", 11)].map(|(kind, hour)| {
            json!({"type": kind, "ts": at(hour), "namespace": namespace, "job": "etl", "run": "1",
                "host": "h1", "task": "t", "cpus": cpus, "status": "succeeded"})
        }));
    }
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn billed_daemon() -> Daemon {
    let daemon = Daemon::start("departments.growth = ['ads', 'search']", &[]);
    daemon.post_events(&shared_host());
    wait_until("the host's cost", || daemon.get_json(MARCH)["total_cost"] == 96.0);
    daemon
}

pub fn totals(report: &Value) -> Value {
    let rows = report["items"].as_array().unwrap().iter();
    let name = |row: &Value| {
        row["namespace"].as_str().or(row["department_id"].as_str()).unwrap().to_owned()
    };
    rows.map(|row| (name(row), row["total_cost"].clone())).collect()
}

fn costs(daemon: &Daemon, flags: &str) -> String {
    let done = jobtab().args(["costs", "--url", &daemon.address]).args(flags.split(' ')).output();
    let done = done.unwrap();
    assert!(done.status.success(), "{done:?}");
    String::from_utf8(done.stdout).unwrap()
}

/// Whether a line of `table` begins with these words.
pub fn has_row(table: &str, words: &str) -> bool {
    table
        .lines()
        .any(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").starts_with(words))
}

#[test]
fn a_month_adds_up_in_every_view_with_and_without_idle_time() {
    let daemon = billed_daemon();
    assert_eq!(
        totals(&daemon.get_json(MARCH)),
        json!({"ads": 6.0, "search": 18.0, "__idle__": 72.0})
    );
    let shared = daemon.get_json(&format!("{MARCH}&share_idle=true"));
    assert_eq!(totals(&shared), json!({"ads": 12.0, "search": 36.0, "__idle__": 48.0}));
    let departments = daemon.get_json("/api/v1/costs/departments?from=2026-03-02&to=2026-03-02");
    assert_eq!(totals(&departments), json!({"growth": 24.0, "__idle__": 72.0}));
    let own = daemon.get_json(&format!("{MARCH}&share_idle=true&namespace=ads"));
    assert_eq!((totals(&own), &own["idle_cost"]), (json!({"ads": 12.0}), &json!(0.0)));
    let of_department = daemon.get_json(&format!("{MARCH}&department=growth"));
    assert_eq!(totals(&of_department), json!({"ads": 6.0, "search": 18.0}));
}

#[test]
fn a_late_charge_changes_a_report_that_was_cached_and_shows_in_the_run_that_it_names() {
    let daemon = billed_daemon();
    let charge = json!({"type": "charge", "ts": "2026-03-02T10:30:00Z", "id": "query-1",
        "kind": "external", "amount": 2.5, "namespace": "ads", "job": "etl", "run": "1"});
    daemon.post_events(&format!("{charge}\n{charge}"));
    wait_until("the charge", || totals(&daemon.get_json(MARCH))["ads"] == 8.5);
    let run = &daemon.get_json("/api/v1/runs?namespace=ads")["runs"][0];
    assert_eq!((&run["charges_cost"], &run["cost"]), (&json!(2.5), &json!(12.0)));
}

#[test]
fn the_table_says_unknown_for_time_that_was_not_observed() {
    let daemon = billed_daemon();
    let table = costs(&daemon, "--from 2026-03-01 --to 2026-03-02 --per-bucket");
    for row in [
        "2026-03-01 00:00 unknown",
        "search growth 18.00 18.00",
        "total 96.00",
        "The cost of 1 of 2",
    ] {
        assert!(has_row(&table, row), "no {row:?} in\n{table}");
    }
    assert!(costs(&daemon, "--month 2026-02").contains("The cost is unknown"));
    let csv = costs(&daemon, "--by department --month 2026-03 --share-idle --csv");
    assert!(csv.contains(",USD,DEPARTMENT,,growth,growth,2,48.0,0.5,"), "{csv}");
}

#[test]
fn a_question_that_could_be_misread_is_refused() {
    let daemon = Daemon::start("", &[]);
    for (query, expected) in [
        ("window=fortnight", "week"),
        ("month=2026-3-1", "not a month"),
        ("month=2026-03&window=day", "give one of"),
        ("to=2026-03-01", "give one of"),
        ("from=2020-01-01&to=2026-01-01", "at most 800 days"),
        ("end=2026-03-02T10:00:00", "not a day or a time"),
        ("shareidle=true", "share_idle"),
        ("department=none", "no department"),
    ] {
        let answer =
            http().get(daemon.url(&format!("/api/v1/costs/namespaces?{query}"))).send().unwrap();
        let (status, body) = (answer.status(), answer.text().unwrap());
        assert!(status == 400 && body.contains(expected), "{query}: {status} {body}");
    }
}
